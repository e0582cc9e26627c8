package plan

import (
	"slices"
	"strconv"
	"time"

	"gpuqueue/gpustate"
)

// makeWay serves the waiters who come before the caller. Each start can put more of them ahead.
func (p *planner) makeWay() {
	// These come first, or GPUs would be left to others who stand back too.
	var rest []*gpustate.Waiter
	for _, w := range p.line.waiters {
		if p.mustStandBack(w) {
			p.standBack(w)
		} else {
			rest = append(rest, w)
		}
	}

	p.line.waiters = nil
	for _, w := range rest {
		if p.line.isAhead(w) {
			p.yield(w)
		} else {
			p.line.waiters = append(p.line.waiters, w)
		}
	}
}

// yield leaves a waiter the idle GPUs that it needs. If there are too few it
// gets a reservation, as one of this queue's tasks would.
func (p *planner) yield(w *gpustate.Waiter) {
	need := max(w.Need, 1)
	gpus := p.askedFor(w)
	if p.leaveIdle(w, need, gpus) {
		return
	}
	gpus = p.bySoonest(gpus, expectedEnd)
	if len(gpus) < need {
		return // outside work blocks it
	}
	if need == 1 || p.roomComesFor(w) || p.staysAhead(w, p.gpus[gpus[need-1]].free.in) {
		p.addReservation(reservation{waiter: w, rule: p.ruleForWaiter(w)}, need, gpus)
	}
}

// askedFor lists the GPUs that a waiter wants and that have not been left for another.
func (p *planner) askedFor(w *gpustate.Waiter) []int {
	var gpus []int
	for i := range p.gpus {
		g := &p.gpus[i]
		if g.leftFor != nil || !asksFor(w, g.GPU, p.in.Limits) {
			continue
		}
		// With --ignore-processes a GPU can be idle here and busy for the waiter.
		if g.idle && busyForAll(g.GPU) {
			continue
		}
		gpus = append(gpus, i)
	}
	return gpus
}

// leaveIdle sets need of these GPUs aside for a waiter, if so many are idle and it could take them.
func (p *planner) leaveIdle(w *gpustate.Waiter, need int, gpus []int) bool {
	idle := slices.DeleteFunc(slices.Clone(gpus), func(i int) bool { return !p.gpus[i].idle })
	if len(idle) < need || w.Mine && p.budgets.left[capBudget] < need {
		return false
	}
	for _, i := range idle[:need] {
		g := &p.gpus[i]
		g.leaveFor(w)
		p.budgets.charge(1 << idleBudget)
		if w.Mine {
			g.mine = true
			p.budgets.charge(1<<capBudget | 1<<loanBudget | 1<<ceilingBudget)
		}
	}
	return true
}

// staysAhead reports whether a waiter should still hold no more than the
// caller when its GPUs are free. If not, gathering them would be in vain.
func (p *planner) staysAhead(w *gpustate.Waiter, at time.Duration) bool {
	if w.Mine {
		return true
	}
	mine := p.line.holds
	theirs := w.Holds
	for i := range p.gpus {
		g := &p.gpus[i]
		if g.tasks == 0 || g.free.in > at {
			continue
		}
		startedNow := g.tasks > len(g.Claims)
		if startedNow || g.Claims[0].Mine {
			mine--
		} else if g.Claims[0].User == w.User {
			theirs--
		}
	}
	return theirs <= mine
}

// roomComesFor reports whether a waiter starts once those who are leaving have gone, by the caller's reckoning or its own.
func (p *planner) roomComesFor(w *gpustate.Waiter) bool {
	return slices.Contains(p.coming.waiters, w) || slices.Contains(w.UUIDs, comingMark)
}

// ruleForWaiter says which of the caller's tasks may pass a waiter who is ahead.
func (p *planner) ruleForWaiter(w *gpustate.Waiter) passRule {
	overdue := slices.Contains(w.UUIDs, overdueMark)
	switch {
	case overdue && w.Mine || p.roomComesFor(w):
		return passNever
	case w.Foreground || slices.Contains(w.UUIDs, urgentMark):
		return passWithinLimits
	case overdue || p.in.Now.Sub(w.Since) >= p.in.Limits.Patience:
		return passWithTime
	}
	return passOnGuess
}

// mustStandBack reports whether the caller makes way for the big task of a colleague who holds GPUs,
// and so may never come first in line. It does if that task has waited longer than the caller and than
// the caller's patience, and needs none of the GPUs that the colleague holds. The patience is
// the caller's, so that nobody gains on colleagues by setting a short one.
//
// This works only if all stand back. If a third user still takes those GPUs a whole patience
// later, the caller gives up, or it would wait for as long as that user's queue lasts.
func (p *planner) mustStandBack(w *gpustate.Waiter) bool {
	patience := p.in.Limits.Patience
	if p.in.Foreground || patience == 0 {
		return false
	}
	if w.Mine || w.Need <= 1 || w.Holds == 0 {
		return false
	}
	due := w.Since.Add(patience)
	if !w.Since.Before(p.line.since) || p.in.Now.Before(due) {
		return false
	}

	theirs := func(c gpustate.Claim) bool { return c.User == w.User }
	others := 0
	for i := range p.gpus {
		g := &p.gpus[i]
		if !g.attainable() || !slices.Contains(w.UUIDs, g.UUID) || slices.ContainsFunc(g.Claims, theirs) {
			continue
		}
		if p.thirdUserOn(g.GPU, w.User, due.Add(patience)) {
			return false
		}
		others++
	}
	return others >= w.Need
}

