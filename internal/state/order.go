package state

import (
	"slices"

	"gpuqueue/internal/plan"
)

// This file keeps the board's two lists for the planner in order, at a cost that does not grow with them.

func (b *board) listFor(t *Task) *[]*plan.Candidate {
	if t.Need == 0 {
		return &b.light
	}
	return &b.waiting
}

func (b *board) compare(x, y *plan.Candidate) int { return compareTasks(b.tasks[x.ID], b.tasks[y.ID]) }

// list offers to the planner those of tasks that are valid and waiting.
func (b *board) list(tasks []*Task) {
	const few = 8 // so many are each put in their place; more are appended and sorted

	b.tidy()
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *Task) bool { return t.problem != nil || t.live != nil })
	slices.SortFunc(tasks, compareTasks)

	unsorted := map[*[]*plan.Candidate]bool{}
	for _, t := range tasks {
		t.listed = true
		b.updateHeld(t)

		list := b.listFor(t)
		at := len(*list)
		if len(tasks) <= few {
			at, _ = slices.BinarySearchFunc(*list, &t.Candidate, b.compare)
		} else if at > 0 && b.compare((*list)[at-1], &t.Candidate) > 0 {
			unsorted[list] = true
		}
		*list = slices.Insert(*list, at, &t.Candidate)
	}
	for list := range unsorted {
		slices.SortFunc(*list, b.compare)
	}
}

// unlist takes a task out of the planner's sight, at the next tidy.
func (b *board) unlist(t *Task) {
	if t.listed {
		t.listed = false
		b.unlisted = append(b.unlisted, t)
	}
}

// tidy takes the unlisted tasks out of the lists.
func (b *board) tidy() {
	const many = 64 // beyond so many, one pass over each list is cheaper

	if len(b.unlisted) > many {
		gone := func(c *plan.Candidate) bool { return b.tasks[c.ID] == nil || !b.tasks[c.ID].listed }
		b.waiting = slices.DeleteFunc(b.waiting, gone)
		b.light = slices.DeleteFunc(b.light, gone)
	} else {
		for _, t := range b.unlisted {
			list := b.listFor(t)
			*list = withoutEarly(*list, &t.Candidate)
		}
	}
	b.unlisted = nil
}

// withoutEarly removes c by moving up what stands before it. A task that starts is near the front, where that costs next to nothing.
func withoutEarly(list []*plan.Candidate, c *plan.Candidate) []*plan.Candidate {
	i := slices.Index(list, c)
	if i < 0 {
		return list
	}
	copy(list[1:], list[:i])
	list[0] = nil
	return list[1:]
}

// listed counts the valid tasks that wait.
func (b *board) listed() int {
	b.tidy()
	return len(b.waiting) + len(b.light)
}

// ready reports whether some task waits for nothing but GPUs.
func (b *board) ready() bool {
	b.tidy()
	free := func(c *plan.Candidate) bool { return !c.Held }
	return slices.ContainsFunc(b.waiting, free) || slices.ContainsFunc(b.light, free)
}
