package dispatch

import (
	"context"
	"slices"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/state"
	"gpuqueue/internal/steer"
	"gpuqueue/internal/terms"
	"gpuqueue/internal/text"
	"gpuqueue/internal/wake"
	"gpuqueue/internal/watchdog"
)

// A loop is a runner for as long as it holds its lock. It sleeps until something happens, and then takes one step.
type loop struct {
	*engine
	config *Config
	at     control.Queue
	owner  *control.Owner

	rewriter *rewriter
	reporter *reporter
	watchdog *watchdog.Watchdog
	clock    *wake.Alarm // for the times that the user has named
	alarms   alarms

	// readDue is set when the file may have changed. An event sets it, and so does
	// whatever could have missed one. The next step reads the file, and clears it.
	readDue bool

	// What the user was last told, so that a fault which lasts is logged once.
	toldFileFault  string
	toldUnwritable bool
}

// alarms are the times at which the loop steps though nothing has happened. Zero means never.
type alarms struct {
	tick    time.Time // to renew the place in line, and show progress
	survey  time.Time // the tick at or after this also reads all GPUs
	mend    time.Time // to try whether the state can be written again
	scripts time.Time // to look at the batch scripts of invalid tasks
}

func due(at, now time.Time) bool { return !at.IsZero() && !now.Before(at) }

// earliest returns the first of some times, where zero means never.
func earliest(times ...time.Time) time.Time {
	times = slices.DeleteFunc(times, time.Time.IsZero)
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func newLoop(e *engine, r *Runner) *loop {
	l := &loop{engine: e, config: &r.config, at: r.at, owner: r.owner}
	l.scheduler = &scheduler{engine: e, starter: newStarter(e, &r.config, r.at)}
	l.rewriter = &rewriter{engine: e, owner: r.owner, written: make(chan error, 1)}
	l.reporter = &reporter{engine: e, onProgress: r.config.OnProgress, published: &r.summary}
	l.watchdog = watchdog.New(e.narrator, r.config.Rules.MaxLog, r.config.Interval)
	l.clock = wake.NewAlarm()
	return l
}

// run steps until ctx ends, the queue is drained under ExitWhenEmpty, or the lock is lost.
func (l *loop) run(ctx context.Context, fileChanged <-chan struct{}, calls <-chan call) (well bool, err error) {
	attemptsChanged, claimsChanged := l.site.Changed()
	timer := time.NewTimer(0)
	defer timer.Stop()
	l.readDue = true // an append may have come before the watch began

	for {
		select {
		case <-ctx.Done():
			return true, l.leave()
		case <-fileChanged:
			l.readDue = true
		case <-attemptsChanged:
			l.queue.Replan = true
		case <-claimsChanged:
			l.queue.Replan = true
		case err := <-l.rewriter.written:
			l.finishRewrite(err)
		case c := <-calls:
			c.run(l)
			if c.onlyLooks && !l.queue.Stale() {
				continue
			}
		case <-l.watchdog.Alarm():
		case <-l.clock.C:
		case <-l.tracker.News():
		case <-timer.C:
		}

		select {
		case <-fileChanged:
			l.readDue = true // never start a line that the user has just deleted
		default:
		}
		if ctx.Err() != nil {
			continue
		}

		if err := l.step(time.Now()); err != nil {
			return false, err
		}
		if l.config.ExitWhenEmpty && l.queue.Drained() {
			over, err := l.windUp()
			if over || err != nil {
				return l.allWell(), err
			}
		}

		l.owner.EndWrite()
		if at := l.nextWake(time.Now()); at.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(at))
		}
	}
}

// step does everything that is due. Whatever woke the loop, a task's end and the next start share one commit.
func (l *loop) step(now time.Time) error {
	if err := l.owner.Check(); err != nil {
		return err
	}
	q := l.queue
	l.site.Outdate()

	if due(l.alarms.mend, now) {
		l.mend()
	}
	ticked := due(l.alarms.tick, now)
	if ticked {
		l.tick(now)
	}

	if err := l.readFile(now); err != nil {
		return err
	}
	l.site.Collect(now)
	l.tracker.Collect(now)
	if err := l.rereadMended(now); err != nil {
		return err
	}
	q.PassWaits()

	if q.Unwritable == nil {
		steer.KeepHours(q, now)
		q.Unwritable = l.scheduler.startAndCommit(now)
		q.PassWaits()
	}
	if isLockLost(q.Unwritable) {
		return q.Unwritable
	}
	l.heedUnwritable(now)

	l.watchdog.Check(q, now)
	l.tracker.Tend(now)
	l.narrator.WarnOfTasks(q, l.site.RunsHere())
	l.rewriter.draftIfDue(now)
	l.reporter.report(l.scheduler, now, ticked)
	return nil
}

