package board

import (
	"cmp"
	"slices"

	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// This file finds the tasks that, through `after` and `wait`, wait for themselves.
//
// A task needs its gates and the stage above its own, and those need their tasks. Nearly all
// of that points upwards on the board, and a cycle must point downwards somewhere. So the search
// starts only at gates that do, and leaves out all that stands above their waiters.

// A Cycle is a task that waits for itself at a gate.
type Cycle struct {
	Task *Task
	gate *gate
}

// Problem says why that makes the task invalid.
func (c Cycle) Problem() reason.Reason {
	return reason.AfterCycle{Ref: c.gate.ref, AnyEnd: c.gate.anyEnd}
}

// breakCycles makes them invalid.
func (b *Board) breakCycles() {
	for _, c := range b.findCycles() {
		b.count(c.Task, -1)
		c.Task.setProblem(c.Problem())
		b.count(c.Task, +1)
		b.cyclic = true
	}
}

// compareHeights puts the task first that stands higher on the board.
func compareHeights(x, y *Task) int {
	if x.stage != y.stage {
		return cmp.Compare(x.stage.number, y.stage.number)
	}
	return comparePlaces(x, y)
}

// findCycles follows a link, once. It returns the tasks by id.
func (b *Board) findCycles() (cycles []Cycle) {
	s := search{}
	var roots []*gate
	for _, g := range b.gates.linked {
		if len(g.members) == 0 {
			continue
		}
		waiter := slices.MinFunc(g.waiters, compareHeights)
		if compareHeights(slices.MaxFunc(g.members, compareHeights), waiter) < 0 {
			continue
		}
		roots = append(roots, g)
		if s.top == nil || compareHeights(waiter, s.top) < 0 {
			s.top = waiter
		}
	}
	if len(roots) == 0 {
		return nil
	}

	s.gated = map[*stage][]*Task{}
	for _, stage := range b.stages {
		stage.visit = visit{}
	}
	for t := range b.tasks.Values() {
		if len(t.gates()) > 0 && compareHeights(t, s.top) >= 0 {
			s.gated[t.stage] = append(s.gated[t.stage], t)
		}
	}
	for _, g := range roots {
		s.gate(g)
	}

	for t := range b.tasks.Values() {
		together := func(g *gate) bool { return g.component != 0 && g.component == t.links.component }
		if i := slices.IndexFunc(t.gates(), together); i >= 0 {
			cycles = append(cycles, Cycle{t, t.gates()[i]})
		}
	}
	return cycles
}

// A search numbers strongly connected components, by Tarjan's method. Each of its
// steps returns the lowest index on the stack that can be reached from there.
type search struct {
	top   *Task              // the highest that can be in a cycle
	gated map[*stage][]*Task // a stage's other tasks need only the stage above
	stack []*visit
	count int32
}

// A visit is what a search notes on a task, a gate or a stage.
type visit struct{ index, component int32 }

const nowhere = 1<<31 - 1

// enter calls follow for a node that is new.
func (s *search) enter(v *visit, follow func() int32) int32 {
	switch {
	case v.component != 0:
		return nowhere
	case v.index != 0:
		return v.index
	}
	s.count++
	v.index = s.count
	depth := len(s.stack)
	s.stack = append(s.stack, v)

	low := follow()
	if low < v.index {
		return low
	}
	for _, member := range s.stack[depth:] {
		member.component = v.index
	}
	s.stack = s.stack[:depth]
	return nowhere
}

func (s *search) tasks(tasks []*Task) int32 {
	low := int32(nowhere)
	for _, t := range tasks {
		if compareHeights(t, s.top) >= 0 {
			low = min(low, s.task(t))
		}
	}
	return low
}

func (s *search) task(t *Task) int32 {
	return s.enter(&t.links.visit, func() int32 {
		low := int32(nowhere)
		for _, g := range t.gates() {
			low = min(low, s.gate(g))
		}
		if t.live == nil && !t.isInvalidAlone() && t.bump == 0 {
			low = min(low, s.stage(t.stage.previous))
		}
		return low
	})
}

func (s *search) gate(g *gate) int32 {
	return s.enter(&g.visit, func() int32 { return s.tasks(g.members) })
}

func (s *search) stage(st *stage) int32 {
	if st == nil {
		return nowhere
	}
	return s.enter(&st.visit, func() int32 { return min(s.tasks(s.gated[st]), s.stage(st.previous)) })
}

// CyclesIf links the board as if some tasks had other options, which made gives by their present ones.
// It must be laid out before it is used again.
func (b *Board) CyclesIf(tasks []*Task, made map[*plan.Options]*plan.Options, ask Ledger) []Cycle {
	for _, t := range tasks {
		options, row := t.Options, t.row
		defer func() {
			t.Options = options
			t.row = row
		}()
		t.Options = made[options]
		t.row = nil // so that it is linked though it has run before
	}

	b.gates.link(slices.Collect(b.tasks.Values()), &b.tasks, ask.hasEnded)
	return b.findCycles()
}
