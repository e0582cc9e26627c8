package state

import (
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// A Listener is told what happens to a queue, as it happens. It must not change the queue.
type Listener interface {
	// Noted passes on a note about the file.
	Noted(queue.Note)
	// Queued is for a valid task that is new, or whose problem has gone.
	Queued(t *Task, wasInvalid bool)
	// Refused is for a task that is invalid, once for each problem.
	Refused(t *Task)
	// HeldBack is for the first task that a fault of the machine keeps from beginning.
	HeldBack(t *Task, why reason.Reason)
	// GivingWay is for an attempt that must stop and wait again.
	GivingWay(t *Task)
	// Requeued is for an attempt that another will follow. Its State is Waiting if it never began.
	Requeued(t *Task, attempt Outcome)
	// Finished is for a task that has ended by its own doing: it ran, or failed to start.
	Finished(t *Task)
	// Dropped is for tasks that were ended for one reason: cancelled, deleted, skipped or given up.
	Dropped(tasks []*Task)
	// SetAside and TakenBack are for bad cards.
	SetAside(cards []reason.Reason)
	TakenBack(gpu int)
	// PausedByFailures and ResumedByEdit are for --pause-after.
	PausedByFailures(why reason.Reason)
	ResumedByEdit()
	// Lifted is for "the pause" or "the limit", when its time is up.
	Lifted(what string)
}
