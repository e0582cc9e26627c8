package board

import (
	"slices"

	"gpuqueue/internal/plan"
)

// This file keeps the board's two lists for the planner in order, at a cost that does not grow with them.

// A rank is all that decides where a task stands, the weightiest first. The lowest starts first.
type rank [5]int32

// rank is as the planner takes tasks.
func (t *Task) rank() rank { return rank{-t.bump, 0, -int32(t.Priority), t.order, t.behind} }

// rankInStages is as they would start, with those below a `wait` after those above it.
func (t *Task) rankInStages() rank {
	r := t.rank()
	r[1] = t.stage.number
	return r
}

func (r *rank) compare(other *rank) int { return slices.Compare(r[:], other[:]) }

// compareTasks orders tasks as the planner takes them.
func compareTasks(x, y *Task) int { return new(x.rank()).compare(new(y.rank())) }

// sortByRank reads each task's rank only once, since to reach a task costs more than to compare it.
func sortByRank(tasks []*Task, rankOf func(*Task) rank) {
	type ranked struct {
		rank
		task *Task
	}

	// Mostly the tasks are in order but for a few, which are sorted apart and then merged in.
	var strays []ranked
	inOrder := tasks[:0]
	var last rank
	for _, t := range tasks {
		r := rankOf(t)
		if len(inOrder) > 0 && r.compare(&last) < 0 {
			strays = append(strays, ranked{r, t})
			continue
		}
		inOrder = append(inOrder, t)
		last = r
	}
	slices.SortFunc(strays, func(x, y ranked) int { return x.compare(&y.rank) })

	end := len(inOrder)
	for i, s := range slices.Backward(strays) {
		for end > 0 && new(rankOf(tasks[end-1])).compare(&s.rank) > 0 {
			end--
			tasks[end+i+1] = tasks[end]
		}
		tasks[end+i] = s.task
	}
}

func (b *Board) listFor(t *Task) *[]*plan.Candidate {
	if t.Need == 0 {
		return &b.light
	}
	return &b.waiting
}

// Compare orders two tasks of the board as the planner takes them.
func (b *Board) Compare(x, y *plan.Candidate) int {
	return compareTasks(b.tasks.Get(x.ID), b.tasks.Get(y.ID))
}

// List offers to the planner those of tasks that are valid and waiting. It uses up the slice.
func (b *Board) List(tasks []*Task) {
	b.Tidy()
	tasks = slices.DeleteFunc(tasks, func(t *Task) bool { return t.problem != nil || t.live != nil })
	sortByRank(tasks, (*Task).rank)

	waiting, light := len(b.waiting), len(b.light)
	b.waiting = slices.Grow(b.waiting, len(tasks))
	for _, t := range tasks {
		t.listed = true
		b.UpdateHeld(t)
		list := b.listFor(t)
		*list = append(*list, &t.Candidate)
	}
	b.merge(b.waiting, waiting)
	b.merge(b.light, light)
}

// merge sorts a list whose parts before and from an index are each in order.
func (b *Board) merge(list []*plan.Candidate, end int) {
	if end == 0 {
		return
	}
	for i, c := range slices.Backward(slices.Clone(list[end:])) {
		at, _ := slices.BinarySearchFunc(list[:end], c, b.Compare)
		copy(list[at+i+1:], list[at:end])
		list[at+i] = c
		end = at
	}
}

// unlist takes a task out of the planner's sight, at the next tidy.
func (b *Board) unlist(t *Task) {
	if t.listed {
		t.listed = false
		b.unlisted = append(b.unlisted, t)
	}
}

// Tidy takes the unlisted tasks out of the lists.
func (b *Board) Tidy() {
	const many = 64 // beyond so many, one pass over each list is cheaper

	if len(b.unlisted) > many {
		gone := func(c *plan.Candidate) bool { return b.tasks.Get(c.ID) == nil || !b.tasks.Get(c.ID).listed }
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

// Listed counts the valid tasks that wait.
func (b *Board) Listed() int {
	b.Tidy()
	return len(b.waiting) + len(b.light)
}

// Lists returns what the planner is offered, in order: the valid tasks that wait, with GPUs and without.
func (b *Board) Lists() (waiting, light []*plan.Candidate) {
	b.Tidy()
	return b.waiting, b.light
}

// AnyListed reports whether one of those fits a test.
func (b *Board) AnyListed(fits func(*plan.Candidate) bool) bool {
	b.Tidy()
	return slices.ContainsFunc(b.waiting, fits) || slices.ContainsFunc(b.light, fits)
}

// Ready reports whether some task waits for nothing but GPUs.
func (b *Board) Ready() bool {
	b.allHeld = b.allHeld || !b.AnyListed(func(c *plan.Candidate) bool { return !c.Held })
	return !b.allHeld
}

// UpdateAllHeld is UpdateHeld for each task that is listed.
func (b *Board) UpdateAllHeld() {
	for t := range b.tasks.Values() {
		if t.listed {
			b.UpdateHeld(t)
		}
	}
}

// SortAsTheyStart puts tasks of the board in the order in which they would start.
func SortAsTheyStart(tasks []*Task) { sortByRank(tasks, (*Task).rankInStages) }
