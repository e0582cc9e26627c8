package dispatch

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// A gate is one word of an `after` option: a name, an id or a range of ids.
// It opens when every unfinished task that it names has succeeded. When one of
// them does not, those that wait at it are skipped there and then.
type gate struct {
	ref      string
	from, to int64 // 0 for a name
	members  []*task
	pending  int
	waiters  []*task
	trouble  string // why it stays closed with nothing pending
}

func (g *gate) closed() bool { return g.pending > 0 || g.trouble != "" }

// unsuccessful are the ends that skip a dependent task.
var unsuccessful = []State{Failed, Lost, Cancelled, Skipped}

// parseIDs reads "12" or "12-40".
func parseIDs(ref string) (from, to int64, ok bool) {
	first, last, isRange := strings.Cut(ref, "-")
	if !isRange {
		last = first
	}
	from, err1 := strconv.ParseInt(first, 10, 64)
	to, err2 := strconv.ParseInt(last, 10, 64)
	if err1 != nil || err2 != nil || from < 1 || to < from {
		return 0, 0, false
	}
	return from, to, true
}

// awaited reports whether some task's `after` names this one.
func (b *board) awaited(id int64, name string) bool {
	if b.gates[name] != nil {
		return true
	}
	for _, g := range b.gates {
		if g.from <= id && id <= g.to {
			return true
		}
	}
	return false
}

// link ties tasks to what they wait for, and returns those whose dependency has
// already failed. fresh tells which of them have not been linked before.
func (e *engine) link(all []*task, fresh func(*task) bool) (map[*task]*ledger.Task, error) {
	b := &e.board
	b.tie(all)
	doomed := map[*task]*ledger.Task{}
	for _, g := range b.gates {
		anyBad, lastBad, err := e.consult(g)
		if err != nil {
			return nil, e.explain(err)
		}
		// A task that was linked before has seen the failures since, and was
		// queued in spite of those before.
		for _, t := range g.waiters {
			if t.problem == "" && anyBad != nil && (g.to != 0 || fresh(t)) {
				doomed[t] = anyBad
			} else if t.problem == "" && lastBad != nil {
				doomed[t] = lastBad
			}
		}
	}
	return doomed, nil
}

// tie makes the gates of tasks that have yet to run.
func (b *board) tie(all []*task) {
	b.gates = map[string]*gate{}
	for _, t := range all {
		if t.problem != "" || t.row != nil && t.row.Attempts > 0 {
			continue
		}
		for _, ref := range t.After {
			g := b.gates[ref]
			if g == nil {
				g = &gate{ref: ref}
				g.from, g.to, _ = parseIDs(ref)
				b.gates[ref] = g
			}
			g.waiters, t.gates = append(g.waiters, t), append(t.gates, g)
		}
	}
	if len(b.gates) == 0 {
		return
	}
	b.fillGates(all)
	b.breakCycles(all)
}

func (b *board) fillGates(all []*task) {
	join := func(g *gate, t *task) {
		g.members, t.feeds = append(g.members, t), append(t.feeds, g)
		g.pending++
	}
	for _, t := range all {
		if g := b.gates[t.Name]; g != nil && g.to == 0 {
			join(g, t)
		}
	}
	ids := slices.Sorted(maps.Keys(b.tasks))
	for _, g := range b.gates {
		for i, _ := slices.BinarySearch(ids, g.from); i < len(ids) && ids[i] <= g.to; i++ {
			join(g, b.tasks[ids[i]])
		}
	}
}

// consult asks the ledger about the ended tasks behind a gate. It returns one
// that did not succeed, and the last to end if that did not.
func (e *engine) consult(g *gate) (anyBad, lastBad *ledger.Task, err error) {
	query := ledger.Query{FromID: g.from, ToID: g.to, States: names(append([]State{Done}, unsuccessful...)...)}
	if g.to == 0 {
		query.Name, query.LastBatch = g.ref, true
	}
	if g.to == 0 && g.pending > 0 || g.to != 0 && int64(g.pending) == g.to-g.from+1 {
		return nil, nil, nil
	}
	rows, err := e.ledger.Tasks(query)
	rows = slices.DeleteFunc(rows, func(row *ledger.Task) bool { return e.board.tasks[row.ID] != nil })
	slices.SortFunc(rows, func(a, b *ledger.Task) int { return a.Ended.Compare(b.Ended) })
	for _, row := range rows {
		if lastBad = nil; row.State != string(Done) {
			anyBad, lastBad = row, row
		}
	}
	if len(rows) == 0 && g.pending == 0 {
		g.trouble = fmt.Sprintf("waits for task %s, which was deleted or is not queued yet", g.ref)
		if g.to == 0 {
			g.trouble = fmt.Sprintf("waits for %q, but no task has that name yet%s", g.ref, text.Suggest(g.ref, e.board.names()))
		}
	}
	return anyBad, lastBad, err
}

