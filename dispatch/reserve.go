package dispatch

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/gpustate"
)

// A reservation protects the start of a task, or of another waiter. A task
// that would outlast it is bound by its budgets: the suitable GPUs that it can
// spare, and what the cap and --leave-free can.
type reservation struct {
	task    *Candidate // or
	waiter  *gpustate.Waiter
	at      time.Duration // from now
	overdue bool          // patience has run out, so a guess lets nothing pass
	budgets budgets
}

const maxReservations = 31 // two budgets each, after the user's own two

// admits reports whether a task is expected to be out of the way in time.
func (r *reservation) admits(e expectation) bool {
	return e.basis >= guessed && e.in <= r.at && (e.basis == certain || !r.overdue)
}

// attainable reports whether the GPU will be idle once its claims end.
func (s *slot) attainable() bool { return s.State == gpustate.Quiet || s.State == gpustate.Settling }

// attainable reports whether c could start once all claims have ended.
func (p *planner) attainable(c *Candidate, pool *pool) bool {
	return c.Need <= min(pool.attainable, p.reach)
}

// allowedAt says how many GPUs the cap and --leave-free should allow after a while.
func (p *planner) allowedAt(at time.Duration) int {
	capLeft, idleLeft := p.left[capBudget], p.left[idleBudget]
	for i := range p.slots {
		// Hand-started work, which may never end, keeps its place under the cap.
		if s := &p.slots[i]; s.attainable() && s.free.in <= at {
			if s.mine {
				capLeft++
			}
			if !s.idle {
				idleLeft++
			}
		}
	}
	return min(capLeft, idleLeft)
}

// reserve gives a task that cannot start a reservation, if it is the first to
// wait for some of its GPUs. A task for one GPU takes the next that is free,
// so it needs one only when sharing tasks have passed it for too long.
func (p *planner) reserve(c *Candidate, pool *pool) {
	if pool.fronted || !p.attainable(c, pool) {
		return
	}
	pool.fronted = true
	if !slices.ContainsFunc(pool.gpus, func(i int) bool { return !p.slots[i].covered && p.slots[i].attainable() }) {
		return
	}
	r := reservation{task: c, overdue: p.overdue(c)}
	if c.Need <= 1 && !r.overdue {
		return
	}
	gpus := p.bySoonest(pool.gpus)
	for _, i := range gpus {
		p.slots[i].covered = true
	}
	p.hold(r, c.Need, gpus)
}

// bySoonest returns the attainable GPUs among these, in the order they should become free.
func (p *planner) bySoonest(gpus []int) []int {
	gpus = slices.DeleteFunc(slices.Clone(gpus), func(i int) bool { return !p.slots[i].attainable() })
	slices.SortStableFunc(gpus, func(a, b int) int { return cmp.Compare(p.slots[a].free.in, p.slots[b].free.in) })
	return gpus
}

// earliest finds the first time, from a given one on, when the limits should allow need GPUs.
func (p *planner) earliest(need int, from time.Duration) time.Duration {
	at := from
	for _, i := range p.bySoonest(p.order) {
		if p.allowedAt(at) >= need {
			break
		}
		at = max(at, p.slots[i].free.in)
	}
	return at
}

// certainBy reports whether time limits ensure that the GPUs expected by then will be free.
func (p *planner) certainBy(at time.Duration) bool {
	return !slices.ContainsFunc(p.slots, func(s slot) bool { return s.free.in <= at && s.free.basis != certain })
}

// hold records a reservation for need of the GPUs, given soonest first, and opens its budgets.
func (p *planner) hold(r reservation, need int, gpus []int) {
	if len(p.reservations) == maxReservations {
		return
	}
	spareBudget := 2 + 2*len(p.reservations)
	slackBudget := spareBudget + 1
	r.budgets = 1<<spareBudget | 1<<slackBudget

	r.at = p.slots[gpus[need-1]].free.in
	// The caller's limits bind its own tasks and its user's other waiters.
	slack := unlimited
	if r.waiter == nil || r.waiter.Mine && need <= p.allowedAt(forever) {
		r.at = p.earliest(need, r.at)
		slack = p.allowedAt(r.at) - need
	}

	// Guesses change as tasks run, so each new one could give away a GPU that
	// the last had kept. A firm reservation counts on idle GPUs alone.
	firm := (r.overdue || r.waiter != nil) && !p.certainBy(r.at)
	if firm && slack != unlimited {
		slack = min(slack, p.left[capBudget]-need)
		if p.in.Limits.LeaveFree > 0 {
			slack = min(slack, p.left[idleBudget]-need)
		}
	}
	spare := -need
	for _, i := range gpus {
		s := &p.slots[i]
		if firm || s.free.in <= r.at {
			s.draws |= 1 << spareBudget
		}
		if s.idle || !firm && s.free.in <= r.at {
			spare++
		}
	}
	for i := range p.slots {
		if s := &p.slots[i]; firm || s.free.in <= r.at {
			s.draws |= 1 << slackBudget
		}
	}
	p.setBudget(spareBudget, spare)
	p.setBudget(slackBudget, slack)
	p.reservations = append(p.reservations, r)
}
