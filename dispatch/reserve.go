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
	if pool.attainable < c.Need {
		return false
	}
	capLeft, idleLeft := p.limitsAt(forever)
	return min(capLeft, idleLeft) >= c.Need
}

// limitsAt says how many GPUs the cap and --leave-free should allow after a while.
func (p *planner) limitsAt(at time.Duration) (capLeft, idleLeft int) {
	capLeft, idleLeft = p.left[capBudget], p.left[idleBudget]
	for i := range p.slots {
		s := &p.slots[i]
		if s.free.in > at {
			continue
		}
		// Hand-started work, which may never end, keeps its place under the cap.
		if s.mine && s.attainable() {
			capLeft++
		}
		if !s.idle && s.attainable() {
			idleLeft++
		}
	}
	return capLeft, idleLeft
}

// reserve gives a task that cannot start a reservation, if it is the first to
// wait for some of its GPUs. A task for one GPU takes the next that is free,
// so it needs one only when sharing tasks have passed it for too long.
func (p *planner) reserve(c *Candidate, pool *pool) {
	if pool.unreserved > 0 && c.Need >= pool.unreserved {
		return
	}
	overdue := p.in.Now.Sub(c.Since) >= p.in.Limits.Patience
	if c.Need <= 1 && !overdue {
		return
	}
	if !slices.ContainsFunc(pool.gpus, func(i int) bool { return !p.slots[i].covered && p.slots[i].attainable() }) {
		pool.unreserved = 1
		return
	}
	gpus := p.bySoonest(pool.gpus)
	at, slack, ok := p.earliest(c.Need, gpus)
	if !ok {
		pool.unreserved = c.Need
		return
	}
	for _, i := range gpus {
		p.slots[i].covered = true
	}
	if overdue && c.Need > 1 && !p.certainBy(at, p.order) {
		slack = min(slack, min(p.left[capBudget], p.left[idleBudget])-c.Need)
	}
	p.hold(reservation{task: c, at: at, overdue: overdue}, c.Need, gpus, slack)
}

// bySoonest returns the attainable GPUs among these, in the order they should become free.
func (p *planner) bySoonest(gpus []int) []int {
	gpus = slices.DeleteFunc(slices.Clone(gpus), func(i int) bool { return !p.slots[i].attainable() })
	slices.SortStableFunc(gpus, func(a, b int) int { return cmp.Compare(p.slots[a].free.in, p.slots[b].free.in) })
	return gpus
}

// earliest finds when need of the GPUs should be free and allowed, and how
// many more the limits would allow then.
func (p *planner) earliest(need int, gpus []int) (at time.Duration, slack int, ok bool) {
	if len(gpus) < need {
		return 0, 0, false
	}
	for _, i := range p.bySoonest(p.order) {
		if at = p.slots[i].free.in; at < p.slots[gpus[need-1]].free.in {
			continue
		}
		capLeft, idleLeft := p.limitsAt(at)
		if slack = min(capLeft, idleLeft) - need; slack >= 0 {
			return at, slack, true
		}
	}
	return 0, 0, false
}

// certainBy reports whether time limits ensure that the GPUs expected by then will be free.
func (p *planner) certainBy(at time.Duration, gpus []int) bool {
	return !slices.ContainsFunc(gpus, func(i int) bool { return p.slots[i].free.in <= at && p.slots[i].free.basis != certain })
}

// hold records a reservation for need of the GPUs, and opens its budgets.
func (p *planner) hold(r reservation, need int, gpus []int, slack int) {
	if len(p.reservations) == maxReservations {
		return
	}
	spareBudget := 2 + 2*len(p.reservations)
	slackBudget := spareBudget + 1
	r.budgets = 1<<spareBudget | 1<<slackBudget

	// Guesses change as tasks run, so each new one could give away a GPU that
	// the last had kept. A firm reservation counts on idle GPUs alone.
	firm := (r.overdue || r.waiter != nil) && !p.certainBy(r.at, gpus)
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
		if s := &p.slots[i]; s.free.in <= r.at {
			s.draws |= 1 << slackBudget
		}
	}
	p.setBudget(spareBudget, spare)
	p.setBudget(slackBudget, slack)
	p.reservations = append(p.reservations, r)
}