// names returns the names of up to a thousand unfinished tasks.
func (b *board) names() []string {
	found := map[string]bool{}
	for _, t := range b.tasks {
		if t.Name != "" && len(found) < 1000 {
			found[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// breakCycles makes invalid every task that, through `after` and `wait`, waits for itself.
func (b *board) breakCycles(all []*task) {
	above := map[*stage]*stage{}
	for i := 1; i < len(b.stages); i++ {
		above[b.stages[i]] = b.stages[i-1]
	}
	// A task needs its gates and the stage above its own. Those need their tasks.
	needs := func(node any) (next []any) {
		var tasks []*task
		switch n := node.(type) {
		case *task:
			for _, g := range n.gates {
				next = append(next, g)
			}
			if s := above[n.stage]; s != nil && n.running == nil && n.problem == "" && n.bump == 0 {
				next = append(next, s)
			}
		case *gate:
			tasks = n.members
		case *stage:
			if tasks = n.tasks; above[n] != nil {
				next = append(next, above[n])
			}
		}
		for _, t := range tasks {
			next = append(next, t)
		}
		return next
	}
	var roots []any
	for _, t := range all {
		if len(t.gates) > 0 {
			roots = append(roots, t)
		}
	}
	component := components(roots, needs)
	for _, root := range roots {
		t := root.(*task)
		if i := slices.IndexFunc(t.gates, func(g *gate) bool { return component[g] == component[t] }); i >= 0 {
			t.problem = fmt.Sprintf("after=%s makes a cycle, in which the task waits for itself; remove one of the dependencies", t.gates[i].ref)
			t.stage.left--
			b.invalid++
		}
	}
}

// components numbers the strongly connected components that can be reached from roots (Tarjan's method).
func components(roots []any, edges func(any) []any) map[any]int {
	index, component := map[any]int{}, map[any]int{}
	var stack []any
	var visit func(any) int
	visit = func(node any) int {
		own, depth := len(index)+1, len(stack)
		index[node], stack = own, append(stack, node)
		low := own
		for _, next := range edges(node) {
			if index[next] == 0 {
				low = min(low, visit(next))
			} else if component[next] == 0 {
				low = min(low, index[next])
			}
		}
		if low == own {
			for _, member := range stack[depth:] {
				component[member] = own
			}
			stack = stack[:depth]
		}
		return low
	}
	for _, root := range roots {
		if index[root] == 0 {
			visit(root)
		}
	}
	return component
}

// passOn tells the tasks that wait for t how it ended.
func (e *engine) passOn(t *task, state State, now time.Time) {
	for _, g := range t.feeds {
		g.pending--
		waiters := g.waiters
		if state != Done {
			g.waiters = nil
		} else if g.pending > 0 {
			continue
		}
		for _, waiter := range waiters {
			if state == Done {
				e.board.refresh(waiter)
			} else if waiter.problem == "" {
				e.skip(waiter, t.ID, state, now)
			}
		}
	}
}

func (e *engine) skip(t *task, cause int64, how State, now time.Time) {
	if e.board.tasks[t.ID] != t || t.running != nil {
		return
	}
	e.rowOf(t).Cause = cause
	e.end(t, Skipped, skipReason(cause, how), now)
}

func skipReason(cause int64, how State) string {
	return fmt.Sprintf("it needs task %d, which ended as %s; `gpuqueue retry %[1]d` revives both", cause, how)
}

// heldReason says what, other than GPUs, keeps a task back.
func (b *board) heldReason(t *task, known map[*gate]string) string {
	i := slices.IndexFunc(t.gates, (*gate).closed)
	if i < 0 {
		return fmt.Sprintf("waits for the tasks above the `wait` on line %d to end", b.stages[0].wait.Line)
	}
	g := t.gates[i]
	if known[g] != "" {
		return known[g]
	}
	reason := g.trouble
	if j := slices.IndexFunc(g.members, func(m *task) bool { return m.problem != "" && b.tasks[m.ID] == m }); j >= 0 {
		reason = fmt.Sprintf("waits for task %d on line %d, which is invalid; mend that one", g.members[j].ID, g.members[j].def.Line)
	} else if g.to != 0 && reason == "" {
		reason = fmt.Sprintf("waits for task %s to succeed", g.ref)
	} else if reason == "" {
		reason = fmt.Sprintf("waits for %s to succeed (%s to go)", g.ref, text.Count(g.pending, "task"))
	}
	known[g] = reason
	return reason
}
