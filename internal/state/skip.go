package state

import (
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// This file passes a task's end on to the tasks that wait for it.

// findDoomed asks the ledger about the ended tasks behind each gate. It returns
// the tasks that can no longer run, each with the one that did not succeed.
func (q *Queue) findDoomed() (map[*Task]*ledger.Task, error) {
	// The last batch under a name is the ledger's to tell, so it must have every end.
	if len(q.board.gates) > 0 && !q.store.batch.Empty() {
		if err := q.Commit(); err != nil {
			q.stale = true
			return nil, nil //nolint:nilerr // the caller's own commit reports it
		}
	}

	doomed := map[*Task]*ledger.Task{}
	for _, g := range q.board.linked {
		ended, err := g.askLedger(q.store)
		if err != nil {
			return nil, err
		}
		g.missing = !ended.any && g.pending == 0 || g.ids.to > q.newest

		for _, t := range g.waiters {
			if cause := g.verdict(ended, t.ID); cause != nil && (doomed[t] == nil || cause.ID < doomed[t].ID) {
				doomed[t] = cause
			}
		}
	}
	return doomed, nil
}

// skipDoomed ends the doomed tasks, and those that wait for them.
func (q *Queue) skipDoomed(doomed map[*Task]*ledger.Task, now time.Time) {
	var skipped []*Task
	for _, t := range slices.SortedFunc(maps.Keys(doomed), compareIDs) {
		if t.problem == nil {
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
		for _, g := range t.feeds() {
			g.pending--
			switch {
			case t.State() != Done && !g.anyEnd:
				for _, waiter := range g.waiters {
					ended = q.skip(ended, waiter, t.row, now)
				}
				g.waiters = nil
			case g.pending == 0:
				for _, waiter := range g.waiters {
					q.board.updateHeld(waiter)
				}
			}
		}
		t.links = nil
	}
	return ended[given:]
}

// skip ends a task that waits for one which did not succeed, and appends it to skipped if it did so.
func (q *Queue) skip(skipped []*Task, t *Task, cause *ledger.Task, now time.Time) []*Task {
	if !q.board.has(t) || t.live != nil {
		return skipped
	}
	if t.problem != nil {
		q.stale = true // it is part of a cycle, which may now be broken
		return skipped
	}
	t.ensureRow().Cause = cause.ID
	q.end(t, Skipped, reason.AfterFailed{Task: cause.ID, State: cause.State}, now)
	return append(skipped, t)
}
