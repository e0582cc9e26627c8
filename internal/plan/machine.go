package plan

import (
	"cmp"
	"slices"
)

// A planner makes one plan for one machine. It names a GPU by its position in the survey.
type planner struct {
	*draft
	gpus         []gpu
	order        []int // all positions, as --order prefers them
	pools        pools
	budgets      budgets
	reservations []reservation
	line         line

	held     int  // GPUs that count toward the cap
	reach    int  // the most GPUs that the limits allow once all claims have ended
	roomLeft bool // some task could still start
}

func newPlanner(d *draft) *planner {
	in := d.in
	p := &planner{draft: d, gpus: make([]gpu, len(in.Survey.GPUs)), order: preferredOrder(in), line: newLine(in)}
	idle := 0
	for i := range p.gpus {
		p.gpus[i] = newGPU(&in.Survey.GPUs[i], in)
		if p.gpus[i].mine {
			p.held++
		}
		if p.gpus[i].idle {
			idle++
		}
	}
	p.pools = newPools(p.gpus, p.order)

	p.budgets.set(capBudget, unlimited)
	if in.Limits.MaxPerUser > 0 {
		p.budgets.set(capBudget, in.Limits.MaxPerUser-p.held)
	}
	p.budgets.set(idleBudget, idle-in.Limits.LeaveFree)

	p.refresh()
	return p
}

// refresh brings up to date what depends on the starts so far.
func (p *planner) refresh() {
	p.makeWay()
	p.reach = p.allowedAt(forever, expectedEnd)

	smallest := demand{shares: true, vram: 1, bound: ownLimits}
	p.roomLeft = slices.ContainsFunc(p.order, func(i int) bool { return p.mayTake(&p.gpus[i], smallest) })
}

// mayTake reports whether a task fits a GPU, and the budgets that bind it allow that.
func (p *planner) mayTake(g *gpu, d demand) bool {
	return p.budgets.allow(g.draws&d.bound) && g.fits(d, p.in.Limits.PerGPU)
}

// attainable reports whether c could start once all claims have ended.
func (p *planner) attainable(c *Candidate, pool *pool) bool {
	return c.Need <= min(pool.attainable, p.reach)
}

// lookahead bounds the search for a Next that outside work does not block,
// so that a full machine costs the same however long the queue is.
const lookahead = 32

// offerGPUs offers the GPUs to each task in turn, and finds Next.
func (p *planner) offerGPUs() {
	nextAttainable := false
	refused := 0
	for _, c := range p.in.Waiting {
		if !p.ready(c) {
			continue
		}
		pool := p.pools.of(c)
		if p.roomLeft && p.tryStart(c, pool) {
			continue
		}

		refused++
		if p.Next == nil || !nextAttainable && p.attainable(c, pool) {
			p.Next = c
			nextAttainable = p.attainable(c, pool)
		}
		if p.in.Limits.Patience == 0 {
			return
		}
		if !p.roomLeft && (nextAttainable || refused >= lookahead) {
			return
		}
		if p.roomLeft && !pool.hasFront && p.attainable(c, pool) {
			p.reserveFor(c, pool)
		}
	}
}

// A demand is all that placement needs to know of a task, given its pool.
type demand struct {
	need   int
	vram   int64 // 0 unless it shares
	shares bool
	bound  budgetSet
}

// demandOf is c's demand under these reservations. Those that it may pass do not bind it.
func (p *planner) demandOf(c *Candidate, reservations []reservation) demand {
	d := demand{need: max(c.Need, 1), bound: ownLimits}
	if !c.NoShare && !c.Alone && (c.VRAM > 0 || p.in.Limits.PerGPU > 1) {
		d.shares = true
		d.vram = c.VRAM
	}
	if len(reservations) == 0 {
		return d
	}
	takes := expect(c, p.in.History)
	for i := range reservations {
		if r := &reservations[i]; !r.letsPass(c, takes) {
			d.bound |= r.budgets
		}
	}
	return d
}

// asksNoMoreThan reports whether d can start wherever other can.
func (d demand) asksNoMoreThan(other demand) bool {
	if d.need > other.need || d.bound&^other.bound != 0 {
		return false
	}
	if !other.shares {
		return true
	}
	// Sharing by count and sharing by size follow different rules, so neither implies the other.
	return d.shares && d.vram <= other.vram && (d.vram == 0) == (other.vram == 0)
}

// tryStart starts c if it fits.
func (p *planner) tryStart(c *Candidate, pool *pool) bool {
	d := p.demandOf(c, p.reservations)
	if pool.hasRefused(d) {
		return false
	}
	chosen := p.choose(d, max(d.need, c.MaxGPUs), pool)
	if chosen == nil {
		pool.noteRefusal(d, p.gpus)
		return false
	}
	p.start(c, d, chosen)
	return true
}

// start puts c on the chosen GPUs, and charges the budgets that bind it.
func (p *planner) start(c *Candidate, d demand, chosen []int) {
	start := Start{Task: c, GPUs: chosen, Shared: d.shares}
	for _, i := range chosen {
		start.Joins = start.Joins || !p.gpus[i].idle
		start.Shared = start.Shared && !p.gpus[i].Exclusive
	}
	p.addStart(start)

	takes := expect(c, p.in.History)
	for _, i := range chosen {
		g := &p.gpus[i]
		if !g.mine {
			p.held++
		}
		if g.tasks == 0 {
			p.line.holds++
		}
		p.budgets.charge(g.draws & d.bound)
		g.draws &^= d.bound // a task that joins it later does not pay again
		g.add(c, start.Shared, takes)
	}

	p.line.since = p.in.Now
	p.refresh()
}

// bySoonest returns the attainable GPUs among these, in the order they should become free.
func (p *planner) bySoonest(positions []int, end endReader) []int {
	sorted := slices.DeleteFunc(slices.Clone(positions), func(i int) bool { return !p.gpus[i].attainable() })
	slices.SortStableFunc(sorted, func(a, b int) int { return cmp.Compare(end(p.gpus[a].free), end(p.gpus[b].free)) })
	return sorted
}
