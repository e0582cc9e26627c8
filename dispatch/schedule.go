package dispatch

import (
	"errors"
	"math/rand/v2"
	"os"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// A scheduler asks for a plan when something has changed, has it carried out, and keeps the runner's place in line.
type scheduler struct {
	*engine
	starter *starter

	decision  plan.Decision    // the last
	since     time.Time        // when the runner began to wait, or last got a GPU; zero if it does not wait
	place     *gpustate.Waiter // nil while it is not in line
	conflicts int              // claims lost to rivals in a row
	retryAt   time.Time        // when to plan again even if nothing changes; zero for never
}

// startAndCommit starts what can start, and commits that with all else that the
// step has changed. Its error means that the state cannot be written.
func (s *scheduler) startAndCommit(now time.Time) error {
	q := s.queue
	if due(s.retryAt, now) {
		s.retryAt = time.Time{}
		q.Replan = true
	}
	if !q.Replan || q.Stale() {
		return s.starter.commit(nil)
	}

	q.Replan = false
	hitchesAt := q.RetryHitched(now)
	saving, _ := q.File().Unsettled()
	s.decision = plan.Decision{}
	if mayStart(q) && q.Ready() || runsPreemptible(q) {
		s.decision = s.site.Decide(s.input(now), true)
	}
	for id, debt := range s.decision.Debts {
		q.SetDebt(q.Task(id), debt)
	}
	for _, c := range s.decision.Fronts {
		c.Front = now
	}

	makeWay(q, s.decision.GiveWay)

	// The place is kept until the claims are posted: the next in line wakes when it goes.
	launches, obstacle := s.starter.prepare(s.decision.Starts, now)
	err := s.starter.commit(launches)

	beaten := errors.Is(obstacle, gpustate.ErrConflict)
	gotGPUs := err == nil && anyHasGPUs(launches)
	stillWaits := s.decision.Next != nil || beaten || saving
	s.since = waitingSince(s.since, s.decision, gotGPUs || !stillWaits || s.decision.LosesTurn(), now)
	s.retryAt = hitchesAt
	if runsPreemptible(q) {
		s.retryAt = earliest(s.retryAt, now.Add(watchLine))
	}
	if claimsAt := s.site.RetryAt(); claimsAt.After(now) {
		s.retryAt = earliest(s.retryAt, claimsAt)
	}

	if beaten {
		s.retryAt = earliest(s.retryAt, now.Add(machine.BackOff(s.conflicts)))
		s.conflicts++
		return err
	}
	s.conflicts = 0
	s.standInLine(s.decision.Place(s.since, false))

	switch {
	case err != nil:
		return err
	case errors.Is(obstacle, machine.ErrNoClaims):
		q.Replan = true // for the tasks that need no GPU
		return nil
	}
	return obstacle
}

// waitingSince dates the runner's place in line. It starts anew once the runner has
// been served, but is never younger than a task that has waited beyond the user's patience.
func waitingSince(since time.Time, d plan.Decision, served bool, now time.Time) time.Time {
	if served {
		since = time.Time{}
	}
	if since.IsZero() && d.Next != nil {
		since = now
	}
	if !d.OverdueSince.IsZero() && d.OverdueSince.Before(since) {
		return d.OverdueSince
	}
	return since
}

// standInLine posts or renews the runner's place. nil gives it up.
func (s *scheduler) standInLine(place *gpustate.Waiter) {
	s.place = place
	s.site.StandInLine(place)
}

func (s *scheduler) input(now time.Time) plan.Input {
	in := s.queue.PlanInput(now)
	in.Paused = !mayStart(s.queue)
	in.Since = s.since
	in.User = text.User(os.Getuid())
	in.Seed = rand.Uint64()
	return in
}

// reasons says why each task waits, by the last reading of the GPUs or a fresh one.
func (s *scheduler) reasons(fresh bool) reason.ByID {
	if fresh {
		s.site.Outdate() // this step's reading came before its starts
	}
	in := s.input(time.Now())
	in.Explain = true
	decision := s.site.Decide(in, fresh)
	if fresh && len(decision.Starts) > 0 {
		s.queue.Replan = true // this reading has found more than the last
	}
	return decision.Reasons
}
