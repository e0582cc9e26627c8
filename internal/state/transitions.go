package state

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/board"
	"gpuqueue/internal/health"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/outcome"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file has every change of a task's state. The package's comment has the picture.

// ensureRow returns a task's row, which it makes if the task is only in the file.
func ensureRow(t *Task) *ledger.Task {
	if row := board.Row(t); row != nil {
		return row
	}
	row := &ledger.Task{ID: t.ID, Batch: t.Def.Batch, Details: ledger.Details{Line: t.Def.Line, WantGPUs: t.Need}}
	storeDefinition(row, t.Def)
	row.Name = t.Name
	row.Below = t.Below()
	board.SetRow(t, row)
	return row
}

// setAttempt gives a row a new attempt, or none, and leaves nothing of the last.
func setAttempt(row *ledger.Task, state State, attempt ledger.LastAttempt, started time.Time) {
	row.State = string(state)
	row.LastAttempt = attempt
	row.Started = started
	row.Ended = time.Time{}
	setReason(row, nil)
}

func setReason(row *ledger.Task, why reason.Reason) {
	row.Reason = reason.Text(why)
	row.ReasonCode = string(reason.CodeOf(why))
}

// A Start is an attempt that its site is ready to begin.
type Start struct {
	Attempt ledger.LastAttempt
	Files   ledger.Files
	Pending reason.Reason // why it will not begin at once, or nil
}

// A Begun is a start that can still be undone.
type Begun struct {
	Task   *Task
	before *ledger.Task // its row before, nil if it had none
}

// Begin gives a waiting task an attempt, and takes it out of the file. Commit must succeed before the attempt is handed to its site.
func (q *Queue) Begin(t *Task, s Start, now time.Time) Begun {
	begun := Begun{Task: t}
	if board.Row(t) != nil {
		begun.before = new(*board.Row(t))
	}

	row := ensureRow(t)
	setAttempt(row, Running, s.Attempt, now)
	row.Files = s.Files
	row.Defaults = q.store.memory.Defaults
	row.Python = q.store.memory.Python
	row.Attempts++
	row.Run = q.store.memory.Run
	row.PackKind = uint64(t.PackKind)
	row.Cleared = true
	row.Passed = board.PassedBy(q.board, t)
	q.markSharing(row)
	q.store.batch.Save(row)

	q.board.OpenAttempt(t, s.Pending)
	q.file.Take(t.ID)
	return begun
}

// markSharing notes on a new attempt, and on those that it joins, that they have shared a GPU or a log.
func (q *Queue) markSharing(row *ledger.Task) {
	isItsGPU := func(uuid string) bool { return slices.Contains(row.UUIDs, uuid) }
	for _, other := range q.board.UnderWay() {
		if !board.Row(other).Shared && slices.ContainsFunc(board.Row(other).UUIDs, isItsGPU) {
			row.Shared = true
			board.Row(other).Shared = true
			q.store.batch.Save(board.Row(other))
		}
		mixed := ledger.MarkMixed(&row.Files, &board.Row(other).Files)
		if mixed {
			q.store.batch.Save(board.Row(other))
		}
	}
}

// Undo puts back a task whose start could not be committed.
func (q *Queue) Undo(b Begun) {
	t := b.Task
	q.board.CloseAttempt(t)
	board.SetRow(t, b.before)

	if board.Row(t) == nil {
		q.store.batch.Delete(t.ID)
		q.file.Return(t.ID)
	} else {
		q.store.batch.Save(board.Row(t))
	}
	q.board.List([]*Task{t})
}

// FailToStart ends a waiting task that turns out to be unable to run.
func (q *Queue) FailToStart(t *Task, why reason.Reason, now time.Time) {
	ensureRow(t).Started = now
	q.finish(t, Outcome{State: Failed, Reason: why}, now)
}

// GiveWay has the attempt under way stopped once the next commit is done. Its task then waits again in its old place,
// unless it had ended before the signal. It reports false, and does nothing, if the attempt is being stopped already or is out of reach.
func (q *Queue) GiveWay(t *Task, why reason.Reason) bool {
	if !t.UnderWay() || t.Whereabouts().OutOfReach || t.MustStop() {
		return false
	}
	board.Row(t).GivingWay = why.String()
	q.Amend(t)
	q.config.Listener.GivingWay(t)
	return true
}

