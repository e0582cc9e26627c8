package dispatch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
)

// This file is what a runner does to get its lock, and when it has lost it.

// takeLock makes the runner the queue's owner.
func (r *Runner) takeLock() (err error) {
	r.server, err = r.at.Listen(handler{r})
	if err != nil {
		return err
	}
	if !r.config.TakeOver {
		r.owner, err = r.at.BecomeRunner(r.server.Card)
		return err
	}

	ping := request{Verb: "status", View: View{Waiting: -1, Ended: -1}}
	r.owner, err = r.at.TakeOver(r.server.Card, ping.call(new(reply), patienceToChange))
	if err != nil {
		return err
	}
	return ledger.Detach(state.LedgerPath(r.at.Location))
}

func isLockLost(err error) bool {
	return errors.Is(err, control.ErrLost) || errors.Is(err, control.ErrRemoved)
}

// regainLock starts over, as a new runner would, once the lock is lost: all that is
// in memory may be out of date. What was not committed is found again on disk.
func (r *Runner) regainLock(ctx context.Context) error {
	running := len(r.loop.queue.UnderWay())
	removed := errors.Is(r.owner.Check(), control.ErrRemoved)
	_ = r.letGo() // closing files under a lost lock fails, and loses nothing
	if removed {
		return fmt.Errorf("%s was removed while the runner was up, which leaves %s running unrecorded; delete from %s any line that has run, then start the runner again",
			r.at.State, text.Count(running, "task"), r.config.File)
	}

	r.narrator.Warnf("the lock on the queue was lost, as after a network outage; nothing starts until it is held again")
	if err := r.awaitLock(ctx); err != nil {
		return fmt.Errorf("this runner lost its lock, and ends; its tasks go on: %w", err)
	}
	r.narrator.Infof("the lock is held again, and the state is read anew")
	return r.openQueue(false)
}

// awaitLock tries until the runner owns the queue again, or another runner does.
func (r *Runner) awaitLock(ctx context.Context) (err error) {
	for {
		r.owner, err = r.at.BecomeRunner(r.server.Card)
		if err == nil || errors.As(err, new(*control.Occupied)) {
			return err
		}
		r.narrator.WarnOnce(err.Error())

		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Second):
		}
	}
}

// letGo closes the state, and only then gives up the lock. Tasks keep running.
func (r *Runner) letGo() (err error) {
	if r.loop != nil {
		err = r.loop.close()
		r.loop = nil
	}
	if r.owner != nil {
		r.owner.Close()
		r.owner = nil
	}
	return err
}
