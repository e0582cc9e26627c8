package plan

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/reason"
)

// This file places tasks with vram=auto. Package pack says what they need.

// packs reports whether c shares a GPU by what its kind is seen to use.
func (c *Candidate) packs() bool { return c.PackKind != 0 && !c.NoShare && !c.Alone }

// A packing is how a GPU stands for tasks that pack.
type packing struct {
	book     *pack.Book
	packed   bool       // some are on it, and no other task is
	measured bool       // the needs of all of those are known
	left     pack.Share // if so
}

func packingOf(g *gpustate.GPU, in *Input) packing {
	p := packing{book: in.Learned}
	var kinds []pack.Kind
	for _, c := range g.Claims {
		own := -1
		if c.Packed {
			own = occupantOf(c, g, in)
		}
		if own < 0 {
			return p
		}
		kinds = append(kinds, in.Running[own].PackKind)
	}
	p.packed = len(kinds) > 0
	p.left, p.measured = p.book.Left(g, kinds)
	return p
}

// isOpen reports whether some task that packs could join those on the GPU.
func (g *gpu) isOpen() bool {
	return g.packed && g.joinable && g.measured && g.State == gpustate.Quiet && !g.left.Spent()
}

// takes reports whether a task of a kind is expected to fit beside those on the GPU.
func (g *gpu) takes(kind pack.Kind) bool {
	if !g.isOpen() {
		return false
	}
	need, known := g.book.Expect(kind, g.GPU)
	return known && g.left.Holds(need)
}

// addPacked puts a task of a kind on the GPU.
func (g *gpu) addPacked(kind pack.Kind) {
	need, known := g.book.Expect(kind, g.GPU)
	g.packed = true
	g.measured = g.measured && known
	g.left = g.left.Without(need)
}

// anyPacked reports whether tasks that pack are on some of these GPUs. They could keep it busy for ever, by ending one at a time.
func anyPacked(gpus []gpu, positions []int) bool {
	return slices.ContainsFunc(positions, func(i int) bool { return gpus[i].packed })
}

// packedUse says why a task that packs cannot join those on the GPU.
func (g *gpu) packedUse(kind pack.Kind) reason.GPU {
	need, known := g.book.Expect(kind, g.GPU)
	switch {
	case !known:
		return reason.GPU{Use: reason.OwnTasks}
	case !g.measured:
		return reason.GPU{Use: reason.Measuring}
	case need.Memory > g.left.Memory:
		return reason.GPU{Use: reason.TooFull, Room: max(g.left.Memory, 0)}
	case need.Load > g.left.Load:
		return reason.GPU{Use: reason.TooBusy, Load: max(g.left.Load, 0)}
	}
	return reason.GPU{Use: reason.OwnTasks}
}

// wishOf says what a task with vram=auto waits for, by the first of these GPUs on whose model it has been measured.
func wishOf(c *Candidate, gpus []gpu, positions []int) *reason.Packing {
	if c.PackKind == 0 {
		return nil
	}
	for _, i := range positions {
		if need, known := gpus[i].book.Expect(c.PackKind, gpus[i].GPU); known {
			return &reason.Packing{Memory: need.Memory, Load: need.Load}
		}
	}
	return &reason.Packing{}
}

// PackedPerCard says how many tasks like c should run side by side, going by the machine's first card.
func PackedPerCard(c *Candidate, in *Input) int {
	if len(in.Survey.GPUs) == 0 {
		return 1
	}
	return in.Learned.PerCard(c.PackKind, &in.Survey.GPUs[0])
}