// readFile brings the board up to date with the file and the cards. What could not be committed is not read.
func (l *loop) readFile(now time.Time) error {
	q := l.queue
	if q.Unwritable != nil {
		return nil //nolint:nilerr // the loop waits that out
	}
	if !l.readDue && !due(q.File().NextRead(), now) {
		return q.Refresh(now)
	}

	l.readDue = false
	wasSaving, _ := q.File().Unsettled()
	if err := q.Read(now); err != nil {
		return err
	}
	if wasSaving {
		q.Replan = true
	}
	l.heedFileFault()
	return q.Refresh(now)
}

// heedFileFault tells the user of a new fault that holds the whole file.
func (l *loop) heedFileFault() {
	fault := ""
	if err := l.queue.File().Hold(); err != nil {
		fault = err.Error()
	}
	if fault == l.toldFileFault {
		return
	}
	l.toldFileFault = fault
	l.queue.Replan = true
	if fault != "" {
		l.narrator.Errorf("%s; nothing starts until then", fault)
		l.narrator.Emit("paused", nil, fault)
	}
}

// rereadMended reads the file anew once the batch script of an invalid task has been made or changed.
// No event tells of that, so it looks every two seconds, and at a few when a task ends: that task may have written one.
func (l *loop) rereadMended(now time.Time) error {
	q := l.queue
	var tasks []*state.Task
	switch {
	case len(q.Mendable(1)) == 0:
		l.alarms.scripts = time.Time{}
	case !now.Before(l.alarms.scripts):
		tasks = q.Mendable(state.All)
		l.alarms.scripts = now.Add(2 * time.Second)
	case q.HasClosed():
		tasks = q.Mendable(16)
	}

	saving, _ := q.File().Unsettled()
	calm := !saving && q.File().Hold() == nil && q.Unwritable == nil
	if !calm || !slices.ContainsFunc(tasks, func(t *state.Task) bool { return t.Def.Mended() }) {
		return nil
	}

	// The file is restored from the ledger, as at a restart, so all must be in there first.
	if err := l.flush(); err != nil {
		return nil //nolint:nilerr // the step's own commit or rewrite reports it
	}
	if err := q.Reopen(); err != nil {
		return err
	}
	l.readDue = true
	return l.readFile(now)
}

// mend tries whether the state can be written again.
func (l *loop) mend() {
	q := l.queue
	l.alarms.mend = time.Time{}
	q.Replan = true
	q.Unwritable = logs.CheckRoom(l.at.State)
	if q.Unwritable == nil {
		q.Unwritable = q.Commit()
	}
}

// heedUnwritable has a loop that cannot write try again every second, and tells the user when the outcome changes.
func (l *loop) heedUnwritable(now time.Time) {
	unwritable := l.queue.Unwritable != nil
	fault := ""
	if unwritable {
		fault = reason.Text(l.queue.Obstacle())
		l.scheduler.standInLine(nil) // colleagues would leave it a GPU that it cannot use
		l.alarms.mend = earliest(l.alarms.mend, now.Add(time.Second))
	}
	if unwritable != l.toldUnwritable {
		l.narrator.Obstacle(fault, "state can be written again")
	}
	l.toldUnwritable = unwritable
}

// tick renews the place in line or, every interval, reads all GPUs and plans anew.
func (l *loop) tick(now time.Time) {
	l.alarms.tick = time.Time{}
	if now.Before(l.alarms.survey) {
		l.scheduler.standInLine(l.scheduler.place)
		return
	}
	l.alarms.survey = now.Add(l.config.Interval - time.Millisecond)
	l.queue.Replan = true
	l.site.ReadGPUs(true)
	l.site.Observe(now)
	gpus, _ := l.site.LastReading()
	l.watchdog.Observe(l.queue, gpus, now)
}

