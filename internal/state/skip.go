package state

import (
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// This file passes a task's end on to the tasks that wait for it.

// findDoomed asks the ledger about the ended tasks behind each gate. It returns
// the tasks that can no longer run, each with the one that did not succeed.
func (q *Queue) findDoomed() (map[*Task]*ledger.Task, error) {
	// The last batch under a name is the ledger's to tell, so it must have every end.
	if q.board.Gates().Any() && !q.store.batch.Empty() {
		if err := q.Commit(); err != nil {
			q.stale = true
			return nil, nil //nolint:nilerr // the caller's own commit reports it
		}
	}

	return q.board.Gates().FindDoomed(q.store.query, q.newest)
}

// skipDoomed ends the doomed tasks, and those that wait for them.
func (q *Queue) skipDoomed(doomed map[*Task]*ledger.Task, now time.Time) {
	var skipped []*Task
	for _, t := range slices.SortedFunc(maps.Keys(doomed), board.CompareIDs) {
		if t.Problem() == nil {
			skipped = q.skip(skipped, t, doomed[t], now)
		}
	}
	q.config.Listener.Dropped(slices.Concat(skipped, q.passOn(skipped, now)))
}

// passOn tells the tasks that wait for some how those have ended, and returns those that it skips, at any remove.
func (q *Queue) passOn(ended []*Task, now time.Time) []*Task {
	given := len(ended)
	for i := 0; i < len(ended); i++ {
		t := ended[i]
		q.board.PassOn(t, func(waiter *Task) { ended = q.skip(ended, waiter, board.Row(t), now) })
	}
	return ended[given:]
}

// skip ends a task that waits for one which did not succeed, and appends it to skipped if it did so.
func (q *Queue) skip(skipped []*Task, t *Task, cause *ledger.Task, now time.Time) []*Task {
	if !q.board.Has(t) || t.UnderWay() {
		return skipped
	}
	if t.Problem() != nil {
		q.stale = true // it is part of a cycle, which may now be broken
		return skipped
	}
	ensureRow(t).Cause = cause.ID
	q.end(t, Skipped, reason.AfterFailed{Task: cause.ID, State: cause.State}, now)
	return append(skipped, t)
}
