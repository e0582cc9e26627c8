package plan

import (
	"slices"

	"gpuqueue/gpustate"
)

// A pool is the GPUs that suit some tasks, whatever is on them now.
type pool struct {
	gpus       []int    // positions, in the preferred order
	attainable int      // how many of them no outside work blocks
	refused    []demand // what it could not meet
	hasFront   bool     // one of its tasks is at the front, so later ones get no reservation
}

// hasRefused reports whether the pool has refused a demand that asks no more than d.
// Budgets and free memory never grow during a plan, so it would refuse d too.
func (p *pool) hasRefused(d demand) bool {
	for _, earlier := range p.refused {
		if earlier.asksNoMoreThan(d) {
			return true
		}
	}
	return false
}

// noteRefusal remembers that d could not be met. It lowers d's size to the least that
// fits the same GPUs, so that one refusal answers many tasks of slightly different sizes.
func (p *pool) noteRefusal(d demand, gpus []gpu) {
	least := min(d.vram, 1)
	for _, i := range p.gpus {
		if room := gpus[i].room; room < d.vram {
			least = max(least, room+1)
		}
	}
	d.vram = min(least, d.vram)

	p.refused = slices.DeleteFunc(p.refused, d.asksNoMoreThan)
	p.refused = append(p.refused, d)
}

// pools finds a task's pool without a look at each GPU, which a long queue could not afford.
//
// Which GPUs suit a task depends on three things: how many of the machine's card sizes are too
// small for it, whether MIG slices will do, and its devices. The first two make a small number, its class.
type pools struct {
	gpus  []gpu
	order []int
	sizes []int64 // the cards' distinct sizes, ascending

	plain  []*pool          // by class, for tasks that name no device
	pinned map[string]*pool // by class and devices
	key    []byte           // reused, so that looking in pinned allocates nothing
}

func newPools(gpus []gpu, order []int) pools {
	var sizes []int64
	for i := range gpus {
		sizes = append(sizes, nominalSize(gpus[i].GPU))
	}
	slices.Sort(sizes)
	sizes = slices.Compact(sizes)
	classes := 2 * (len(sizes) + 1)
	return pools{gpus: gpus, order: order, sizes: sizes, plain: make([]*pool, classes), pinned: map[string]*pool{}}
}

func (ps *pools) of(c *Candidate) *pool {
	class := 0
	for _, size := range ps.sizes {
		if size < c.VRAM {
			class += 2
		}
	}
	if c.Need > 1 {
		class++
	}

	if len(c.Devices) == 0 {
		if ps.plain[class] == nil {
			ps.plain[class] = ps.newPool(c)
		}
		return ps.plain[class]
	}

	ps.key = append(ps.key[:0], byte(class))
	for _, word := range c.Devices {
		ps.key = append(append(ps.key, word...), 0)
	}
	found := ps.pinned[string(ps.key)]
	if found == nil {
		found = ps.newPool(c)
		ps.pinned[string(ps.key)] = found
	}
	return found
}

func (ps *pools) newPool(c *Candidate) *pool {
	p := &pool{}
	for _, i := range ps.order {
		g := &ps.gpus[i]
		if g.State == gpustate.Excluded || !wholeEnough(g.GPU, c.Need) {
			continue
		}
		if !isAmong(g.GPU, c.Devices) || !largeEnough(g.GPU, c.VRAM) {
			continue
		}
		p.gpus = append(p.gpus, i)
		if g.attainable() {
			p.attainable++
		}
	}
	return p
}
