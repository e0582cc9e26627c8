package plan

import (
	"cmp"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"gpuqueue/gpustate"
)

// A planner places tasks on one machine.
//
// All that can keep a task off a GPU with room is a budget: the cap,
// --leave-free, and what each reservation can spare. A GPU draws on some
// budgets, a task is bound by some, and the task may take the GPU while every
// budget in both sets has something left.
type planner struct {
	*tally
	slots []slot
	order []int // positions in slots, as --order prefers them
	open  bool  // some task could still start
	held  int   // GPUs that count toward the cap
	reach int   // the most GPUs that the limits allow once all claims have ended

	left  [64]int // what remains of each budget
	spent budgets // those with nothing left

	reservations []reservation
	line         line
	pools        pools
}

// budgets is a set of positions in planner.left.
type budgets uint64

const (
	capBudget, idleBudget = 0, 1

	ownLimits budgets = 1<<capBudget | 1<<idleBudget
	unlimited         = math.MaxInt32
)

// A slot is a GPU as it will be after the starts decided so far.
type slot struct {
	*gpustate.GPU
	idle     bool
	mine     bool
	joinable bool  // a task that shares may land beside what is on it
	unsized  bool  // a task on it declared no vram
	tasks    int   // claims and starts
	room     int64 // bytes that nobody has declared or taken
	draws    budgets
	free     expectation      // when its tasks will have ended
	covered  bool             // one of this queue's reservations could use it
	urgent   bool             // one of those is an urgent task's
	turn     *gpustate.Waiter // who it is left for
}

func newPlanner(t *tally) *planner {
	in := t.in
	p := &planner{tally: t, slots: make([]slot, len(in.Survey.GPUs)), order: preferred(in)}
	idle := 0
	for i := range p.slots {
		s := &p.slots[i]
		*s = newSlot(&in.Survey.GPUs[i], in)
		if s.mine {
			p.held++
		}
		if s.idle {
			idle++
		}
	}
	p.setBudget(capBudget, unlimited)
	if in.Limits.MaxPerUser > 0 {
		p.setBudget(capBudget, in.Limits.MaxPerUser-p.held)
	}
	p.setBudget(idleBudget, idle-in.Limits.LeaveFree)
	p.line, p.pools = newLine(in), newPools(in.Survey.GPUs)
	p.refresh()
	return p
}

func newSlot(g *gpustate.GPU, in *Input) slot {
	s := slot{GPU: g, idle: g.Idle(), mine: g.Mine, tasks: len(g.Claims), free: expectFree(g, in)}
	outside := g.State == gpustate.Occupied || g.State == gpustate.Settling
	s.joinable = !g.Exclusive && (g.State == gpustate.Quiet || outside && in.Limits.ShareWithOthers)
	var booked int64
	for _, c := range g.Claims {
		s.joinable = s.joinable && c.Mine && c.Shared
		s.unsized = s.unsized || c.VRAM == 0
		booked += max(c.VRAM, c.Used)
	}
	// The card's own figure covers memory that could not be traced to a claim.
	s.room = g.Usable - max(booked+g.Outside, g.Used)
	if !g.Mine {
		s.draws |= 1 << capBudget
	}
	if s.idle {
		s.draws |= 1 << idleBudget
	}
	return s
}

