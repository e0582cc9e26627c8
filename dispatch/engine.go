package dispatch

import (
	"errors"

	"gpuqueue/internal/narrator"
	"gpuqueue/internal/site"
	"gpuqueue/internal/state"
	"gpuqueue/internal/tracker"
)

// An engine is an open queue with its site: what a runner and a guest have in common.
type engine struct {
	queue     *state.Queue
	site      site.Site // nil for a guest while no attempt is under way, and for a command that only looks
	narrator  *narrator.Narrator
	tracker   *tracker.Tracker // nil for a command that only looks
	scheduler *scheduler       // nil for a guest
}

// adopt takes over the attempts that an earlier owner left under way.
func (e *engine) adopt() {
	for _, t := range e.queue.UnderWay() {
		where := e.site.Adopt(t)
		e.queue.Adopt(t, where)
		if !where.OutOfReach {
			site.Tell(e.site, t) // a request may not have got through
		}
	}
}

// forgetClosed lets the site drop the results that a commit has put in the ledger.
func (e *engine) forgetClosed() {
	for _, token := range e.queue.TakeClosed() {
		e.site.Forget(token)
	}
}

// close closes whatever is open.
func (e *engine) close() (err error) {
	if e.site != nil {
		err = e.site.Close()
	}
	if e.queue != nil {
		err = errors.Join(err, e.queue.Close())
	}
	return err
}
