package plan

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
	task      *Candidate // or
	waiter    *gpustate.Waiter
	at        time.Duration // from now
	rule      passRule
	lowerOnly bool // it binds only tasks of a lower priority than its own
	budgets   budgets
}

// A passRule says which tasks may use what a reservation holds, until it is needed.
type passRule uint8

const (
	// passOnGuess lets pass whatever is expected to end in time.
	passOnGuess passRule = iota
	// passWithTime, for an overdue task, asks for a time limit that ends before its expected start.
	passWithTime
	// passWithinLimits, for an urgent task, takes that start from time limits too, and so rests on no guess.
	passWithinLimits
	// passNever is for an overdue task of this user's that depends on its place in line. Whatever
	// the user starts, however short, puts those who hold fewer GPUs ahead, and they refill the machine.
	// It is also for a colleague for whom the caller stands back.
	passNever
)

const maxReservations = 31 // two budgets each, after the user's own two

// admits reports whether c, which should take as long as e says, may pass.
func (r *reservation) admits(c *Candidate, e expectation) bool {
	if r.lowerOnly && c.Priority >= r.task.Priority {
		return true
	}
	switch r.rule {
	case passOnGuess:
		return e.basis != unknown && e.in <= r.at
	case passWithTime, passWithinLimits:
		return e.basis == certain && e.in <= r.at
	}
	return false
}

// ending says how the reservation's start is worked out.
func (r *reservation) ending() ending {
	if r.rule == passWithinLimits {
		return limitedEnd
	}
	return expectedEnd
}

// attainable reports whether the GPU will be idle once its claims end.
func (s *slot) attainable() bool { return s.State == gpustate.Quiet || s.State == gpustate.Settling }

// attainable reports whether c could start once all claims have ended.
func (p *planner) attainable(c *Candidate, pool *pool) bool {
	return c.Need <= min(pool.attainable, p.reach)
}

// allowedAt says how many GPUs the cap and --leave-free should allow after a while.
func (p *planner) allowedAt(at time.Duration, end ending) int {
	capLeft, idleLeft := p.left[capBudget], p.left[idleBudget]
	for i := range p.slots {
		// Hand-started work, which may never end, keeps its place under the cap.
		if s := &p.slots[i]; s.attainable() && end(s.free) <= at {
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

// reserve gives a task that cannot start its reservations, if it is the first to
// wait for some of its GPUs. A task for one GPU takes the next that is free,
// so it needs one only against sharing tasks, when it is overdue or urgent.
func (p *planner) reserve(c *Candidate, pool *pool) {
	if pool.fronted || !p.attainable(c, pool) {
		return
	}
	pool.fronted = true
	gpus := p.bySoonest(pool.gpus, expectedEnd)

	if slices.ContainsFunc(gpus, func(i int) bool { return !p.slots[i].covered }) {
		r := reservation{task: c, rule: p.ruleFor(c)}
		if c.Need > 1 || r.rule != passOnGuess {
			for _, i := range gpus {
				p.slots[i].covered = true
			}
			p.hold(r, c.Need, gpus)
		}
	}

	r, urgent := p.urgentReservation(c)
	if urgent && slices.ContainsFunc(gpus, func(i int) bool { return !p.slots[i].urgent }) {
		for _, i := range gpus {
			p.slots[i].urgent = true
		}
		p.hold(r, c.Need, gpus)
	}
}

// ruleFor says who may pass a task at the front, by how long it has waited there.
func (p *planner) ruleFor(c *Candidate) passRule {
	switch {
	case !p.overdue(c):
		return passOnGuess
	case p.contested():
		return passNever
	}
	return passWithTime
}

// bySoonest returns the attainable GPUs among these, in the order they should become free.
func (p *planner) bySoonest(gpus []int, end ending) []int {
	gpus = slices.DeleteFunc(slices.Clone(gpus), func(i int) bool { return !p.slots[i].attainable() })
	slices.SortStableFunc(gpus, func(a, b int) int { return cmp.Compare(end(p.slots[a].free), end(p.slots[b].free)) })
	return gpus
}

// earliest finds the first time, from a given one on, when the limits should allow need GPUs.
func (p *planner) earliest(need int, from time.Duration, end ending) time.Duration {
	at := from
	for _, i := range p.bySoonest(p.order, end) {
		if p.allowedAt(at, end) >= need {
			break
		}
		at = max(at, end(p.slots[i].free))
	}
	return at
}

// certainBy reports whether time limits ensure that the GPUs expected by then will be free.
func (p *planner) certainBy(at time.Duration) bool {
	return !slices.ContainsFunc(p.slots, func(s slot) bool { return s.free.in <= at && s.free.basis != certain })
}

// hold records a reservation for need of the GPUs, and opens its budgets.
func (p *planner) hold(r reservation, need int, gpus []int) {
	if len(p.reservations) == maxReservations {
		return
	}
	spareBudget := 2 + 2*len(p.reservations)
	slackBudget := spareBudget + 1
	r.budgets = 1<<spareBudget | 1<<slackBudget

	end := r.ending()
	gpus = p.bySoonest(gpus, end)
	r.at = end(p.slots[gpus[need-1]].free)
	// The caller's limits bind its own tasks and its user's other waiters.
	slack := unlimited
	if r.waiter == nil || r.waiter.Mine && need <= p.allowedAt(forever, end) {
		r.at = p.earliest(need, r.at, end)
		slack = p.allowedAt(r.at, end) - need
	}

	// Guesses change as tasks run, so each new one could give away a GPU that
	// the last had kept. A firm reservation counts on idle GPUs alone.
	firm := r.rule >= passWithinLimits || (r.rule == passWithTime || r.waiter != nil) && !p.certainBy(r.at)
	if firm && slack != unlimited {
		// A GPU that the user holds brings its room under the cap along.
		notHeld := 0
		for _, i := range gpus {
			if !p.slots[i].mine {
				notHeld++
			}
		}
		slack = min(slack, p.left[capBudget]-min(need, notHeld))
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
