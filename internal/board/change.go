package board

import (
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file has the ways to change a task. None is a method of Task, so only one who imports this package has them.

// A Judge works out what follows for a task from a queue's settings.
type Judge interface {
	// GiveOptions gives a task its options in force, and all that follows from them.
	GiveOptions(t *Task, now time.Time)
	// ProblemOf says why a task can never run, or is nil.
	ProblemOf(t *Task) reason.Reason
}

// NewTask makes a waiting task that is on no board.
func NewTask(def *queue.Task, j Judge, now time.Time) *Task {
	t := new(Unplaced(plan.Candidate{ID: def.ID}, def))
	j.GiveOptions(t, now)
	return t
}

// Unplaced is NewTask for a task whose options are known.
func Unplaced(c plan.Candidate, def *queue.Task) Task {
	return Task{Candidate: c, Def: def, rarities: noRarities}
}

// Row returns the task's own row of the ledger, which is nil while it is only in the file.
func Row(t *Task) *ledger.Task { return t.row }

// SetRow gives a task a row, or with nil takes it away.
func SetRow(t *Task, row *ledger.Task) { t.row = row }

// Live returns the task's attempt under way, or nil.
func Live(t *Task) *LiveAttempt { return t.live }

// SetBegins says which time a task's `begin` means.
func SetBegins(t *Task, at time.Time) {
	if !at.Equal(t.begins) {
		t.own().begins = at
	}
}

// SetSnapshot gives a task its snapshot, the reason why it can have none, or neither.
func SetSnapshot(t *Task, frozen *ledger.Snapshot, why reason.Reason) {
	if frozen != t.frozen || why != nil || t.unfrozen != nil {
		t.own().frozen = frozen
		t.own().unfrozen = why
	}
}

// MarkEdited has the next LayOut make anew a task that is only in the file.
func MarkEdited(t *Task) { t.edited = true }

// MarkTold notes that the user knows of a task, and reports whether they did before.
func MarkTold(t *Task) (before bool) {
	before = t.told
	t.told = true
	return before
}

// Restore puts a task of the ledger on the board, for the next LayOut to link.
func (b *Board) Restore(row *ledger.Task, def *queue.Task, j Judge, now time.Time) *Task {
	t := new(Unplaced(plan.Candidate{ID: def.ID}, def))
	t.row = row
	t.told = true
	j.GiveOptions(t, now)
	t.Alone = row.Alone
	b.tasks.Set(t.ID, t)
	if State(row.State) == Running {
		b.OpenAttempt(t, nil)
	}
	return t
}

// OpenAttempt notes that the attempt in a task's row is under way. pending says why it has not begun, or is nil.
func (b *Board) OpenAttempt(t *Task, pending reason.Reason) {
	t.live = &LiveAttempt{Pending: pending}
	b.underWay[t.row.Token] = t
	b.unlist(t)
}

// CloseAttempt notes that it is over. The task must then be listed again, or removed.
func (b *Board) CloseAttempt(t *Task) {
	delete(b.underWay, t.row.Token)
	t.live = nil
}

// ListAgain offers the planner a task that has had an attempt, and so waits for no other any more.
func (b *Board) ListAgain(t *Task) {
	t.leaveGates()
	b.List([]*Task{t})
}

// MoveAhead puts a task that is not listed ahead of the file's tasks of its priority.
func (b *Board) MoveAhead(t *Task) {
	t.order = 0
	t.behind = b.placed
	b.placed++
}

// PassOn tells the gates that wait for a task how it has ended. It calls skip for each task that can no longer run.
func (b *Board) PassOn(ended *Task, skip func(waiter *Task)) {
	for _, g := range ended.feeds() {
		g.pending--
		switch {
		case ended.State() != Done && !g.anyEnd:
			for _, waiter := range g.waiters {
				skip(waiter)
			}
			g.waiters = nil
		case g.pending == 0:
			for _, waiter := range g.waiters {
				b.UpdateHeld(waiter)
			}
		}
	}
	ended.links = nil
}
