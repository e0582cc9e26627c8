package plan

import (
	"cmp"
	"slices"

	"gpuqueue/internal/pack"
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
	coming       promises

	held     int  // GPUs that count toward the cap
	lent     int  // those that count too for a task with a loan
	ceiling  int  // as ceilingOf says
	reach    int  // the most GPUs that the limits allow once all claims have ended
	roomLeft bool // some task could still start
}

func newPlanner(d *draft, coming promises) *planner {
	in := d.in
	p := &planner{draft: d, gpus: make([]gpu, len(in.Survey.GPUs)), order: preferredOrder(in), line: newLine(in), coming: coming}
	var first *Candidate
	if i := slices.IndexFunc(in.Waiting, d.ready); i >= 0 {
		first = in.Waiting[i]
	}
	idle := 0
	for i := range p.gpus {
		p.gpus[i] = newGPU(&in.Survey.GPUs[i], in, first)
		if p.gpus[i].mine {
			p.held++
		}
		if p.gpus[i].lent {
			p.lent++
		}
		if p.gpus[i].idle {
			idle++
		}
	}
	p.pools = newPools(p.gpus, p.order)

	p.ceiling = ceilingOf(in)
	p.budgets.set(capBudget, cmp.Or(in.Limits.MaxPerUser, unlimited)-p.held)
	p.budgets.set(loanBudget, cmp.Or(in.Limits.MaxPerUser, unlimited)-p.held-p.lent)
	p.budgets.set(ceilingBudget, cmp.Or(p.ceiling, unlimited)-p.held-p.lent)
	p.budgets.set(idleBudget, idle-in.Limits.LeaveFree)

	p.refresh()
	return p
}

// refresh brings up to date what depends on the starts so far.
func (p *planner) refresh() {
	p.makeWay()
	p.reach = p.allowedAt(forever, expectedEnd)

	smallest := demand{shares: true, vram: 1, bound: ownLimits}
	p.roomLeft = p.hasRoomFor(smallest)
	if !p.roomLeft && p.lent > 0 {
		smallest.bound = loanLimits
		p.roomLeft = p.hasRoomFor(smallest)
	}
}

// finish gives the reasons, and works out the caller's place in line.
func (p *planner) finish() Decision {
	p.explain()
	p.takePlace()
	return p.Decision
}

// hasRoomFor reports whether some GPU takes d, or might take a task that packs under d's budgets.
func (p *planner) hasRoomFor(d demand) bool {
	return slices.ContainsFunc(p.order, func(i int) bool {
		g := &p.gpus[i]
		return p.mayTake(g, d) || g.isOpen() && p.budgets.allow(g.draws&d.bound)
	})
}

// heldFor counts the GPUs that count toward the cap for c.
func (p *planner) heldFor(c *Candidate) int {
	if loanFor(c, p.in).Given() {
		return p.held + p.lent
	}
	return p.held
}

// mustBorrow reports whether tasks with a loan keep c from the cap, so that neither a turn in line nor a reservation is of use to it.
func (p *planner) mustBorrow(c *Candidate) bool {
	return p.lent > 0 && p.budgets.left[loanBudget] < c.Need && loanFor(c, p.in).Given()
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
			p.keepPromise(c)
			continue
		}
		pool := p.pools.of(c)
		if p.roomLeft && p.tryStart(c, pool, p.demandOf(c, p.reservations)) {
			continue
		}

		refused++
		if p.Next == nil || !nextAttainable && p.attainable(c, pool) && !p.mustBorrow(c) {
			p.Next = c
			nextAttainable = p.attainable(c, pool) && !p.mustBorrow(c)
		}
		if p.in.Limits.Patience == 0 {
			return
		}
		if !p.roomLeft && (nextAttainable || refused >= lookahead) {
			return
		}
		if p.roomLeft && !pool.hasFront && p.attainable(c, pool) && !p.mustBorrow(c) {
			p.reserveFor(c, pool)
		}
		p.keepPromise(c)
	}
}

// keepPromise keeps later tasks from the room that is coming for c, if any is: on GPUs, and in its array.
func (p *planner) keepPromise(c *Candidate) {
	if !p.coming.has(c) {
		return
	}
	if pool := p.pools.of(c); c.Need <= pool.attainable {
		p.addReservation(reservation{task: c, rule: passNever, coming: true}, c.Need, pool.gpus)
	}
	if c.GroupLimit > 0 {
		p.arrays[c.Group]++
	}
}

// A demand is all that placement needs to know of a task, given its pool.
type demand struct {
	need   int
	vram   int64     // 0 unless it shares
	shares bool      // by size or by count
	kind   pack.Kind // 0 unless it packs, and has been measured
	bound  budgetSet
}

// demandOf is c's demand under these reservations. Those that it may pass do not bind it.
func (p *planner) demandOf(c *Candidate, reservations []reservation) demand {
	d := demand{need: max(c.Need, 1), bound: ownLimits}
	if loanFor(c, p.in).Given() {
		d.bound = loanLimits
	}
	if c.packs() && p.in.Learned.Knows(c.PackKind) {
		d.kind = c.PackKind
	}
	if !c.NoShare && !c.Alone && !c.AutoVRAM && (c.VRAM > 0 || p.in.Limits.PerGPU > 1) {
		d.shares = true
		d.vram = c.VRAM
	}
	if len(reservations) == 0 {
		return d
	}
	takes := expect(c, p.in.History)
	for i := range reservations {
		r := &reservations[i]
		givesWay := c.Preemptible && r.rule != passNever && (r.waiter == nil || !p.in.Borrowing.Suspended)
		if !givesWay && !r.letsPass(c, takes) {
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
	if other.kind != 0 {
		return d.kind == other.kind
	}
	if !other.shares {
		return true
	}
	// Sharing by count and sharing by size follow different rules, so neither implies the other.
	return d.shares && d.vram <= other.vram && (d.vram == 0) == (other.vram == 0)
}

// tryStart starts c if it fits.
func (p *planner) tryStart(c *Candidate, pool *pool, d demand) bool {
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
	start := Start{Task: c, GPUs: chosen, Shared: d.shares, Packed: c.packs(), Loan: loanFor(c, p.in)}
	for i := range p.reservations {
		if w := p.reservations[i].waiter; w != nil && c.Preemptible {
			start.Debt = start.Debt.passing(w)
		}
	}
	for _, i := range chosen {
		start.Joins = start.Joins || !p.gpus[i].idle
		start.Shared = start.Shared && !p.gpus[i].Exclusive
		start.Packed = start.Packed && !p.gpus[i].Exclusive
	}
	p.addStart(start)

	takes := expect(c, p.in.History)
	for _, i := range chosen {
		g := &p.gpus[i]
		switch {
		case g.mine:
		case start.Loan.Given() && !g.lent:
			p.lent++
		case start.Loan.Given():
		case g.lent:
			p.lent--
			p.held++
		default:
			p.held++
		}
		if g.tasks == 0 {
			p.line.holds++
		}
		pays := d.bound | 1<<loanBudget
		p.budgets.charge(g.draws & pays)
		g.draws &^= pays // a task that joins it later does not pay again
		g.add(start, takes)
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
