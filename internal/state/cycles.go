package state

import (
	"slices"

	"gpuqueue/internal/reason"
)

// breakCycles makes invalid every task that, through `after` and `wait`, waits for itself.
func (b *board) breakCycles(all []*Task) {
	above := map[*stage]*stage{}
	for i := 1; i < len(b.stages); i++ {
		above[b.stages[i]] = b.stages[i-1]
	}
	// A task needs its gates and the stage above its own. Those need their tasks.
	needs := func(node any) (next []any) {
		var tasks []*Task
		switch n := node.(type) {
		case *Task:
			for _, g := range n.gates {
				next = append(next, g)
			}
			if s := above[n.stage]; s != nil && n.live == nil && n.problem == nil && n.bump == 0 {
				next = append(next, s)
			}
		case *gate:
			tasks = n.members
		case *stage:
			tasks = n.tasks
			if above[n] != nil {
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
		t := root.(*Task)
		if i := slices.IndexFunc(t.gates, func(g *gate) bool { return component[g] == component[t] }); i >= 0 {
			b.count(t, -1)
			t.problem = reason.AfterCycle{Ref: t.gates[i].ref, AnyEnd: t.gates[i].anyEnd}
			b.count(t, +1)
			b.cyclic = true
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
		index[node] = own
		stack = append(stack, node)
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