// thirdUserOn reports whether someone other than the caller and user has claimed g, or got in line for it, after a time.
func (p *planner) thirdUserOn(g *gpustate.GPU, user string, after time.Time) bool {
	claimed := func(c gpustate.Claim) bool {
		return !c.Mine && c.User != user && c.Since.After(after)
	}
	asked := func(w gpustate.Waiter) bool {
		third := !w.Mine && w.User != user
		return third && w.Since.After(after) && slices.Contains(w.UUIDs, g.UUID)
	}
	return slices.ContainsFunc(g.Claims, claimed) || slices.ContainsFunc(p.in.Survey.Waiters, asked)
}

// standBack makes way for a waiter whatever the order of the line. By that order the waiter
// may be behind, and would yield to the caller in turn, so the caller stops asking for its GPUs.
func (p *planner) standBack(w *gpustate.Waiter) {
	p.line.givenUp = append(p.line.givenUp, w.UUIDs...)
	gpus := p.askedFor(w)
	if p.leaveIdle(w, w.Need, gpus) {
		return
	}
	gpus = p.bySoonest(gpus, expectedEnd)
	if len(gpus) >= w.Need {
		p.addReservation(reservation{waiter: w, rule: passNever}, w.Need, gpus)
	}
}

// contested reports whether anyone but this queue claims GPUs or waits for them.
func contested(in *Input) bool {
	if len(in.Survey.Waiters) > 0 {
		return true
	}
	for i := range in.Survey.GPUs {
		g := &in.Survey.GPUs[i]
		for _, c := range g.Claims {
			if occupantOf(c, g, in) < 0 {
				return true
			}
		}
	}
	return false
}

// takePlace works out the caller's place in line, for Next.
func (p *planner) takePlace() {
	c := p.Next
	if c == nil {
		return
	}
	pool := p.pools.of(c)
	p.Wanted = p.wanted(c, pool)
	waitsForOthers := len(p.Wanted) > 0 || len(p.coming.recalls) > 0 || p.in.Limits.LeaveFree > 0
	if p.coming.withinCap && waitsForOthers {
		p.Wanted = slices.Concat(p.Wanted, p.coming.recalls, []string{comingMark})
	}
	if n := p.in.Limits.LeaveFree; n > 0 && len(p.Wanted) > 0 {
		p.Wanted = append(p.Wanted, leaveMark+strconv.Itoa(n))
	}
	seesBorrowed := slices.ContainsFunc(p.gpus, func(g gpu) bool { return isBorrowed(g.GPU) })
	if seesBorrowed && len(p.Wanted) > 0 && len(p.coming.recalls) == 0 {
		p.Wanted = append(p.Wanted, noRecallMark)
	}
	if p.in.Limits.Patience == 0 || !contested(p.in) || !p.attainable(c, pool) {
		return
	}

	// Colleagues may refill every GPU before this queue sees it idle, and reserveFor would never be reached.
	p.reachFront(c)
	if len(p.Wanted) == 0 {
		return
	}
	if p.overdue(c) {
		p.OverdueSince = c.Front
		p.Wanted = append(p.Wanted, overdueMark)
	}
	if p.bumped(c) || c.Priority > 0 {
		p.Wanted = append(p.Wanted, urgentMark)
	}
}

// wanted lists the UUIDs of the GPUs that c could use, or none if its turn would not let it start.
func (p *planner) wanted(c *Candidate, pool *pool) []string {
	limits := p.in.Limits
	d := p.demandOf(c, nil)
	var uuids []string
	idle := 0
	lacks := d.need // beyond the user's own GPUs that it could join
	for _, i := range pool.gpus {
		g := &p.gpus[i]
		// A GPU that only this user's thresholds or locks rule out may be idle for
		// others, who would leave it to this user for ever.
		couldUse := g.attainable() || g.State == gpustate.Occupied && busyForAll(g.GPU)
		if couldUse && !slices.Contains(p.line.givenUp, g.UUID) {
			uuids = append(uuids, g.UUID)
		}
		if g.idle {
			idle++
		} else if g.mine && g.canJoin(d, limits.PerGPU) {
			lacks--
		}
	}
	keptByLeaveFree := idle >= lacks && p.budgets.left[idleBudget] < lacks
	if len(uuids) < d.need || keptByLeaveFree && !p.in.Foreground {
		return nil
	}
	atCeiling := p.budgets.left[ceilingBudget] < lacks && p.in.Foreground
	underCap := limits.MaxPerUser <= 0 || limits.MaxPerUser-p.heldFor(c) >= lacks
	if underCap && !keptByLeaveFree && !atCeiling {
		return uuids
	}

	// Only the user's own queues can help. At the cap, a queue with tasks running gets its room back when they end.
	hasOwnRoom := !p.in.Foreground && len(p.in.Running) > 0
	if hasOwnRoom || d.need > p.reach || p.mustBorrow(c) {
		return nil
	}
	for i := range uuids {
		uuids[i] = capMark(limits) + uuids[i]
	}
	return uuids
}
