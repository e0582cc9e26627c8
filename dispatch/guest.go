package dispatch

import (
	"errors"
	"os"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/tracker"
	"gpuqueue/queue"
)

// open makes an engine for one request, with no site yet. config says who owns the queue, and how it is read.
func (c Client) open(at control.Queue, config state.Config) (*engine, error) {
	e := &engine{narrator: narrator.Silent(c.File)}
	config.At = at.Location
	config.Shown = c.File
	config.Command = at.Command
	config.Listener = e.narrator
	config.File.Dir, _ = os.Getwd() // without one, relative paths are reported as missing

	var err error
	e.queue, err = state.Open(config)
	return e, err
}

// visit answers a request as a guest, in the place of a runner that is not up.
func (c Client) visit(at control.Queue, owner *control.Owner, q request) (a reply, err error) {
	e, err := c.open(at, state.Config{Owner: owner, File: queue.Config{Guest: true}})
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	e.tracker = tracker.ForGuest(e.queue, e.narrator, at.Location)
	unattended, err := c.standIn(at, e)
	if err != nil {
		return a, err
	}
	a, err = e.answer(q, state.Look{Unattended: unattended})
	if err != nil {
		return a, err
	}

	if q.changes() {
		e.tracker.Finish(settleAsGuest)
		_ = e.queue.Commit() // else the next owner takes the snapshots
	}

	file := e.queue.File()
	switch {
	case q.Verb == "tidy":
		err = e.queue.RewriteNow()
		a.Rewritten = err == nil && file.Writable()
	case q.Verb == "cancel" && len(a.Result.Tasks) > 0:
		if err := e.queue.RewriteNow(); err != nil {
			a.Result.notef("cancelled lines stay in the file for now, and will not run: %v", err)
		}
	case file.Stamped() && e.queue.Unwritable == nil:
		// Lines that this visit has read need a revision, or an editor's save could not delete them.
		_ = e.queue.RewriteNow() // the next visit or runner tries again
	}
	return a, err
}

// standIn does what a runner would have done meanwhile, short of starting tasks. It returns the reason of those that wait.
func (c Client) standIn(at control.Queue, e *engine) (unattended reason.NoRunner, err error) {
	q := e.queue
	unattended.Command = at.Command()
	if err := q.File().Attach(); err != nil {
		return unattended, err
	}
	if err := q.ReadUntilStill(); err != nil {
		return unattended, err
	}

	if len(q.UnderWay()) > 0 {
		if err := c.openSite(at, e); err != nil {
			return unattended, err
		}
		e.adopt()
		if err := e.site.Sync(); err != nil {
			unattended.SiteFault = err.Error()
		}
		e.site.Collect(time.Now())
	}
	if err := q.Refresh(time.Now()); err != nil {
		return unattended, err
	}

	e.tracker.Finish(settleAsGuest)
	if err := q.Refresh(time.Now()); err != nil {
		return unattended, err
	}

	// On a full disk the answer is still worth having.
	q.Unwritable = q.Commit()
	if q.Unwritable == nil {
		e.forgetClosed()
	}
	return unattended, nil
}

func (c Client) openSite(at control.Queue, e *engine) error {
	choice, err := c.lastSite(at, e.queue)
	if err != nil {
		return err
	}
	opened, err := choice.open(e.queue, e.narrator, e.tracker)
	if err != nil {
		return err
	}
	e.site = opened
	return nil
}
