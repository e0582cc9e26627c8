package plan

import (
	"maps"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/reason"
)

// Borrowing is --borrow. The zero value keeps the cap. The ledger stores it.
//
// A preemptible task that starts under it has a loan, and counts toward the cap only for others that
// have one. The cap is filled with the user's other work first, then with these tasks from the oldest on.
// Those for which no room is left are on borrowed GPUs.
type Borrowing struct {
	On        bool `json:"on"`
	LeaveFree int  `json:"leave_free,omitzero"` // idle GPUs that borrowing leaves, if Limits leave fewer
	Most      int  `json:"most,omitzero"`       // a cap that may not be passed; 0 for none

	Suspended bool `json:"-"` // for now what is borrowed goes back, and no task passes a waiter for being preemptible

	// limit is a second such cap, that of `gpuqueue limit`. It is in no loan, since a loan would outlast it.
	limit int
}

// Within returns the borrowing that never takes the user beyond a number of GPUs.
func (b Borrowing) Within(most int) Borrowing {
	b.limit = lowerCap(b.limit, most)
	return b
}

// LimitsFor returns the limits beyond which a task is Impossible.
func (b Borrowing) LimitsFor(c *Candidate, limits Limits) Limits {
	if b.On && c.Preemptible && limits.MaxPerUser > 0 && c.Need > limits.MaxPerUser {
		limits.MaxPerUser = b.Most
		limits.LeaveFree = max(limits.LeaveFree, b.LeaveFree)
	}
	return limits
}

