package board

import "slices"

// This file has the parts of the tests that look into a board. The rest drives it through package state.

// Of returns the board of a queue's cards.
func Of(c Cards) *Board { return c.board }

// ForgetAll has the next LayOut keep nothing of the last.
func ForgetAll(b *Board) {
	for _, g := range b.gates.linked {
		g.ended = nil
	}
	for t := range b.tasks.Values() {
		MarkEdited(t)
		if t.links != nil {
			t.links.from = nil
		}
	}
}

// waitsForItself is the plain search, which findCycles cuts short.
func waitsForItself(b *Board, start *Task) bool {
	var next []*Task
	for _, g := range start.gates() {
		next = append(next, g.members...)
	}
	seen := map[*Task]bool{}
	for i := 0; i < len(next); i++ {
		t := next[i]
		if seen[t] {
			continue
		}
		seen[t] = true
		for _, g := range t.gates() {
			next = append(next, g.members...)
		}
		for above := range b.tasks.Values() {
			if above.stage.number < t.stage.number && t.live == nil && !t.isInvalidAlone() && t.bump == 0 {
				next = append(next, above)
			}
		}
	}
	return seen[start]
}

// CheckCycles counts the tasks that are found to wait for themselves, and returns one of which the plain search says otherwise, or nil.
func CheckCycles(b *Board) (cycles int, wrong *Task) {
	all := slices.Collect(b.All())
	b.gates.link(all, &b.tasks, func(string) bool { return false })
	found := b.findCycles()
	for _, t := range all {
		isFound := slices.ContainsFunc(found, func(c Cycle) bool { return c.Task == t })
		if isFound != waitsForItself(b, t) {
			return len(found), t
		}
	}
	return len(found), nil
}
