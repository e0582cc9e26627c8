package state

import (
	"errors"
	"math"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file keeps the board and the live file in step.

// File returns the live file, to ask when it should be read or rewritten. Only the Queue reads it, and takes tasks out.
func (q *Queue) File() *queue.File { return q.file }

// openFile restores the file from its last checkpoint.
func (q *Queue) openFile() error {
	config := q.config.File
	config.FirstID = q.store.firstID()
	config.Running = func() map[int64]bool { return q.board.IDsStarted() }

	file, err := queue.Open(q.config.At, q.store.ledger, config)
	if err != nil {
		return q.store.explain(err)
	}
	q.file = file
	return nil
}

// Reopen parses the whole file anew, as at a restart. All must have been committed.
func (q *Queue) Reopen() error {
	if err := q.openFile(); err != nil {
		return err
	}
	q.stale = true
	return q.file.Attach()
}

// All stands for no limit.
const All = math.MaxInt

// Mendable returns up to most of the invalid tasks that a change to a batch script could mend.
func (q *Queue) Mendable(most int) []*Task { return q.board.Mendable(most) }

// manyTasks is the number from which new tasks are committed before they go on the board,
// so that their records and their places there never take memory together.
const manyTasks = 200_000

// Read takes in what has changed in the file.
func (q *Queue) Read(now time.Time) error {
	// What was found before an error is not reported again, so it counts too.
	change, err := q.file.Read(now)
	if err != nil {
		err = q.store.explain(err)
	}
	for _, note := range change.Notes {
		q.config.Listener.Noted(note)
	}
	q.newest = max(q.newest, change.FirstNew-1)
	q.noteReader(change)

	if change.Edited && q.config.Failures.Pause() != nil {
		q.config.Failures.Reset()
		q.config.Listener.ResumedByEdit()
		q.Replan = true
	}
	q.dropDeleted(change.Removed, now)
	passOnHolds(q, change, now)

	if !change.Reordered && len(change.Added) == 0 && q.board.LaidOut() {
		return err
	}
	if len(change.Added) > manyTasks {
		_ = q.Commit() // the caller's own commit reports an error
	}
	if q.config.BeforeJudging != nil {
		q.config.BeforeJudging()
	}
	q.Replan = true
	if change.Reordered || !q.board.CanExtend(change.Added) {
		return errors.Join(err, q.layOut(now))
	}
	q.extend(change.Added, now)
	return err
}

// noteReader gives new tasks the runner's directory. Those that a guest has read get the next runner's.
func (q *Queue) noteReader(change queue.Change) {
	dir := q.config.File.Dir
	if q.config.File.Guest {
		if !change.Edited {
			return
		}
		dir = ""
	}
	if q.store.memory.readBy(change.FirstNew, dir) {
		q.store.remember()
	}
}

// dropDeleted ends the tasks whose lines the user has deleted.
func (q *Queue) dropDeleted(defs []*queue.Task, now time.Time) {
	deleted := make([]*Task, len(defs))
	for i, def := range defs {
		t := q.board.Task(def.ID)
		if t == nil {
			t = q.newTask(def, now) // it came and went within one read
		}
		q.end(t, Removed, reason.Deleted{}, now)
		deleted[i] = t
	}
	q.config.Listener.Dropped(deleted)
}

func (q *Queue) newTask(def *queue.Task, now time.Time) *Task {
	q.newest = max(q.newest, def.ID)
	return board.NewTask(def, &q.store.memory, now)
}

// restore puts a task of the ledger on the board, for the next layOut to link.
func (q *Queue) restore(row *ledger.Task, def *queue.Task) *Task {
	q.newest = max(q.newest, def.ID)
	return q.board.Restore(row, def, &q.store.memory, time.Now())
}

// extend adds appended tasks to the end of the board.
func (q *Queue) extend(defs []*queue.Task, now time.Time) {
	q.restraints.KeepTime(now)
	added := q.board.Extend(defs, &q.store.memory, now)
	for _, t := range added {
		q.newest = max(q.newest, t.ID)
		board.MarkTold(t)
		q.tellOfJudgement(t, nil)
	}
	q.board.List(added)
}

// Stale reports whether Refresh has work to do, in which case no task may start.
func (q *Queue) Stale() bool { return q.stale }

// Refresh lays the board out afresh if something has made it stale, or if it never was. It also keeps time.
func (q *Queue) Refresh(now time.Time) error {
	if !q.stale && q.board.LaidOut() {
		q.restraints.KeepTime(now)
		return nil
	}
	return q.layOut(now)
}

// layOut places and links all tasks anew, from the file and those that have left it.
// After an error the board is whole, but stale.
//
// No task starts meanwhile, so for a task that has not changed it only moves pointers:
// it keeps the task itself, its gates, and what the ledger has said of those.
func (q *Queue) layOut(now time.Time) error {
	b := q.board
	m := &q.store.memory
	outside, oldProblems := b.JudgeAgain(m, q.stale || !b.LaidOut(), now)
	q.stale = false
	q.Replan = true
	q.newest = max(q.newest, q.file.NextID()-1)

	q.restraints.look(now)
	all := b.LayOut(board.Layout{Outside: outside, File: q.file.Waiting(), Bumped: m.Bumped, Judge: m, Ledger: q.store.query}, now)

	for _, t := range all {
		told := board.MarkTold(t)
		if !told || reason.Text(t.Problem()) != reason.Text(oldProblems[t.ID]) {
			q.tellOfJudgement(t, oldProblems[t.ID])
		}
	}

	doomed, err := q.findDoomed()
	if err != nil {
		q.stale = true
	}
	b.List(all)
	q.skipDoomed(doomed, now)
	return err
}

// tellOfJudgement is for a task that is new, or whose problem has changed.
func (q *Queue) tellOfJudgement(t *Task, oldProblem reason.Reason) {
	if t.Problem() != nil {
		q.config.Listener.Refused(t)
	} else {
		q.config.Listener.Queued(t, oldProblem != nil)
	}
}

// PassWaits lets the tasks below each `wait` go once those above it have ended.
func (q *Queue) PassWaits() {
	for wait := q.board.PassWait(); wait != nil; wait = q.board.PassWait() {
		q.file.Take(wait.ID)
		q.Replan = true
		if q.board.Cyclic() {
			q.stale = true // the `wait` may have been part of the cycle
		}
	}
	q.board.Tidy()
}

// Replace puts a written draft in the file's place.
func (q *Queue) Replace(draft *queue.Draft) error {
	now := time.Now()
	if err := q.Read(now); err != nil {
		return err
	}
	return q.file.Replace(draft, now, q.Commit)
}

// RewriteNow brings the file up to date, waits for that, and commits.
func (q *Queue) RewriteNow() error {
	// A save or an append that lands meanwhile calls for another round.
	for range 3 {
		if q.file.NextRewrite().IsZero() {
			break
		}
		draft := q.file.Draft(time.Now())
		if err := draft.Write(); err != nil {
			return err
		}
		if err := q.Replace(draft); err != nil {
			return err
		}
	}
	return q.Commit()
}

// ReadUntilStill is Read for a guest, who gives a save that is under way a moment to end.
func (q *Queue) ReadUntilStill() error {
	deadline := time.Now().Add(1500 * time.Millisecond)
	for {
		if err := q.Read(time.Now()); err != nil {
			return err
		}
		if saving, _ := q.file.Unsettled(); !saving || time.Now().After(deadline) {
			return nil
		}
		time.Sleep(25 * time.Millisecond)
	}
}
