package plan

import "slices"

// choose picks between d.need and most GPUs of a pool, or none.
func (p *planner) choose(d demand, most int, pool *pool) []int {
	var buffer [16]int // spares an allocation on all but the largest machines
	usable := buffer[:0]
	idleCards := 0
	for _, i := range pool.gpus {
		g := &p.gpus[i]
		if !p.mayTake(g, d) {
			continue
		}
		usable = append(usable, i)
		if g.idle && !g.Slice {
			idleCards++
		}
	}
	if len(usable) < d.need {
		return nil
	}

	getsOne := most == 1 || d.need == 1 && idleCards < 2
	if getsOne {
		return []int{slices.MinFunc(usable, func(a, b int) int { return p.gpus[a].crowding() - p.gpus[b].crowding() })}
	}

	// Trying every set would cost too much, so one set is grown from each card.
	cards := slices.DeleteFunc(usable, func(i int) bool { return p.gpus[i].Slice })
	var best gpuSet
	for _, first := range cards {
		set := p.grow(first, cards, d, most)
		if len(set.gpus) >= d.need && (best.gpus == nil || set.betterThan(best)) {
			best = set
		}
	}
	slices.Sort(best.gpus)
	return best.gpus
}

// grow starts from one GPU and adds the one that costs least, for as long as the budgets allow.
// A range grows beyond its least on idle GPUs only.
func (p *planner) grow(first int, usable []int, d demand, most int) gpuSet {
	var set gpuSet
	budgets := p.budgets // a copy, since this set may not be chosen
	next := first
	nextCost := p.costBeside(first, nil)
	for next >= 0 {
		set.gpus = append(set.gpus, next)
		set.cost.add(nextCost)
		budgets.charge(p.gpus[next].draws & d.bound)
		if len(set.gpus) == most {
			break
		}

		next = -1
		hasEnough := len(set.gpus) >= d.need
		for _, i := range usable {
			g := &p.gpus[i]
			if hasEnough && !g.idle {
				continue
			}
			if !budgets.allow(g.draws&d.bound) || slices.Contains(set.gpus, i) {
				continue
			}
			if c := p.costBeside(i, set.gpus); next < 0 || c.less(nextCost) {
				next = i
				nextCost = c
			}
		}
	}
	return set
}

// costBeside is what adding a GPU to others costs.
func (p *planner) costBeside(i int, others []int) cost {
	g := &p.gpus[i]
	c := cost{crowding: g.crowding()}
	for _, j := range others {
		if g.Name != p.gpus[j].Name {
			c.unlike++
		}
		if j < len(g.Distance) {
			c.distance += g.Distance[j]
		}
	}
	return c
}

// A gpuSet is some GPUs that one task could get.
type gpuSet struct {
	gpus []int
	cost cost
}

// betterThan prefers the less crowded set, then the larger, then the one that costs less.
func (s gpuSet) betterThan(other gpuSet) bool {
	if s.cost.crowding == other.cost.crowding && len(s.gpus) != len(other.gpus) {
		return len(s.gpus) > len(other.gpus)
	}
	return s.cost.less(other.cost)
}

// A cost ranks sets of GPUs. Each field counts only where those above it are equal.
type cost struct {
	crowding int
	unlike   int // pairs of different models
	distance int // summed over all pairs
}

func (c *cost) add(other cost) {
	c.crowding += other.crowding
	c.unlike += other.unlike
	c.distance += other.distance
}

func (c cost) less(other cost) bool {
	switch {
	case c.crowding != other.crowding:
		return c.crowding < other.crowding
	case c.unlike != other.unlike:
		return c.unlike < other.unlike
	}
	return c.distance < other.distance
}