// EndAttempt closes the attempt under way. The task then waits again, or has ended.
func (q *Queue) EndAttempt(t *Task, e Ending, now time.Time) {
	row := board.Row(t)
	e.Ended = cmp.Or(e.Ended, now)
	isItsGPU := func(uuid string) bool { return slices.Contains(row.UUIDs, uuid) }
	o := outcome.Of(row, outcome.Chance{Retries: t.Retries, Elsewhere: !q.Cards().TooFewWithout(&t.Candidate, isItsGPU), Packed: t.PackKind != 0}, e)
	if o.State == Done {
		q.store.learned.Succeeded(t.PackKind, &board.Live(t).Watch)
	}
	q.learnFrom(t, e, o)

	if reason.CodeOf(o.Reason) == reason.CodeHardwareError {
		row.FaultedOn = row.UUIDs
	}
	row.Started = cmp.Or(e.Began, row.Started)
	row.ExitCode = e.ExitCode
	row.Files = *cmp.Or(e.Files, &row.Files)
	if len(e.GPUs) > 0 {
		row.GPUs = e.GPUs
	}
	q.closeAttempt(t, o, e.Ended)

	if o.Again {
		q.requeue(t, o, now)
	} else {
		q.finish(t, o, e.Ended)
	}
}

// learnFrom weighs what the end of a task's attempt says of its cards.
func (q *Queue) learnFrom(t *Task, e Ending, o Outcome) {
	attempt, tells := outcome.Evidence(board.Row(t), e, o)
	if !tells {
		return
	}
	attempt.Kind = t.Kind
	attempt.Paused = q.config.Failures.Pause() != nil

	// The failures that have paused the queue were that card's, so the good ones go on.
	if newlyAside := q.setHealth(q.store.health.After(attempt)); newlyAside && attempt.Hardware == "" {
		q.config.Failures.Reset()
	}
}

// setHealth stores a new record and tells of the cards that it sets aside or takes back. It reports whether it sets any aside.
func (q *Queue) setHealth(after health.Record) (newlyAside bool) {
	before := q.store.health
	if reflect.DeepEqual(before, after) {
		return false
	}
	q.store.health = after
	q.store.unsaved[healthKey] = after
	q.Replan = true

	for _, b := range before.SetAside() {
		if !after.Has(b.UUID) {
			q.config.Listener.TakenBack(b.Index)
		}
	}
	var news []reason.Reason
	for _, b := range after.SetAside() {
		if !before.Has(b.UUID) {
			news = append(news, board.SetAsideBy(b))
		}
	}
	q.config.Listener.SetAside(news)
	return len(news) > 0
}

// closeAttempt adds an attempt to the task's history. One that never began does not count.
func (q *Queue) closeAttempt(t *Task, o Outcome, ended time.Time) {
	row := board.Row(t)
	if !t.Whereabouts().OutOfReach {
		q.closed = append(q.closed, row.Token)
	}
	q.board.CloseAttempt(t)
	q.Replan = true

	if o.State == Waiting {
		row.Attempts--
		return
	}
	q.store.batch.AddAttempt(outcome.Attempt(row, o, ended))
}

// retryUnbegun is the pause after a fault that only the supervisor met. Each such try costs a commit.
const retryUnbegun = 10 * time.Second

// requeue has a task wait for another attempt: after a failure ahead of the file's tasks of its priority, and else in its old place.
func (q *Queue) requeue(t *Task, o Outcome, now time.Time) {
	q.config.Listener.Requeued(t, o)

	row := board.Row(t)
	setAttempt(row, Waiting, ledger.LastAttempt{}, time.Time{})
	row.Alone = row.Alone || o.Alone
	failed := o.State != Waiting && o.State != GaveWay
	if failed && !o.Alone && !o.Moves {
		row.Failures++
	}
	if failed && len(row.Passed) > 0 {
		row.Passed = nil
		q.board.MoveAhead(t)
	}
	if o.State == GaveWay {
		row.GaveWay = o.Reason.String()
	}
	q.store.batch.Save(row)

	q.store.memory.GiveOptions(t, now)
	t.Alone = row.Alone
	t.Front = time.Time{}
	q.board.ListAgain(t)

	if o.State == Waiting && o.Reason != nil {
		q.HoldBack(t, o.Reason, now.Add(retryUnbegun))
	}
	if q.store.memory.ProblemOf(t) != nil {
		q.stale = true // it began under other cards or limits
	}
}

// finish ends a task by its own doing, and acts on that.
func (q *Queue) finish(t *Task, o Outcome, now time.Time) {
	took := now.Sub(board.Row(t).Started)
	if o.State == Done {
		q.history.Add(t.Kind, board.Row(t).Count, took)
	}

	q.end(t, o.State, o.Reason, now)
	q.Replan = true
	q.config.Listener.Finished(t)
	q.config.Listener.Dropped(q.passOn([]*Task{t}, now))

	paused := q.config.Failures.Count(o.State, took, q.board.Listed() > 0)
	if paused {
		q.config.Listener.PausedByFailures(q.config.Failures.Pause())
	}
}

// end gives a task its last state, and takes it out of the file and off the board. The caller passes that on.
func (q *Queue) end(t *Task, state State, why reason.Reason, now time.Time) {
	row := ensureRow(t)
	row.State = string(state)
	row.Ended = now
	row.Run = q.store.memory.Run
	row.Newest = q.newest
	setReason(row, why)

	q.store.batch.Save(row)
	q.store.count(state, +1)
	q.file.Take(t.ID)
	q.board.Remove(t)
}

