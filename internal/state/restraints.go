package state

import (
	"slices"
	"strconv"
	"time"

	"gpuqueue/internal/limiting"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/when"
)

// Restraints are what the user has put in tasks' way for a while: `hold`, `begin`, --hours, a limit and a pause.
//
// A task that one of them keeps back is Held, like one that waits for another. So the planner
// never sees it: it reserves nothing, takes no place in line, and has no GPU read for it.
type Restraints struct {
	queue *Queue

	// How things stood at the last look at the clock.
	now    time.Time
	opens  time.Time                  // when the hours next begin; zero within them
	blocks func(*plan.Candidate) bool // whether the limit keeps a task from ever fitting; nil without one
	next   time.Time                  // when any of that changes by itself; zero for never
}

// Next says when KeepTime has something to do, by the wall clock; zero for never.
func (r *Restraints) Next() time.Time { return r.next }

// KeepTime lets go, and keeps back, whatever the time calls for. The clock may have been set back.
func (r *Restraints) KeepTime(now time.Time) {
	now = now.Round(0)
	due := !r.next.IsZero() && !now.Before(r.next)
	if due || now.Before(r.now.Add(-time.Second)) {
		r.apply(now)
	} else if now.After(r.now) {
		r.now = now
	}
}

// apply looks at the clock, and judges each waiting task anew.
func (r *Restraints) apply(now time.Time) {
	r.look(now)
	r.queue.board.UpdateAllHeld()
	r.queue.Replan = true
}

// look ends a pause or a limit whose time is up, and notes how things stand. Each waiting task must then be judged.
func (r *Restraints) look(now time.Time) {
	r.now = now.Round(0)
	r.next = time.Time{}
	m := &r.queue.store.memory

	if r.passed(m.PausedUntil) {
		m.Paused = false
		m.PausedUntil = time.Time{}
		r.ended("the pause")
	}
	if r.passed(m.Limit.Until) {
		m.Limit = limiting.Limit{}
		r.ended("the limit")
	}
	r.wakeAt(m.PausedUntil)
	r.wakeAt(m.Limit.Until)

	r.blocks = nil
	if !m.Limit.None() {
		r.blocks = m.Limit.Blocks(m.Cards, m.Limits)
	}

	open, until := r.queue.config.Hours.At(r.now)
	r.wakeAt(until)
	r.opens = time.Time{}
	if !open {
		r.opens = until
	}
}

func (r *Restraints) passed(at time.Time) bool { return !at.IsZero() && !r.now.Before(at) }

func (r *Restraints) ended(what string) {
	r.queue.store.remember()
	r.queue.config.Listener.Lifted(what)
}

func (r *Restraints) wakeAt(at time.Time) {
	if at.After(r.now) && (r.next.IsZero() || at.Before(r.next)) {
		r.next = at
	}
}

// judge reports whether a task is kept back, and has KeepTime come back at its `begin`.
func (r *Restraints) judge(t *Task) bool {
	r.wakeAt(t.Begins())
	kept := t.Hold || r.delays(t)
	if kept {
		t.Front = time.Time{} // its patience starts when it is let go
	}
	return kept
}

// delays reports whether a task must wait for a time, or for the limit.
func (r *Restraints) delays(t *Task) bool {
	return r.Closed() || t.Begins().After(r.now) || r.blocks != nil && r.blocks(&t.Candidate)
}

// Closed reports whether it is outside --hours.
func (r *Restraints) Closed() bool { return !r.opens.IsZero() }

// KeepSomeBack reports whether some valid task cannot start for them.
func (r *Restraints) KeepSomeBack() bool {
	return r.anyListed(func(t *Task) bool { return t.Hold || r.delays(t) })
}

// DelaySome reports whether some task that is not on hold waits for nothing but them, and GPUs.
func (r *Restraints) DelaySome() bool {
	b := r.queue.board
	return r.anyListed(func(t *Task) bool { return !t.Hold && r.delays(t) && !b.WaitsForOthers(t) })
}

func (r *Restraints) anyListed(fits func(*Task) bool) bool {
	b := r.queue.board
	held := func(c *plan.Candidate) bool { return c.Held && fits(b.Task(c.ID)) }
	return b.AnyListed(held)
}

// Limit returns what `gpuqueue limit` has set.
func (r *Restraints) Limit() limiting.Limit { return r.queue.store.memory.Limit }

// Limits returns the runner's, as the limit has tightened them.
func (r *Restraints) Limits() plan.Limits { return r.Limit().Tighten(r.queue.Settings().Limits) }

// SetLimit replaces the limit. The zero value ends it.
func (r *Restraints) SetLimit(limit limiting.Limit, now time.Time) {
	r.queue.store.memory.Limit = limit
	r.queue.store.remember()
	r.apply(now)
}

// PauseUntil stops tasks from starting for a while.
func (r *Restraints) PauseUntil(until, now time.Time) {
	r.queue.Pause(true)
	r.queue.store.memory.PausedUntil = until
	r.apply(now)
}

// OnAll returns those that hold now for the whole queue, but for a pause, which is an Obstacle.
func (r *Restraints) OnAll() []reason.Reason {
	return slices.DeleteFunc([]reason.Reason{r.OfHours(), r.OfLimit()}, func(why reason.Reason) bool { return why == nil })
}

// OfHours is the reason of all tasks outside --hours, and nil within them.
func (r *Restraints) OfHours() reason.Reason {
	if !r.Closed() {
		return nil
	}
	return reason.OutsideHours{Hours: r.queue.config.Hours.String(), Until: inWords(r.opens)}
}

// OfLimit is the reason of a task that waits for the limit, and nil without one.
func (r *Restraints) OfLimit() reason.Reason {
	limit := r.Limit()
	if limit.None() {
		return nil
	}
	return limit.Reason(inWords(limit.Until))
}

// ofTask says what a task's own options keep it waiting for, or is nil.
func (r *Restraints) ofTask(t *Task) reason.Reason {
	switch {
	case t.Hold:
		return reason.OnHold{Release: r.queue.config.Command("set", strconv.FormatInt(t.ID, 10), "hold=no")}
	case t.Begins().After(r.now):
		return reason.BeforeBegin{Until: inWords(t.Begins())}
	}
	return nil
}

// limits reports whether the limit is what a task waits for, given the planner's reason if it has one.
func (r *Restraints) limits(t *Task, planned reason.Reason) bool {
	if r.blocks == nil {
		return false
	}
	atItsCap := reason.CodeOf(planned) == reason.CodeAtCap && r.Limit().Lowers(r.queue.Settings().Limits)
	return atItsCap || r.blocks(&t.Candidate)
}

// inWords writes a coming time, and "" for none.
func inWords(at time.Time) string { return when.Words(at, time.Now()) }
