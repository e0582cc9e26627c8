package plan

import (
	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
)

// explain gives the reasons. It runs after the last start, so that they tell
// of the machine as the user will see it.
func (p *planner) explain() {
	// A task is bound by waiters' reservations, and by those of the tasks before it.
	var binding []reservation
	for _, r := range p.reservations {
		if r.waiter != nil {
			binding = append(binding, r)
		}
	}

	// A long queue has few distinct tasks, and those that are alike share one reason.
	type likeness struct {
		pool                 *pool
		demand               demand
		vram                 int64
		alone, noShare, auto bool
	}
	known := map[likeness]reason.Reason{}
	var last likeness // most tasks are like the one before, which spares the map
	var lastReason reason.Reason
	why := func(c *Candidate) reason.Reason {
		if p.coming.has(c) {
			return reason.RoomComing{}
		}
		like := likeness{p.pools.of(c), p.demandOf(c, binding), c.VRAM, c.Alone, c.NoShare, c.AutoVRAM}
		if like == last {
			return lastReason
		}
		if known[like] == nil {
			known[like] = p.reasonFor(c, like.pool, like.demand)
		}
		last = like
		lastReason = known[like]
		return lastReason
	}

	var behindNext reason.Reason
	if p.Next != nil {
		p.Reason = why(p.Next)
		if p.in.Limits.Patience == 0 {
			behindNext = reason.BehindInOrder{Task: p.Next.ID}
		}
	}
	p.giveReasons(p.in.Waiting, func(c *Candidate) reason.Reason {
		if behindNext != nil && c != p.Next {
			return behindNext
		}
		found := why(c)
		for i := range p.reservations {
			if p.reservations[i].task == c {
				binding = append(binding, p.reservations[i])
			}
		}
		return found
	})
}

// reasonFor says what keeps a task from the GPUs of its pool.
func (p *planner) reasonFor(c *Candidate, pool *pool, d demand) reason.Reason {
	limits := p.in.Limits
	hasLoan := loanFor(c, p.in).Given()
	var usable, idle, alreadyHeld int
	for _, i := range pool.gpus {
		g := &p.gpus[i]
		if !g.fits(d, limits.PerGPU) {
			continue
		}
		usable++
		if g.idle {
			idle++
		}
		if g.mine || g.lent && hasLoan {
			alreadyHeld++
		}
	}

	// The cap is the reason only where a higher one would gain the task something.
	capped := limits.MaxPerUser > 0
	underCap := limits.MaxPerUser - p.heldFor(c)
	more := d.need - alreadyHeld
	capMatters := usable >= d.need || underCap <= 0 && usable > alreadyHeld
	if capped && underCap < more && capMatters {
		atCap := reason.AtCap{Need: d.need, Held: p.heldFor(c), Cap: limits.MaxPerUser}
		if hasLoan {
			return borrower{p}.whyNot(atCap, pool)
		}
		return atCap
	}
	if usable >= d.need && p.ceiling > 0 && p.ceiling-p.held-p.lent < more {
		return reason.AtCap{Need: d.need, Held: p.held + p.lent, Cap: p.ceiling}
	}

	r := &reason.NoGPUs{Need: c.Need, Devices: c.Devices, VRAM: c.VRAM, NoShare: c.NoShare, Alone: c.Alone}
	r.Packing = wishOf(c, p.gpus, pool.gpus)
	r.GPUs = make([]reason.GPU, len(pool.gpus))
	for n, i := range pool.gpus {
		r.GPUs[n] = p.useOf(&p.gpus[i], d)
	}
	idleNeeded := d.need - (usable - idle)
	if idle > 0 && p.budgets.left[idleBudget] < idleNeeded {
		r.LeaveFree = limits.LeaveFree
	}
	r.CapTaken = capped && underCap >= more && p.budgets.left[capBudget] < more
	return r
}

// useOf says how a GPU stands for a task.
func (p *planner) useOf(g *gpu, d demand) reason.GPU {
	if g.leftFor != nil {
		return reason.GPU{Use: reason.Left, For: holderOf(g.leftFor)}
	}
	if g.fits(d, p.in.Limits.PerGPU) {
		if r := p.reservationAgainst(g, d); r != nil {
			return reason.GPU{Use: reason.Held, For: r.holder()}
		}
		if g.idle {
			return reason.GPU{Use: reason.Idle}
		}
		return reason.GPU{Use: reason.HasRoom}
	}

	keptFromJoining := d.shares && !g.joinable || d.kind != 0
	tooFull := d.vram > 0 && g.Total > 0 && g.room < d.vram
	switch {
	case len(g.Claims) > 0 && !g.Claims[0].Mine:
		return reason.GPU{Use: reason.Claimed, User: g.Claims[0].User}
	case g.State != gpustate.Quiet && (g.tasks == 0 || keptFromJoining):
		return reason.GPU{Use: reason.Outside, Detail: g.Reason}
	case g.packed:
		return g.packedUse(d.kind)
	case g.joinable && tooFull:
		return reason.GPU{Use: reason.TooFull, Room: max(g.room, 0)}
	}
	return reason.GPU{Use: reason.OwnTasks}
}

// reservationAgainst finds the first reservation that keeps a task from a GPU, or nil.
func (p *planner) reservationAgainst(g *gpu, d demand) *reservation {
	for i := range p.reservations {
		r := &p.reservations[i]
		for b := range (g.draws & d.bound & r.budgets).all {
			// A budget that could spare this GPU alone may still be too small for the task.
			if p.budgets.left[b] < d.need {
				return r
			}
		}
	}
	return nil
}
