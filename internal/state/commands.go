package state

import (
	"slices"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file has what the user's commands do to a queue.

// Cancel ends the chosen tasks that wait, and marks those under way, which the caller
// must have stopped. With force, one that runs elsewhere is given up as lost instead.
// Without it, one that is out of reach is left alone.
func (q *Queue) Cancel(s Selection, force bool, now time.Time) (changed, leftAlone []*Task) {
	var waiting, givenUp []*Task
	for _, t := range s.unfinished(q.board) {
		switch {
		case !t.UnderWay():
			q.end(t, Cancelled, reason.Cancelled{Waiting: true}, now)
			waiting = append(waiting, t)
		case t.Whereabouts().Elsewhere != nil && force:
			lost := Outcome{State: Lost, Reason: reason.GivenUp{Host: board.Row(t).Host}}
			q.closeAttempt(t, lost, now)
			q.end(t, lost.State, lost.Reason, now)
			q.config.Listener.Dropped([]*Task{t})
			givenUp = append(givenUp, t)
		case t.Whereabouts().OutOfReach:
			leftAlone = append(leftAlone, t)
			continue
		default:
			board.Row(t).Cancelled = true
			q.store.batch.Save(board.Row(t))
		}
		changed = append(changed, t)
	}

	// All have ended before any is passed on, so that none of them ends as skipped.
	q.config.Listener.Dropped(waiting)
	q.config.Listener.Dropped(q.passOn(slices.Concat(waiting, givenUp), now))
	return changed, leftAlone
}

// Requeue makes the chosen tasks that run give way. It leaves alone those that are being stopped for good, or are out of reach.
func (q *Queue) Requeue(s Selection, now time.Time) (changed, leftAlone []*Task) {
	for _, t := range s.unfinished(q.board) {
		switch {
		case t.State() != Running:
		case outOfTime(t, now) && !t.MustStop():
			leftAlone = append(leftAlone, t)
		case q.GiveWay(t, reason.Requeued) || t.GivesWay() && !t.Whereabouts().OutOfReach:
			changed = append(changed, t)
		default:
			leftAlone = append(leftAlone, t)
		}
	}
	return changed, leftAlone
}

// RetryCancelled is Retry for the chosen tasks that were cancelled and are still saving. They give way instead.
func (q *Queue) RetryCancelled(s Selection) (changed []*Task) {
	for _, t := range s.unfinished(q.board) {
		if t.UnderWay() && !t.Whereabouts().OutOfReach && board.Row(t).Cancelled && board.Row(t).Condemned == "" {
			board.Row(t).Cancelled = false
			board.Row(t).GivingWay = ""
			q.GiveWay(t, reason.RetriedEarly)
			changed = append(changed, t)
		}
	}
	return changed
}

// Bump makes the chosen tasks that wait the next to start. It leaves alone those that their site has, and has not begun.
func (q *Queue) Bump(s Selection, now time.Time) (bumped, leftAlone []*Task, err error) {
	var ids []int64
	for _, t := range s.unfinished(q.board) {
		switch {
		case t.State() != Waiting:
		case t.UnderWay():
			leftAlone = append(leftAlone, t)
		default:
			bumped = append(bumped, t)
			ids = append(ids, t.ID)
		}
	}
	if len(ids) == 0 {
		return nil, leftAlone, nil
	}

	q.forgetBumps(ids)
	slices.Reverse(ids)
	q.store.memory.Bumped = append(q.store.memory.Bumped, ids...)
	return bumped, leftAlone, q.layOut(now)
}

// forgetBumps forgets the bumps of some tasks, and of those that have ended.
func (q *Queue) forgetBumps(ids []int64) {
	ids = slices.Sorted(slices.Values(ids))
	q.store.memory.Bumped = slices.DeleteFunc(q.store.memory.Bumped, func(id int64) bool {
		_, chosen := slices.BinarySearch(ids, id)
		return chosen || q.board.Task(id) == nil
	})
	q.store.remember()
}

// Pause stops tasks from starting, or lets them start again, also after --pause-after and on cards that were set aside.
func (q *Queue) Pause(on bool) {
	q.store.memory.Paused = on
	q.store.memory.PausedUntil = time.Time{}
	q.store.remember()
	if !on {
		q.config.Failures.Reset()
		q.setHealth(q.store.health.Resumed())
	}
}

// Retry queues ended tasks again, with new commands where given, and those that they had
// skipped. It returns them all: one that needs another task too, which stands failed, is skipped again.
func (q *Queue) Retry(s Selection, commands map[int64]string, now time.Time) ([]*Task, error) {
	rows, err := s.ended(q.store, ledger.Query{WithSpec: true})
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	rows, err = withSkipped(q.store, withoutDone(rows, s))
	if err != nil {
		return nil, err
	}

	// All are read before any is changed, so that a damaged one changes nothing.
	defs := make([]*queue.Task, len(rows))
	for i, row := range rows {
		defs[i], err = q.store.definitionOf(row)
		if err != nil {
			return nil, err
		}
		if command := commands[row.ID]; command != "" && command != row.Command {
			defs[i] = defs[i].WithCommand(command)
		}
	}

	q.forgetBumps(nil)
	q.board.Gates().ForgetEnded(rows)
	tasks := make([]*Task, len(rows))
	for i, row := range rows {
		tasks[i] = q.revive(row, defs[i])
	}
	q.config.Failures.Reset()
	return tasks, q.layOut(now)
}

// withoutDone leaves out the tasks that succeeded, where a name or a filter also fits some that did not.
func withoutDone(rows []*ledger.Task, s Selection) []*ledger.Task {
	done := func(row *ledger.Task) bool { return State(row.State) == Done }
	allDone := !slices.ContainsFunc(rows, func(row *ledger.Task) bool { return !done(row) })
	if len(s.States) > 0 || allDone {
		return rows
	}
	refs := board.NewRefs(s.Tasks)
	return slices.DeleteFunc(rows, func(row *ledger.Task) bool { return done(row) && !refs.Has(row.ID, "") })
}

// withSkipped adds to rows the tasks that they have had skipped, at any remove.
func withSkipped(s *store, rows []*ledger.Task) ([]*ledger.Task, error) {
	skipped, err := s.query(ledger.Query{States: board.Words(Skipped), WithSpec: true})
	chosen := map[int64]bool{}
	for _, row := range rows {
		chosen[row.ID] = true
	}
	byCause := map[int64][]*ledger.Task{}
	for _, row := range skipped {
		if !chosen[row.ID] {
			byCause[row.Cause] = append(byCause[row.Cause], row)
		}
	}
	for i := 0; i < len(rows); i++ {
		rows = append(rows, byCause[rows[i].ID]...)
	}
	return rows, err
}

// Prunable returns the chosen tasks that ended before a time, and that no unfinished task depends on.
func (q *Queue) Prunable(s Selection, before time.Time) ([]*ledger.Task, error) {
	rows, err := s.ended(q.store, ledger.Query{EndedBefore: before})
	return slices.DeleteFunc(rows, q.board.Awaited()), err
}

// Prune drops tasks from the history, and commits.
func (q *Queue) Prune(rows []*ledger.Task) error {
	q.board.Gates().ForgetEnded(rows)
	for _, row := range rows {
		q.store.batch.Delete(row.ID)
		q.store.memory.set.Forget(row.ID)
		q.store.forgetSnapshot(row.ID)
	}
	return q.Commit()
}

// Compact gives the room of pruned tasks back to the file system.
func (q *Queue) Compact() error { return q.store.ledger.Compact() }
