package plan

import (
	"slices"

	"gpuqueue/gpustate"
)

// A forecast is what will happen on a machine that some tasks have left.
type forecast struct {
	Starts []Start            // the caller's
	served []*gpustate.Waiter // the waiters who get their GPUs, before the caller or after
	unused int                // the GPUs that nobody is on, or about to be
}

func newForecast(in Input) *forecast {
	p := place(in, promises{})
	f := &forecast{Starts: p.Starts}
	for _, w := range newLine(&in).waiters {
		if takesTurn(p, w) {
			f.served = append(f.served, w)
		}
	}
	for i := range p.gpus {
		// A GPU that settles is kept from queues, but not from those who work by hand.
		if g := &p.gpus[i]; g.idle || g.State == gpustate.Settling && g.tasks == 0 {
			f.unused++
		}
	}
	return f
}

// takesTurn reports whether a waiter gets its GPUs. If none were left for it, it takes them from what is still idle.
func takesTurn(p *planner, w *gpustate.Waiter) bool {
	need := max(w.Need, 1)
	// Only such a place says that limits are in its way. Any other may have none, or not the caller's.
	limited := w.Mine && isCapped(w)
	if slices.ContainsFunc(p.gpus, func(g gpu) bool { return g.leftFor == w }) {
		return !limited || p.budgets.left[idleBudget] >= 0 && p.budgets.left[ceilingBudget] >= 0
	}

	idle := slices.DeleteFunc(p.askedFor(w), func(i int) bool { return !p.gpus[i].idle })
	if limited || len(idle) < need {
		return false
	}
	for _, i := range idle[:need] {
		p.gpus[i].leaveFor(w)
	}
	return true
}

func (f *forecast) serves(w *gpustate.Waiter) bool { return slices.Contains(f.served, w) }

func (f *forecast) starts(c *Candidate) bool { return f.startOf(c) != nil }

// startOf returns the start of c, or nil.
func (f *forecast) startOf(c *Candidate) *Start {
	for i := range f.Starts {
		if f.Starts[i].Task == c {
			return &f.Starts[i]
		}
	}
	return nil
}
