package dispatch

import (
	"context"
	"sync/atomic"

	"gpuqueue/internal/control"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/state"
)

// A Runner drains one task file.
type Runner struct {
	config   Config
	at       control.Queue
	site     siteChoice
	narrator *narrator.Narrator
	failures state.Failures
	server   *control.Server
	unenrol  func()

	// These two last as long as the lock does, and are made anew if it is lost.
	owner *control.Owner
	loop  *loop

	// Other goroutines use only these.
	calls   chan call
	done    chan struct{}
	summary atomic.Pointer[summary]
}

// Run drains the file until ctx ends, which leaves tasks running, or under
// ExitWhenEmpty until nothing runs and nothing more can. It reports whether all
// was well: false if it ran to the end and some task did not succeed or is invalid.
func (r *Runner) Run(ctx context.Context) (well bool, err error) {
	fileChanged := r.at.Watch(r.done)
	for {
		well, err = r.loop.run(ctx, fileChanged, r.calls)
		if !isLockLost(err) {
			return well, err
		}
		if err := r.regainLock(ctx); err != nil {
			return false, err
		}
	}
}

// Close lets go of the queue. Its tasks keep running. Run must have returned.
func (r *Runner) Close() error {
	select {
	case <-r.done:
		return nil
	default:
		close(r.done)
	}

	if r.owner != nil { // else the link may be another runner's by now
		r.unenrol()
	}
	if r.server != nil {
		r.server.Close()
	}
	err := r.letGo()
	r.site.close()
	return err
}