// revive makes an ended task wait again, as def defines it. The caller lays the board out afresh.
func (q *Queue) revive(row *ledger.Task, def *queue.Task) *Task {
	if row.Run == q.store.memory.Run {
		q.store.count(State(row.State), -1)
	}
	setAttempt(row, Waiting, ledger.LastAttempt{}, time.Time{})
	storeDefinition(row, def)
	row.Cause = 0
	row.Failures = 0
	row.Alone = false
	row.Crowded = false
	row.FaultedOn = nil
	row.Cleared = false
	row.Passed = nil

	t := q.restore(row, def)
	q.store.batch.Save(row)
	return t
}

// The rest is news of an attempt that goes on.

// Adopt says where an attempt runs that an earlier owner of the queue started.
func (q *Queue) Adopt(t *Task, where Whereabouts) { board.Live(t).Whereabouts = where }

// Amend stores an attempt under way and, once that is committed, has its site told what is now wanted of it.
// It follows any change to the options of a running task.
func (q *Queue) Amend(t *Task) {
	q.store.batch.Save(board.Row(t))
	q.amended = append(q.amended, board.Row(t).Token)
}

// SetDebt says whether an attempt's GPUs are beyond the cap, and whom it has passed. Start.Attempt says so for its beginning.
func (q *Queue) SetDebt(t *Task, debt plan.Debt) {
	board.Row(t).LastAttempt = WithDebt(board.Row(t).LastAttempt, debt)
	q.Amend(t)
}

// SetPending says why an attempt has not begun, or with nil that it has.
func (q *Queue) SetPending(t *Task, why reason.Reason) { board.Live(t).Pending = why }

// SetPlacement is for an attempt whose site chose when and where it began.
func (q *Queue) SetPlacement(t *Task, gpus []int, began time.Time) {
	board.Row(t).GPUs = gpus
	board.Row(t).Started = cmp.Or(began, board.Row(t).Started)
	q.store.batch.Save(board.Row(t))
}

// SetSource says in which directory, and from which commit, an attempt runs.
// That is worth no commit of its own, and is stored with the next news of the attempt.
func (q *Queue) SetSource(t *Task, dir, commit string) {
	board.Row(t).Dir = dir
	board.Row(t).Commit = commit
}

// Observe takes a reading of an attempt's GPUs, and reports whether it has ever been seen to use them.
func (q *Queue) Observe(t *Task, vram int64, inUse bool) (everInUse bool) {
	row := board.Row(t)
	grown := vram > row.PeakVRAM+row.PeakVRAM/8 // a commit for each few bytes would wear the disk
	row.PeakVRAM = max(row.PeakVRAM, vram)
	if grown || !board.Live(t).Saved {
		q.store.batch.Save(row)
	}
	board.Live(t).Saved = true
	board.Live(t).SeenOnGPU = board.Live(t).SeenOnGPU || inUse
	return board.Live(t).SeenOnGPU
}

// AddGPU gives an attempt an idle GPU that it has strayed to.
func (q *Queue) AddGPU(t *Task, gpu gpustate.GPU) {
	row := board.Row(t)
	row.GPUs = append(slices.Clip(row.GPUs), gpu.Index)
	row.UUIDs = append(slices.Clip(row.UUIDs), gpu.UUID)
	row.Models = append(slices.Clip(row.Models), gpu.Name)
	row.Taken = append(slices.Clip(row.Taken), gpu.UUID)
	q.store.batch.Save(row)
}

// Condemn has the attempt under way stopped once the next commit is done. It then ends as failed.
func (q *Queue) Condemn(t *Task, why reason.Reason) {
	board.Row(t).Condemned = why.String()
	board.Row(t).CondemnedCode = string(why.Code())
	q.Amend(t)
	q.Replan = true
}

// SaveAttempts has the next commit store all that is known of the attempts under way.
func (q *Queue) SaveAttempts() {
	for _, t := range q.board.UnderWay() {
		q.store.batch.Save(board.Row(t))
	}
}

// HoldBack has a task wait for the machine, and try again no sooner than until.
func (q *Queue) HoldBack(t *Task, why reason.Reason, until time.Time) {
	if !q.hitches.Has(why) {
		q.config.Listener.HeldBack(t, why)
	}
	q.hitches.Add(q.board, t, why, until)
	q.Replan = true // another task may have its GPUs
}

// Release ends the hitch of a task that can start, and lets those that had the same one try.
func (q *Queue) Release(t *Task) {
	freed := q.hitches.Clear(q.board, t)
	q.Replan = q.Replan || freed
}

// RetryHitched lets one task of each hitch try again, if that is due. It returns when to call it next; zero for never.
func (q *Queue) RetryHitched(now time.Time) time.Time { return q.hitches.Retry(q.board, now) }
