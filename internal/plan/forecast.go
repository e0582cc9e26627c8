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
	freed  int                // the GPUs that those tasks had
}

func newForecast(in Input, gone []*tenant) *forecast {
	in = without(in, gone)
	p := place(in, promises{})
	f := &forecast{Starts: p.Starts}
	for _, t := range gone {
		f.freed += len(t.gpus)
	}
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
	// Only such a place says that the user's cap is in its way. Any other may have none, or not the caller's.
	capped := w.Mine && isCapped(w)
	spare := -leftFreeBy(w)
	for i := range p.gpus {
		if g := &p.gpus[i]; g.idle || g.leftFor == w || idleForOthers(g) && g.leftFor == nil && asksFor(w, g.GPU, p.in.Limits) {
			spare++
		}
	}
	if spare < need {
		return false
	}
	if slices.ContainsFunc(p.gpus, func(g gpu) bool { return g.leftFor == w }) {
		return !capped || p.budgets.left[ceilingBudget] >= 0
	}

	idle := slices.DeleteFunc(p.askedFor(w), func(i int) bool { return !idleForOthers(&p.gpus[i]) })
	if capped || len(idle) < need {
		return false
	}
	for _, i := range idle[:need] {
		p.gpus[i].leaveFor(w)
	}
	return true
}

// idleForOthers reports whether a GPU is idle for a waiter who asks for it. The caller's own settings may rule it out.
func idleForOthers(g *gpu) bool {
	ruledOut := g.State != gpustate.Quiet && g.Settles == 0 && !busyForAll(g.GPU)
	return g.idle || g.tasks == 0 && ruledOut
}

func (f *forecast) serves(w *gpustate.Waiter) bool { return slices.Contains(f.served, w) }

func (f *forecast) starts(c *Candidate) bool { return f.startOf(c) != nil }

// displaces reports whether c starts here in place of a task that goes before it, and starts in another forecast.
// That task will have its GPUs, whatever a plan for an emptier machine says.
func (f *forecast) displaces(other *forecast, c *Candidate, in *Input) bool {
	own := f.startOf(c)
	isOwn := func(i int) bool { return slices.Contains(own.GPUs, i) }
	return slices.ContainsFunc(other.Starts, func(s Start) bool {
		hasTheCap := own.Loan.Given() && !s.Task.Preemptible // c may just have given way to it
		goesBefore := in.compare(s.Task, c) < 0 || hasTheCap || own.Debt.Borrowed && !s.Debt.Borrowed
		takesDevice := len(c.Devices) > 0 && slices.ContainsFunc(s.GPUs, isOwn)
		return goesBefore && (takesDevice || !f.starts(s.Task)) && slices.Contains(in.Waiting, s.Task)
	})
}

// startOf returns the start of c, or nil.
func (f *forecast) startOf(c *Candidate) *Start {
	for i := range f.Starts {
		if f.Starts[i].Task == c {
			return &f.Starts[i]
		}
	}
	return nil
}
