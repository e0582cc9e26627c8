package plan

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
)

// A reservation protects the start of a task of this queue, or of a waiter.
//
// It names no GPUs, since nobody knows which will be free first. Instead it opens two budgets,
// which bind every task that may not pass it: how many of the suitable GPUs it can do without,
// and how much of what the cap and --leave-free allow.
type reservation struct {
	task      *Candidate       // nil for a waiter's
	waiter    *gpustate.Waiter // nil for a task's
	at        time.Duration    // how long from now it should start
	rule      passRule
	lowerOnly bool // it binds only tasks of a lower priority than its own
	coming    bool // it lasts only until some tasks that are being stopped have ended
	budgets   budgetSet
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
	// It is also for a colleague for whom the caller stands back, and for anyone whose room is coming.
	// It is the one rule that binds preemptible tasks: giving way later would not undo the harm.
	passNever
)

// letsPass reports whether c, which should take so long, may pass.
func (r *reservation) letsPass(c *Candidate, takes expectation) bool {
	if r.lowerOnly && c.Priority >= r.task.Priority {
		return true
	}
	switch r.rule {
	case passOnGuess:
		return takes.basis != unknown && takes.in <= r.at
	case passWithTime, passWithinLimits:
		return takes.basis == certain && takes.in <= r.at
	}
	return false
}

// endReader says what the reservation believes about the ends of running tasks.
func (r *reservation) endReader() endReader {
	if r.rule == passWithinLimits {
		return limitedEnd
	}
	return expectedEnd
}

func (r *reservation) holder() reason.Holder {
	if r.waiter != nil {
		return holderOf(r.waiter)
	}
	return reason.Holder{Task: r.task.ID, NonePass: r.rule == passNever, Coming: r.coming}
}

func holderOf(w *gpustate.Waiter) reason.Holder {
	return reason.Holder{Waiter: true, User: w.User, Mine: w.Mine, Foreground: w.Foreground}
}

// reserveFor gives the first task that waits for a pool its reservations, unless earlier ones cover the same GPUs.
// A task for one GPU takes the next that is free, so it needs one only when it is
// overdue or urgent, or tasks are packed, to stop sharing tasks from keeping every GPU busy.
func (p *planner) reserveFor(c *Candidate, pool *pool) {
	pool.hasFront = true
	gpus := p.bySoonest(pool.gpus, expectedEnd)

	if slices.ContainsFunc(gpus, func(i int) bool { return !p.gpus[i].reserved }) {
		p.reachFront(c)
		if c.Need > 1 || p.overdue(c) || anyPacked(p.gpus, gpus) {
			for _, i := range gpus {
				p.gpus[i].reserved = true
			}
			p.addReservation(reservation{task: c, rule: p.ruleForTask(c)}, c.Need, gpus)
		}
	}

	// This is a second reservation, because tasks of equal priority are bound by the first only.
	r, urgent := p.urgentReservation(c)
	if urgent && slices.ContainsFunc(gpus, func(i int) bool { return !p.gpus[i].reservedUrgent }) {
		for _, i := range gpus {
			p.gpus[i].reservedUrgent = true
		}
		p.addReservation(r, c.Need, gpus)
	}
}

// ruleForTask says who may pass a task at the front, by how long it has waited there.
func (p *planner) ruleForTask(c *Candidate) passRule {
	switch {
	case !p.overdue(c):
		return passOnGuess
	case contested(p.in):
		return passNever
	}
	return passWithTime
}

// addReservation reserves need of these attainable GPUs: it works out when, and opens the two budgets.
func (p *planner) addReservation(r reservation, need int, gpus []int) {
	gpuBudget := firstReservationBudget + budget(2*len(p.reservations))
	limitBudget := gpuBudget + 1
	if limitBudget >= maxBudgets {
		return
	}
	r.budgets.add(gpuBudget)
	r.budgets.add(limitBudget)

	end := r.endReader()
	gpus = p.bySoonest(gpus, end)
	r.at = end(p.gpus[gpus[need-1]].free)
	// The caller's limits apply to its own tasks and to its user's other waiters.
	limited := r.waiter == nil || r.waiter.Mine && need <= p.allowedAt(forever, end)
	if limited {
		r.at = p.whenAllowed(need, r.at, end)
	}

	firm := p.isFirm(&r)
	spareGPUs := -need
	for _, i := range gpus {
		g := &p.gpus[i]
		freeInTime := g.free.in <= r.at
		if firm || freeInTime {
			g.draws.add(gpuBudget)
		}
		if g.idle || !firm && freeInTime {
			spareGPUs++
		}
	}
	p.budgets.set(gpuBudget, spareGPUs)

	spareLimit := unlimited
	if limited {
		spareLimit = p.allowedAt(r.at, end) - need
	}
	if limited && firm {
		spareLimit = min(spareLimit, p.spareLimitNow(need, gpus))
	}
	for i := range p.gpus {
		if g := &p.gpus[i]; firm || g.free.in <= r.at {
			g.draws.add(limitBudget)
		}
	}
	p.budgets.set(limitBudget, spareLimit)

	p.reservations = append(p.reservations, r)
}

// isFirm reports whether a reservation counts only on what is free now.
//
// Otherwise it counts on the GPUs that should be free by its start, and gives away the rest.
// But guesses change as tasks run, so each new plan could give away a GPU that the last had kept.
// That is borne only for a task of this queue that is neither overdue nor urgent.
func (p *planner) isFirm(r *reservation) bool {
	switch {
	case r.rule == passWithinLimits || r.rule == passNever:
		return true
	case r.rule == passOnGuess && r.waiter == nil:
		return false
	}
	return slices.ContainsFunc(p.gpus, func(g gpu) bool { return g.free.in <= r.at && g.free.basis != certain })
}

// spareLimitNow says how much the cap and --leave-free allow now, beyond need of these GPUs.
func (p *planner) spareLimitNow(need int, gpus []int) int {
	// A GPU that the user holds brings its room under the cap along when it becomes free.
	notHeld := 0
	for _, i := range gpus {
		if !p.gpus[i].mine {
			notHeld++
		}
	}
	spare := p.budgets.left[capBudget] - min(need, notHeld)
	if p.in.Limits.LeaveFree > 0 {
		spare = min(spare, p.budgets.left[idleBudget]-need)
	}
	return spare
}

// allowedAt says how many GPUs the cap and --leave-free should allow after a while.
func (p *planner) allowedAt(at time.Duration, end endReader) int {
	underCap := p.budgets.left[capBudget]
	idle := p.budgets.left[idleBudget]
	for i := range p.gpus {
		g := &p.gpus[i]
		// Outside work may never end, so the user's own keeps its room under the cap.
		if !g.attainable() || end(g.free) > at {
			continue
		}
		if g.mine {
			underCap++
		}
		if !g.idle {
			idle++
		}
	}
	return min(underCap, idle)
}

// whenAllowed finds the first time, from a given one on, when the limits should allow need GPUs.
func (p *planner) whenAllowed(need int, from time.Duration, end endReader) time.Duration {
	at := from
	for _, i := range p.bySoonest(p.order, end) {
		if p.allowedAt(at, end) >= need {
			break
		}
		at = max(at, end(p.gpus[i].free))
	}
	return at
}
