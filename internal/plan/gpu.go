package plan

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"gpuqueue/gpustate"
)

// A gpu is one GPU of the survey, as it will be after the starts decided so far.
type gpu struct {
	*gpustate.GPU
	idle           bool
	mine           bool        // it counts toward the user's cap
	lent           bool        // it counts only for tasks with a loan, since nothing else is on it
	joinable       bool        // a task that shares may land beside what is on it
	joinableOnLoan bool        // the same for a borrowed GPU, which only a borrower joins
	unsized        bool        // a task on it declared no vram
	tasks          int         // claims and starts
	room           int64       // bytes that nobody has declared or taken
	free           expectation // when its tasks will have ended
	draws          budgetSet   // what taking it costs
	packing

	reserved       bool             // a task of this queue has a reservation that could use it
	reservedUrgent bool             // the same, for the reservation of an urgent task
	leftFor        *gpustate.Waiter // who is to have it; it then counts as not idle
}

// newGPU takes a GPU of the survey. first is the first candidate that is ready, or nil.
func newGPU(read *gpustate.GPU, in *Input, first *Candidate) gpu {
	g := gpu{GPU: read, idle: read.Idle(), tasks: len(read.Claims), free: expectFree(read, in, first)}
	g.lent = read.Mine && onLoan(read)
	g.mine = read.Mine && !g.lent
	outside := g.State == gpustate.Occupied || g.State == gpustate.Settling
	g.joinable = !g.Exclusive && (g.State == gpustate.Quiet || outside && in.Limits.ShareWithOthers)

	g.packing = packingOf(read, in)

	var booked int64
	for _, c := range g.Claims {
		g.joinable = g.joinable && c.Mine && (c.Shared || g.packed)
		g.unsized = g.unsized || c.VRAM == 0
		booked += max(c.VRAM, c.Used)
	}
	// The card's own figure covers memory that could not be traced to a claim.
	g.room = g.Usable - max(booked+g.Outside, g.Used)

	if isBorrowed(read) {
		leaving := func(o Occupant) bool { return o.Leaving && slices.Contains(o.UUIDs, g.UUID) }
		g.joinableOnLoan = g.joinable && !slices.ContainsFunc(in.Running, leaving)
		g.joinable = false
	}

	if !g.mine {
		g.draws.add(capBudget)
	}
	if !read.Mine {
		g.draws.add(loanBudget)
		g.draws.add(ceilingBudget)
	}
	if g.idle {
		g.draws.add(idleBudget)
	}
	return g
}

// attainable reports whether the GPU will be idle once its claims have ended.
// One that is only slow to answer, or not yet left by a task that has ended, is expected to settle too.
func (g *gpu) attainable() bool {
	return g.State == gpustate.Quiet || g.State == gpustate.Settling || g.Settles > 0
}

// canJoin reports whether a task may land beside what is on the GPU, under --per-gpu.
func (g *gpu) canJoin(d demand, perGPU int) bool {
	switch {
	case perGPU > 1 && g.tasks >= perGPU:
		return false
	case g.packed:
		return d.kind != 0 && g.takes(d.kind)
	case !d.shares || !g.joinable:
		return false
	case perGPU <= 1 && g.unsized:
		return false
	case g.State != gpustate.Quiet: // beside outside work, only a declared size will do
		return d.vram > 0 && d.vram <= g.room
	case g.Total == 0: // the card does not tell its memory
		return perGPU > 1
	}
	return max(d.vram, 1) <= g.room
}

// fits reports whether a task could run on the GPU, budgets aside.
func (g *gpu) fits(d demand, perGPU int) bool { return g.idle || g.canJoin(d, perGPU) }

// leaveFor sets the GPU aside for a waiter.
func (g *gpu) leaveFor(w *gpustate.Waiter) {
	g.leftFor = w
	g.idle = false
	g.joinable = false
	g.free = expectation{} // nothing is known of the waiter's task
}

// add puts a task on the GPU.
func (g *gpu) add(start Start, takes expectation) {
	c := start.Task
	g.idle = false
	g.mine = g.mine || !start.Loan.Given()
	g.lent = !g.mine
	g.joinable = start.Shared || start.Packed
	if start.Packed {
		g.addPacked(c.PackKind)
	}
	g.unsized = g.unsized || c.VRAM == 0
	g.tasks++
	g.room -= c.VRAM
	g.free = g.free.later(takes)
}

// crowding ranks an idle GPU first, then the user's own with the fewest tasks, then one with outside work.
func (g *gpu) crowding() int {
	const worseThanAnyOwn = 1000
	if g.State != gpustate.Quiet {
		return worseThanAnyOwn + g.tasks
	}
	return g.tasks
}

// preferredOrder returns the positions of the GPUs, sorted as --order asks.
func preferredOrder(in *Input) []int {
	gpus := in.Survey.GPUs
	order := make([]int, len(gpus))
	for i := range order {
		order[i] = i
	}
	switch in.Limits.Order {
	case "last":
		slices.Reverse(order)
	case "random":
		order = rand.New(rand.NewPCG(in.Seed, 0)).Perm(len(gpus))
	case "load":
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(max(gpus[a].Load, 0), max(gpus[b].Load, 0)) })
	case "memory":
		slices.SortStableFunc(order, func(a, b int) int {
			return cmp.Compare(gpus[b].Usable-gpus[b].Used, gpus[a].Usable-gpus[a].Used)
		})
	}
	return order
}
