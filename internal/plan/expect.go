package plan

import (
	"math"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
)

// An expectation says how long from now something should take.
type expectation struct {
	in    time.Duration
	basis basis
}

// A basis is what an expectation rests on.
type basis uint8

const (
	unknown basis = iota
	guessed       // from finished tasks, or from how long it has run
	certain       // a time limit enforces it
)

const forever = time.Duration(math.MaxInt64)

// later is the expectation that both will have ended.
func (e expectation) later(other expectation) expectation {
	return expectation{max(e.in, other.in), min(e.basis, other.basis)}
}

// An endReader reads from an expectation how long something will go on.
type endReader func(expectation) time.Duration

// expectedEnd believes guesses.
func expectedEnd(e expectation) time.Duration { return e.in }

// limitedEnd believes time limits only: whatever has none may end now.
func limitedEnd(e expectation) time.Duration {
	if e.basis == certain {
		return e.in
	}
	return 0
}

// expect says how long a task should take once started.
func expect(c *Candidate, h *durations.History) expectation {
	if c.Time > 0 {
		return expectation{c.Time, certain}
	}
	if typical := h.Typical(c.Kind, c.Need); typical > 0 {
		return expectation{typical, guessed}
	}
	return expectation{}
}

// expectEnd says how much longer a running task should take.
//
// A task that is late is expected to need as much longer as it is late. Expecting a whole further
// run would be too much: half of a sweep's runs outlast their median, so there would always seem
// to be room for one more, and the sweep would pass a reservation for ever.
func expectEnd(o Occupant, in *Input) expectation {
	e := expect(o.Candidate, in.History)
	ran := max(in.Now.Sub(o.Started), 0)
	if e.basis == certain || e.in > ran {
		return expectation{max(e.in-ran, 0), e.basis}
	}
	return expectation{ran - e.in, guessed}
}

// Takes says how long a task should take once started, or 0 if nothing is known.
func Takes(c *Candidate, h *durations.History) time.Duration { return expect(c, h).in }

// Remaining says how much longer a running task should take, and whether it has outlasted a guess.
func Remaining(o Occupant, in *Input) (left time.Duration, late bool) {
	e := expect(o.Candidate, in.History)
	return expectEnd(o, in).in, e.basis == guessed && in.Now.Sub(o.Started) > e.in
}

// expectFree says when a GPU's claims should have ended and it has settled.
// A task that would give way counts as gone, or others would pass on the strength of how long it has left.
func expectFree(g *gpustate.GPU, in *Input, first *Candidate) expectation {
	free := expectation{g.Settles, certain}
	for _, c := range g.Claims {
		own := occupantOf(c, g, in)
		switch {
		case c.Loan.Borrowed || own >= 0 && wouldGo(&in.Running[own], in, first):
		case own >= 0:
			free = free.later(expectEnd(in.Running[own], in))
		case !c.Until.IsZero():
			free = free.later(expectation{max(c.Until.Sub(in.Now), 0), certain})
		default: // as long again as it has run
			free = free.later(expectation{in.Now.Sub(c.Since), guessed})
		}
	}
	return free
}

// wouldGo reports whether a task is leaving, or is a preemptible one that some task or waiter is ahead of.
func wouldGo(o *Occupant, in *Input, first *Candidate) bool {
	if o.Leaving || !o.Preemptible {
		return o.Leaving
	}
	isOwed := func(w gpustate.Waiter) bool { return givesWayToWaiter(&tenant{own: o}, &w) }
	return first != nil && in.compare(first, o.Candidate) < 0 || slices.ContainsFunc(in.Survey.Waiters, isOwed)
}

// occupantOf finds the task in Running that a claim on g belongs to, or -1.
func occupantOf(c gpustate.Claim, g *gpustate.GPU, in *Input) int {
	if !c.Mine {
		return -1
	}
	for i := range in.Running {
		if o := &in.Running[i]; o.ID == c.Task && slices.Contains(o.UUIDs, g.UUID) {
			return i
		}
	}
	return -1
}