// tickPeriod says how often the loop must look up by itself; zero for never.
func (l *loop) tickPeriod() time.Duration {
	q := l.queue
	active := len(q.UnderWay()) > 0 || l.reporter.busy && q.Obstacle() == nil
	gpus, _ := l.site.LastReading()
	switch {
	case active && (l.scheduler.place != nil || l.config.OnProgress != nil):
		return min(l.config.Interval, time.Second) // a place in line lapses after five seconds
	case active:
		return min(l.config.Interval, terms.RenewEvery)
	case q.HasUnfit() && len(gpus) > 0:
		return max(l.config.Interval, 10*time.Second) // only a new card could help
	}
	return 0
}

// nextWake says when the loop must step if no event comes; zero for never.
func (l *loop) nextWake(now time.Time) time.Time {
	if period := l.tickPeriod(); period == 0 {
		l.alarms.tick = time.Time{}
	} else {
		l.alarms.tick = earliest(l.alarms.tick, now.Add(period))
	}
	next := earliest(l.alarms.tick, l.alarms.mend, l.alarms.scripts, l.rewriter.nextDraft())
	if l.narrator.HasWarnings() {
		next = earliest(next, now.Add(time.Millisecond))
	}

	q := l.queue
	switch {
	case q.Unwritable != nil:
		return next
	case q.Replan || q.Stale() || l.readDue:
		return now
	}
	l.clock.Set(q.Restraints().Next())
	return earliest(next, q.File().NextRead(), l.scheduler.retryAt, q.Restraints().Next())
}

// finishRewrite follows the writing of a draft.
func (l *loop) finishRewrite(writeErr error) {
	l.readDue = true // an append may have reached the old file meanwhile
	l.site.Outdate()
	l.rewriter.finish(writeErr)
}

// flush brings the file and the ledger up to date, and waits for it.
func (l *loop) flush() error {
	if l.rewriter.draft != nil {
		l.finishRewrite(<-l.rewriter.written)
	}
	return l.queue.RewriteNow()
}

// windUp brings the file up to date, and reports whether the queue is still drained after that.
func (l *loop) windUp() (bool, error) {
	l.tracker.Finish(settleToLeave)
	if err := l.flush(); err != nil {
		return false, err
	}
	// A line may have reached the old file just before it was replaced.
	if err := l.queue.Read(time.Now()); err != nil || !l.queue.Drained() {
		return false, err
	}
	if stuck := l.queue.Listed(); stuck > 0 {
		l.narrator.Warnf("%s cannot start, and will stay queued; `gpuqueue status` says why", text.Count(stuck, "task"))
	}
	return true, l.queue.Commit()
}

func (l *loop) allWell() bool {
	n := l.queue.Counts()
	return n[state.Failed]+n[state.Lost]+n[state.Skipped]+n[state.Invalid] == 0 && l.queue.File().Hold() == nil && !l.queue.Cards().Stranded()
}

// leave ends a run that was interrupted.
func (l *loop) leave() error {
	if err := l.owner.Check(); err != nil {
		return err // the runner takes the lock again, and then comes back here
	}
	l.tracker.Finish(settleToLeave)
	l.queue.SaveAttempts()
	if err := l.flush(); err != nil {
		l.narrator.Warnf("the file is not up to date, which the next runner mends: %s", err)
	}

	running := len(l.queue.UnderWay())
	if running == 0 {
		l.narrator.Infof("the runner has stopped; no task is running")
		return nil
	}
	l.narrator.Infof("the runner has stopped, and leaves %s running; start it again to go on, or stop them with: gpuqueue cancel --file %s --state running",
		text.Count(running, "task"), shell.Word(l.config.File))
	return nil
}

// close closes the site and the queue, whichever of them are open.
func (l *loop) close() error {
	l.watchdog.Close()
	l.clock.Close()
	if l.rewriter.draft != nil {
		<-l.rewriter.written // nothing may be written once the lock is gone
	}
	if l.site != nil {
		l.scheduler.standInLine(nil)
	}
	return l.engine.close()
}
