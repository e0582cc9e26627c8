package dispatch

import (
	"slices"
	"time"

	"gpuqueue/internal/text"
)

// step does everything that is due. Whatever woke the runner, a task's end and
// the next start share one commit.
func (r *Runner) step(now time.Time) error {
	if err := r.checkLock(); err != nil {
		return err
	}
	r.surveyed = false
	due := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	if due(r.retryAt) {
		r.retryAt, r.replan = time.Time{}, true
		if r.unwritable != nil {
			r.unwritable = r.mend()
		}
	}
	ticked := due(r.tickAt)
	if ticked {
		r.tick(now)
	}
	if r.unwritable == nil {
		if err := r.takeIn(now, r.readDue || due(r.file.NextRead())); err != nil {
			return err
		}
	}
	r.collect(now)
	if err := r.heedScripts(now); err != nil {
		return err
	}
	r.advance()
	if r.unwritable == nil && r.replan && !r.stale {
		r.schedule(now)
		r.advance()
	} else if r.unwritable == nil {
		r.start(nil, now)
	}
	if isLockLost(r.unwritable) {
		return r.unwritable
	}
	r.heedUnwritable(now)
	r.warn()
	if due(r.nextRewrite()) {
		draft := r.file.Draft(now)
		r.draft = draft
		go func() { r.drafted <- draft.Write() }()
	}
	r.report(now, ticked)
	return nil
}

// mend tries whether state can be written again.
func (r *Runner) mend() error {
	if err := r.checkRoom(); err != nil {
		return err
	}
	return r.commit()
}

// heedUnwritable has a runner that cannot write try again every second, and
// tells the user only when the outcome changes.
func (r *Runner) heedUnwritable(now time.Time) {
	stuck := r.unwritable != nil
	if stuck {
		r.standInLine(nil) // colleagues would leave it a GPU that it cannot use
		if r.retryAt.IsZero() {
			r.retryAt = now.Add(time.Second)
		}
	}
	if stuck && !r.toldStuck {
		r.log.Error().Msg(text.Line(r.paused()))
		r.emit("paused", nil, r.paused())
	} else if !stuck && r.toldStuck {
		r.log.Info().Msg("state can be written again")
	}
	r.toldStuck = stuck
}

// takeIn brings the board up to date with the file and the cards.
func (r *Runner) takeIn(now time.Time, read bool) error {
	if read {
		r.readDue = false
		wasSaving, _ := r.file.Unsettled()
		if err := r.read(now); err != nil {
			return err
		}
		hold := ""
		if err := r.file.Hold(); err != nil {
			hold = err.Error()
		}
		if hold != "" && hold != r.lastHold {
			r.log.Error().Msgf("%s; nothing starts until then", text.Line(hold))
			r.emit("paused", nil, hold)
		}
		r.replan, r.lastHold = r.replan || wasSaving || hold != r.lastHold, hold
	}
	if r.stale {
		return r.rebuild(now)
	}
	return nil
}

// tick renews the place in line and, every interval, reads all GPUs.
func (r *Runner) tick(now time.Time) {
	if r.tickAt = (time.Time{}); now.Before(r.surveyAt) {
		r.standInLine(r.place)
		return
	}
	r.surveyAt, r.replan = now.Add(r.config.Interval-time.Millisecond), true
	r.look(true)
	for _, t := range r.board.running {
		if t.running.elsewhere == "" && r.machine != nil {
			r.observe(t, now)
		}
	}
}

// nextRewrite says when to draft the file's next revision; zero for not yet.
func (r *Runner) nextRewrite() time.Time {
	at := r.file.NextRewrite()
	switch {
	case at.IsZero() || r.draft != nil || r.unwritable != nil:
		return time.Time{}
	case at.Before(r.rewriteAt):
		return r.rewriteAt
	}
	return at
}

// finishDraft puts a written draft in the file's place. If that fails tasks
// still start: the ledger knows what has run, whatever the file shows.
func (r *Runner) finishDraft(err error) {
	draft := r.draft
	r.draft = nil
	r.readDue = true // an append may have reached the old file meanwhile
	r.surveyed = false

	if err == nil {
		err = r.checkLock()
	}
	if err == nil {
		err = r.replace(draft)
	}
	if err == nil {
		r.rewriteAt = time.Time{}
		return
	}
	if r.rewriteAt.IsZero() && !isLockLost(err) {
		r.log.Warn().Msgf("started lines stay in the file until it can be rewritten: %s", text.Line(err.Error()))
	}
	r.rewriteAt = time.Now().Add(time.Second)
}

// tickPeriod says how often the runner must look up by itself; zero for never.
func (r *Runner) tickPeriod() time.Duration {
	active := len(r.board.running) > 0 || r.busy && r.paused() == ""
	switch {
	case active && (r.place != nil || r.config.OnProgress != nil):
		return min(r.config.Interval, time.Second) // a place in line lapses after five seconds
	case active:
		return r.config.Interval
	case r.board.unfit > 0 && r.machine != nil:
		return max(r.config.Interval, 10*time.Second) // only a new card could help
	}
	return 0
}

// nextWake says when the runner must step if no event comes; zero for never.
func (r *Runner) nextWake() time.Time {
	now := time.Now()
	if period := r.tickPeriod(); period == 0 {
		r.tickAt = time.Time{}
	} else if at := now.Add(period); r.tickAt.IsZero() || at.Before(r.tickAt) {
		r.tickAt = at
	}
	times := []time.Time{r.tickAt, r.retryAt, r.scriptsAt, r.nextRewrite()}
	if r.unwritable == nil {
		if times = append(times, r.file.NextRead()); r.replan || r.stale || r.readDue {
			times = append(times, now)
		}
	}
	if len(r.unwarned) > 0 {
		times = append(times, now.Add(time.Millisecond))
	}
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}