// preferred sorts the GPUs as --order asks.
func preferred(in *Input) []int {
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

func (p *planner) setBudget(b, left int) {
	if p.left[b] = left; left <= 0 {
		p.spent |= 1 << b
	}
}

// refresh brings up to date what depends on the starts so far.
func (p *planner) refresh() {
	p.giveTurns()
	p.open, p.reach = false, p.allowedAt(forever, expectedEnd)
	for i := range p.slots {
		s := &p.slots[i]
		if s.draws&ownLimits&p.spent == 0 && (s.idle || p.admits(s, demand{shares: true, vram: 1})) {
			p.open = true
		}
	}
}

// A demand is all that placement needs to know of a task, given its pool.
type demand struct {
	need   int
	vram   int64 // 0 unless it shares
	shares bool
	bound  budgets
}

func (p *planner) demandOf(c *Candidate, reservations []reservation) demand {
	d := demand{need: max(c.Need, 1), bound: ownLimits}
	if !c.NoShare && !c.Alone && (c.VRAM > 0 || p.in.Limits.PerGPU > 1) {
		d.shares, d.vram = true, c.VRAM
	}
	if len(reservations) > 0 {
		e := expect(c, p.in.History)
		for i := range reservations {
			if r := &reservations[i]; !r.admits(c, e) {
				d.bound |= r.budgets
			}
		}
	}
	return d
}

// within reports whether d can start wherever other can.
func (d demand) within(other demand) bool {
	return d.need <= other.need && d.bound&^other.bound == 0 &&
		(!other.shares || d.shares && d.vram <= other.vram && (d.vram == 0) == (other.vram == 0))
}

// admits reports whether a task may land beside what is on a GPU.
func (p *planner) admits(s *slot, d demand) bool {
	perGPU := p.in.Limits.PerGPU
	switch {
	case !d.shares || !s.joinable:
		return false
	case perGPU > 1 && s.tasks >= perGPU, perGPU <= 1 && s.unsized:
		return false
	case s.State != gpustate.Quiet:
		return d.vram > 0 && d.vram <= s.room
	case s.Total == 0:
		return perGPU > 1
	}
	return max(d.vram, 1) <= s.room
}

// tryStart starts c if it fits.
func (p *planner) tryStart(c *Candidate, pool *pool) bool {
	d := p.demandOf(c, p.reservations)
	for _, earlier := range pool.refused {
		if earlier.within(d) {
			return false // budgets and room only shrink, so a refusal stands
		}
	}
	gpus := p.choose(d, max(d.need, c.MaxGPUs), pool)
	if gpus == nil {
		d.vram = p.leastRefused(d.vram, pool)
		pool.refused = append(slices.DeleteFunc(pool.refused, d.within), d)
		return false
	}
	start := Start{Task: c, GPUs: gpus, Shared: d.shares}
	ends := expect(c, p.in.History)
	for _, i := range gpus {
		s := &p.slots[i]
		start.Joins = start.Joins || !s.idle
		start.Shared = start.Shared && !s.Exclusive
		for b := s.draws & d.bound; b != 0; b &= b - 1 {
			p.setBudget(b.first(), p.left[b.first()]-1)
		}
		if !s.mine {
			p.held++
		}
		if s.tasks == 0 {
			p.line.holds++
		}
		s.draws &^= d.bound
		s.idle, s.mine, s.tasks = false, true, s.tasks+1
		s.unsized, s.room = s.unsized || c.VRAM == 0, s.room-c.VRAM
		s.free = s.free.later(ends)
	}
	for _, i := range gpus {
		p.slots[i].joinable = start.Shared
	}
	p.add(start)
	p.line.since = p.in.Now
	p.refresh()
	return true
}

// leastRefused lowers a size to the least that fits no more GPUs, so that one refusal answers many tasks.
func (p *planner) leastRefused(vram int64, pool *pool) int64 {
	least := min(vram, 1)
	for _, i := range pool.gpus {
		if room := p.slots[i].room; room < vram {
			least = max(least, room+1)
		}
	}
	return min(least, vram)
}

func (b budgets) first() int { return bits.TrailingZeros64(uint64(b)) }

// choose picks between d.need and most GPUs, or none.
func (p *planner) choose(d demand, most int, pool *pool) []int {
	var buffer [16]int
	usable, cards := buffer[:0], 0
	for _, i := range pool.gpus {
		if s := &p.slots[i]; s.draws&d.bound&p.spent == 0 && (s.idle || p.admits(s, d)) {
			usable = append(usable, i)
			if s.idle && !s.Slice {
				cards++
			}
		}
	}
	if len(usable) < d.need {
		return nil
	}
	if most == 1 || d.need == 1 && cards < 2 {
		return []int{slices.MinFunc(usable, func(a, b int) int { return p.slots[a].crowding() - p.slots[b].crowding() })}
	}
	usable = slices.DeleteFunc(usable, func(i int) bool { return p.slots[i].Slice })
	var best []int
	var least cost
	for _, seed := range usable {
		set, total := p.grow(seed, usable, d, most)
		if len(set) >= d.need && (best == nil || better(set, total, best, least)) {
			best, least = set, total
		}
	}
	slices.Sort(best)
	return best
}

// crowding ranks an idle GPU first, then the user's own with the fewest tasks, then a colleague's.
func (s *slot) crowding() int {
	if s.State != gpustate.Quiet {
		return 1000 + s.tasks
	}
	return s.tasks
}

// A cost ranks sets of GPUs: by crowding, then pairs of unlike models, then distance.
type cost [3]int

func (c cost) less(other cost) bool { return slices.Compare(c[:], other[:]) < 0 }

// better prefers the larger set, unless sharing made it so.
func better(a []int, costA cost, b []int, costB cost) bool {
	if costA[0] == costB[0] && len(a) != len(b) {
		return len(a) > len(b)
	}
	return costA.less(costB)
}

// grow adds to seed the GPU that costs least, for as long as the budgets allow.
// A range grows beyond its least on idle GPUs only.
func (p *planner) grow(seed int, usable []int, d demand, most int) (set []int, total cost) {
	left, spent := p.left, p.spent
	next, step := seed, cost{p.slots[seed].crowding()}
	for next >= 0 {
		set = append(set, next)
		for k := range total {
			total[k] += step[k]
		}
		for b := p.slots[next].draws & d.bound; b != 0; b &= b - 1 {
			if left[b.first()]--; left[b.first()] <= 0 {
				spent |= 1 << b.first()
			}
		}
		next = -1
		for _, i := range usable {
			s := &p.slots[i]
			if len(set) == most || len(set) >= d.need && !s.idle || s.draws&d.bound&spent != 0 || slices.Contains(set, i) {
				continue
			}
			if c := p.costBeside(s, set); next < 0 || c.less(step) {
				next, step = i, c
			}
		}
	}
	return set, total
}

func (p *planner) costBeside(s *slot, set []int) cost {
	c := cost{s.crowding()}
	for _, j := range set {
		if s.Name != p.slots[j].Name {
			c[1]++
		}
		if j < len(s.Distance) {
			c[2] += s.Distance[j]
		}
	}
	return c
}
