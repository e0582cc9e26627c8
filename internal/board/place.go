package board

import (
	"cmp"
	"slices"
)

// This file keeps a task's place in the order while it runs, for the case that it gives way.
//
// Its line has left the file, so the place is stored as the waiting tasks that it passed
// at its start. It comes back behind those that still wait, wherever they stand by then.

// mostPassed bounds what is stored. The nearest are kept, since they are the last to start.
const mostPassed = 16

// comparePlaces orders tasks by where they stand, whatever their priority.
func comparePlaces(x, y *Task) int {
	return cmp.Or(cmp.Compare(x.order, y.order), cmp.Compare(x.behind, y.behind))
}

// PassedBy returns the waiting tasks that stand just before one that is about to start.
func PassedBy(b *Board, t *Task) (ids []int64) {
	list := *b.listFor(t)
	for i := slices.Index(list, &t.Candidate) - 1; i >= 0 && len(ids) < mostPassed; i-- {
		other := b.tasks.Get(list[i].ID)
		if other != nil && other.listed && comparePlaces(other, t) < 0 {
			ids = append(ids, other.ID)
		}
	}
	return ids
}

// returnToPlaces moves tasks that have left the file behind those that they passed. They must be sorted by id.
func returnToPlaces(b *Board, tasks []*Task) {
	for i, t := range tasks {
		for _, id := range t.row.Passed {
			if passed := b.tasks.Get(id); passed != nil && comparePlaces(t, passed) < 0 {
				t.order = passed.order
				t.behind = int32(i + 1)
			}
		}
	}
}
