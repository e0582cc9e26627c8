package dispatch

import (
	"context"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A Runner drains one task file.
type Runner struct {
	engine
	config  Config
	environ []string
	tag     string
	server  *control.Server
	calls   chan func()
	done    chan struct{}
	unenrol func()

	machine   *gpustate.Machine // nil for a cluster
	survey    gpustate.Survey
	surveyed  bool // in this step
	lookedAt  time.Time
	claiming  claiming
	decision  plan.Decision
	since     time.Time        // when it began to wait, or last got a GPU
	place     *gpustate.Waiter // nil while it is not in line
	conflicts int              // claims lost in a row

	readDue   bool
	draft     *queue.Draft
	drafted   chan error
	tickAt    time.Time
	surveyAt  time.Time
	retryAt   time.Time
	rewriteAt time.Time // zero unless the last rewrite failed
	scriptsAt time.Time // when to look at the batch scripts of invalid tasks
	toldStuck bool      // the user knows that state cannot be written
	busy      bool      // something has run or waited since the queue was last empty
	said      map[string]bool
	lastHold  string
	left      estimate
}

// Run drains the file until ctx ends, which leaves tasks running, or under
// ExitWhenEmpty until nothing runs and nothing more can. It reports whether all
// was well: false if it ran to the end and some task did not succeed or is invalid.
func (r *Runner) Run(ctx context.Context) (well bool, err error) {
	changed := r.at.Watch(r.done)
	for {
		well, err = r.loop(ctx, changed)
		if !isLockLost(err) {
			return well, err
		}
		if err := r.regainLock(ctx); err != nil {
			return false, err
		}
	}
}

// loop is Run for as long as the runner holds its lock.
func (r *Runner) loop(ctx context.Context, changed <-chan struct{}) (well bool, err error) {
	var machineChanged <-chan struct{}
	if r.machine != nil {
		machineChanged = r.machine.Changed()
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	r.readDue = true // an append may have come before the watch began
	for {
		select {
		case <-ctx.Done():
			return true, r.leave()
		case <-changed:
			r.readDue = true
		case <-r.backend.Changed():
			r.replan = true
		case <-machineChanged:
			r.replan = true
		case err := <-r.drafted:
			r.finishDraft(err)
		case call := <-r.calls:
			call()
		case <-timer.C:
		}
		select {
		case <-changed:
			r.readDue = true // never start a line that the user has just deleted
		default:
		}
		if ctx.Err() != nil {
			continue
		}
		if err := r.step(time.Now()); err != nil {
			return false, err
		}
		if r.config.ExitWhenEmpty && r.drained() {
			if over, err := r.windUp(); over || err != nil {
				return r.allWell(), err
			}
		}
		r.owner.EndWrite()
		if at := r.nextWake(); at.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(at))
		}
	}
}

// drained reports whether nothing runs here and nothing more can start.
func (r *Runner) drained() bool {
	for _, t := range r.board.running {
		if t.running.elsewhere == "" {
			return false
		}
	}
	if saving, incomplete := r.file.Unsettled(); saving || incomplete || r.unwritable != nil || r.replan || r.stale {
		return false
	}
	return !r.board.ready() && len(r.hitches.tasks) == 0 || r.autoPause != "" || r.file.Hold() != nil
}

// windUp brings the file up to date, and reports whether the queue is still drained after that.
func (r *Runner) windUp() (bool, error) {
	if err := r.flush(); err != nil {
		return false, err
	}
	// A line may have reached the old file just before it was replaced.
	if err := r.read(time.Now()); err != nil || !r.drained() {
		return false, err
	}
	if stuck := len(r.board.waiting) + len(r.board.light); stuck > 0 {
		r.log.Warn().Msgf("%s cannot start, and will stay queued; `gpuqueue status` says why", text.Count(stuck, "task"))
	}
	return true, r.commit()
}

func (r *Runner) flush() error {
	if r.draft != nil {
		r.finishDraft(<-r.drafted)
	}
	return r.rewriteNow()
}

func (r *Runner) allWell() bool {
	return r.counts[Failed]+r.counts[Lost]+r.counts[Skipped]+r.board.invalid == 0 && r.file.Hold() == nil
}

// leave ends a run that was interrupted.
func (r *Runner) leave() error {
	if err := r.checkLock(); err != nil {
		return err // what has to be left in order is put right by taking the lock again
	}
	for _, t := range r.board.running {
		r.batch.Save(t.row)
	}
	if err := r.flush(); err != nil {
		r.log.Warn().Msgf("the file is not up to date, which the next runner mends: %s", text.Line(err.Error()))
	}
	if n := len(r.board.running); n > 0 {
		r.log.Info().Msgf("the runner has stopped, and leaves %s running; start it again to go on, or stop them with: gpuqueue cancel --file %s --state running",
			text.Count(n, "task"), text.Line(r.shown))
	} else {
		r.log.Info().Msg("the runner has stopped; no task is running")
	}
	return nil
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
	if r.machine != nil {
		r.machine.Close()
	}
	return err
}
