package dispatch

import (
	"time"

	"gpuqueue/internal/command"
)

// How long an owner waits for package tracker, which works off the loop.
const (
	settleToLook   = time.Second
	settleToChange = 15 * time.Second
	settleToLeave  = 5 * time.Second
	settleAsGuest  = 30 * time.Second
)

// settled returns a channel that is closed when the code of the tasks in a reply is known, or nil if it need not be waited for.
// So `set` returns once the snapshot is taken, and a task that has just ended is shown with its code.
func settled(e *engine, q request, a reply) <-chan struct{} {
	if q.View.AsIs {
		return nil
	}
	var ids []int64
	if a.sketch != nil {
		ids = a.sketch.WithoutCode()
	}
	for _, t := range a.Result.Tasks {
		if t.Code == "" && t.ID != nil {
			ids = append(ids, *t.ID)
		}
	}
	return e.tracker.Settled(ids, !q.changes() && command.Verb(q.Verb) != command.Adding)
}