// lowerCap returns the lower of two caps, where 0 is none.
func lowerCap(a, b int) int {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// loanFor returns the terms on which c would start.
func loanFor(c *Candidate, in *Input) gpurule.Loan {
	if !in.Borrowing.On || !c.Preemptible {
		return gpurule.Loan{}
	}
	return gpurule.Loan{Cap: in.Limits.MaxPerUser, Most: in.Borrowing.Most}
}

// leftIdle says how many GPUs borrowing leaves idle.
func leftIdle(in *Input) int { return max(in.Limits.LeaveFree, in.Borrowing.LeaveFree) }

// ceilingOf says how many GPUs the user may hold with what is borrowed, or 0 for any number.
func ceilingOf(in *Input) int {
	most := lowerCap(in.Borrowing.Most, in.Borrowing.limit)
	for i := range in.Survey.GPUs {
		for _, c := range in.Survey.GPUs[i].Claims {
			if c.Mine {
				most = lowerCap(most, c.Loan.Most)
			}
		}
	}
	return most
}

// onLoan reports whether all that is on a GPU has a loan.
func onLoan(g *gpustate.GPU) bool {
	return len(g.Claims) > 0 && !slices.ContainsFunc(g.Claims, func(c gpustate.Claim) bool { return !c.Loan.Given() })
}

func isBorrowed(g *gpustate.GPU) bool {
	return slices.ContainsFunc(g.Claims, func(c gpustate.Claim) bool { return c.Loan.Borrowed })
}

func justServed(w gpustate.Waiter) bool { return slices.Contains(w.UUIDs, gpurule.ServedMark) }

// AnyBorrowed reports whether some user's task is on borrowed GPUs.
func AnyBorrowed(gpus []gpustate.GPU) bool {
	return slices.ContainsFunc(MarkBorrowed(gpus), func(g gpustate.GPU) bool { return isBorrowed(&g) })
}

// MarkBorrowed returns GPUs whose claims say whether they are borrowed, for all users. It does not change them.
func MarkBorrowed(gpus []gpustate.GPU) []gpustate.GPU {
	tenants := withLoans(gpus)
	if len(tenants) == 0 {
		return gpus
	}
	gpus = slices.Clone(gpus)
	within := map[string][]int{} // by user, the GPUs that count toward their cap so far
	for _, t := range tenants {
		held, known := within[t.claim.User]
		if !known {
			held = heldWithoutLoans(gpus, t.claim)
		}
		with := slices.Compact(slices.Sorted(slices.Values(slices.Concat(held, t.gpus))))
		borrowed := len(with) > max(len(held), t.claim.Loan.Cap)
		within[t.claim.User] = with
		if borrowed {
			within[t.claim.User] = held
		}
		for _, i := range t.gpus {
			changeLoan(&gpus[i], t.claim, func(l *gpurule.Loan) { l.Borrowed = borrowed })
		}
	}
	return gpus
}

// heldWithoutLoans lists the GPUs that the user of a claim holds for other work than tasks with a loan.
func heldWithoutLoans(gpus []gpustate.GPU, of gpustate.Claim) (held []int) {
	for i := range gpus {
		g := &gpus[i]
		claimed := func(c gpustate.Claim) bool { return c.User == of.User }
		byHand := func(p gpustate.Process) bool { return p.User == of.User && isWork(g, p) }
		holds := of.Mine && g.Mine || slices.ContainsFunc(g.Claims, claimed) || slices.ContainsFunc(g.Processes, byHand)
		if holds && !onLoan(g) {
			held = append(held, i)
		}
	}
	return held
}

// changeLoan gives a GPU a copy of its claims, in which the loan of one task is changed.
func changeLoan(g *gpustate.GPU, of gpustate.Claim, change func(*gpurule.Loan)) {
	g.Claims = slices.Clone(g.Claims)
	for n := range g.Claims {
		if sameTask(g.Claims[n], of) {
			change(&g.Claims[n].Loan)
		}
	}
}

// withBorrowed marks what is borrowed. A task that `set` has made no longer preemptible has lost its loan.
// After a restart without --borrow so has one within the cap, or the runner's next task would take its place there.
func withBorrowed(in Input) Input {
	in = withoutLoans(in, func(o *Occupant, _ gpurule.Loan) bool { return !o.Preemptible })
	in.Survey.GPUs = MarkBorrowed(in.Survey.GPUs)
	if in.Borrowing.On {
		return in
	}
	return withoutLoans(in, func(o *Occupant, l gpurule.Loan) bool { return !l.Borrowed && !o.Debt.Borrowed })
}

// withoutLoans takes the loans from some of the caller's tasks.
func withoutLoans(in Input, loses func(*Occupant, gpurule.Loan) bool) Input {
	for _, t := range withLoans(in.Survey.GPUs) {
		own := occupantOf(t.claim, &in.Survey.GPUs[t.gpus[0]], &in)
		if own < 0 || !loses(&in.Running[own], t.claim.Loan) {
			continue
		}
		in.Survey.GPUs = slices.Clone(in.Survey.GPUs)
		for _, i := range t.gpus {
			changeLoan(&in.Survey.GPUs[i], t.claim, func(l *gpurule.Loan) { *l = gpurule.Loan{} })
		}
	}
	return in
}

// forEndedLoans gives back what an earlier runner borrowed, if this one does not borrow.
func (k *clearing) forEndedLoans() {
	if k.in.Borrowing.On {
		return
	}
	for _, t := range k.staying(func(t *tenant) bool { return t.own != nil && t.borrowed }) {
		k.send(t, reason.BorrowingEnded, nil)
	}
}

// A Debt says to whom an attempt of a preemptible task gives way, beyond those to whom all do. The caller keeps it.
type Debt struct {
	Borrowed    bool // it is on borrowed GPUs
	HasBorrowed bool // it is or was, so it keeps no other task of the user's from the cap
	// Passed has, by user, the Since of the waiters who were in line when it took GPUs that it could
	// not else have had. An attempt that is no longer borrowed so stands in the way of nobody who
	// waited while it was: they might have had the room under the cap that it has moved into.
	Passed map[string]time.Time
}

// passing returns the debt with some more waiters.
func (d Debt) passing(waiters ...*gpustate.Waiter) Debt {
	for _, w := range waiters {
		if since, known := d.Passed[w.User]; known && (!w.Mine || !w.Since.After(since)) {
			continue
		}
		passed := map[string]time.Time{}
		maps.Copy(passed, d.Passed)
		passed[w.User] = w.Since
		d.Passed = passed
	}
	return d
}

// newDebts returns the debts of the caller's running tasks that have changed, by id.
func newDebts(in *Input, tenants []*tenant) map[int64]Debt {
	var debts map[int64]Debt
	colleagues := slices.DeleteFunc(newLine(in).waiters, func(w *gpustate.Waiter) bool { return w.Mine })
	for _, t := range tenants {
		// An attempt without a loan in sight has ended, or is on another machine.
		if t.own == nil || !t.claim.Loan.Given() && t.own.Preemptible {
			continue
		}
		old := t.own.Debt
		debt := Debt{Borrowed: t.borrowed, HasBorrowed: old.HasBorrowed || t.borrowed, Passed: old.Passed}
		if t.borrowed || old.Borrowed {
			debt = debt.passing(colleagues...)
		}
		if debt.Borrowed == old.Borrowed && debt.HasBorrowed == old.HasBorrowed && len(debt.Passed) == len(old.Passed) {
			continue
		}
		if debts == nil {
			debts = map[int64]Debt{}
		}
		debts[t.own.ID] = debt
	}
	return debts
}

// A borrower offers what is still idle to the preemptible tasks that the cap has held back.
type borrower struct{ *planner }

// borrowLimits bind a task that borrows.
const borrowLimits budgetSet = 1<<idleBudget | 1<<ceilingBudget | 1<<spareBudget | 1<<askedBudget

func (b borrower) offerGPUs() {
	b.openBudgets()
	smallest := demand{shares: true, vram: 1, bound: borrowLimits}
	roomLeft := b.hasRoomFor(smallest)
	for _, c := range b.in.Waiting {
		if !roomLeft {
			break
		}
		if b.started[c] || !b.ready(c) {
			continue
		}
		if b.mustWaitForRoom(c) {
			break
		}
		if c.Preemptible && b.tryStart(c, b.pools.of(c), b.demandOf(c)) {
			start := &b.Starts[len(b.Starts)-1]
			start.Debt.Borrowed = b.budgets.left[loanBudget] < 0
			start.Debt.HasBorrowed = start.Debt.Borrowed
			roomLeft = b.hasRoomFor(smallest)
		} else if b.in.Limits.Patience == 0 {
			break
		}
	}

	if b.started[b.Next] {
		b.Next = nil
		if i := slices.IndexFunc(b.in.Waiting, func(c *Candidate) bool { return !b.started[c] && b.ready(c) }); i >= 0 {
			b.Next = b.in.Waiting[i]
		}
	}
}

// openBudgets keeps from borrowers whatever anyone in line asks for, and what is to be left idle.
// Even a waiter who cannot start yet may have smaller tasks, or be gathering GPUs.
func (b borrower) openBudgets() {
	spare := -leftIdle(b.in)
	for i := range b.gpus {
		g := &b.gpus[i]
		g.joinable = g.joinable || g.joinableOnLoan
		switch {
		case b.isAskedFor(g):
			g.draws.add(askedBudget)
		case g.idle:
			g.draws.add(spareBudget)
			spare++
		}
	}
	b.budgets.set(askedBudget, 0)
	b.budgets.set(spareBudget, spare)
}

func (b borrower) isAskedFor(g *gpu) bool {
	for i := range b.in.Survey.Waiters {
		w := &b.in.Survey.Waiters[i]
		// What is borrowed is no obstacle to a queue of the user's that other work keeps from the cap.
		atCap := w.Mine && !w.Foreground && isCapped(w) && b.budgets.left[capBudget] < w.Need
		if slices.Contains(w.UUIDs, comingMark) || !atCap && asksFor(w, g.GPU, b.in.Limits) {
			return true
		}
	}
	return false
}

// mustWaitForRoom reports whether room is coming for a task that has more right to it than c.
func (b borrower) mustWaitForRoom(c *Candidate) bool {
	return slices.ContainsFunc(b.coming.starts, func(s Start) bool {
		return len(s.GPUs) > 0 && (!s.Debt.Borrowed || b.in.compare(s.Task, c) < 0)
	})
}

// demandOf is c's demand as a borrower.
func (b borrower) demandOf(c *Candidate) demand {
	d := b.planner.demandOf(c, nil)
	d.bound = borrowLimits
	for i := range b.reservations {
		if r := &b.reservations[i]; r.rule == passNever && !r.coming && r.task != c {
			d.bound |= r.budgets
		}
	}
	return d
}

// whyNot says why a task that the cap holds back does not borrow.
func (b borrower) whyNot(atCap reason.AtCap, pool *pool) reason.Reason {
	why := reason.CannotBorrow{AtCap: atCap, Suspended: b.in.Borrowing.Suspended}
	idle := 0
	for _, i := range pool.gpus {
		if g := &b.gpus[i]; g.idle || g.leftFor != nil {
			idle++
			why.Asked = why.Asked || b.isAskedFor(g)
		}
	}
	if b.budgets.left[ceilingBudget] < atCap.Need {
		why.Most = b.ceiling
	}
	if idle >= atCap.Need {
		why.LeaveFree = leftIdle(b.in)
	}
	return why
}
