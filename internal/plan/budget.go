package plan

import (
	"math"
	"math/bits"
)

// A budget is a number of GPUs that may still be taken. The value names one; budgets holds the numbers.
//
// Everything that can keep a task off a GPU that has room for it is a budget: the cap,
// --leave-free, and two for each reservation. Each GPU draws on some budgets, and each task is
// bound by some. The task may take the GPU while every budget in both sets has something left,
// and taking it costs each of those one. The sets are bits, so that test is one operation.
type budget int

const (
	capBudget  budget = iota // GPUs that the user may still add under the cap
	idleBudget               // idle GPUs beyond --leave-free

	// These are for --borrow (borrow.go).
	loanBudget    // as capBudget, but for tasks with a loan, which count those of each other too
	ceilingBudget // GPUs that the user may still add, borrowed or not
	spareBudget   // idle GPUs that may be borrowed
	askedBudget   // always empty; the GPUs that someone in line asks for draw on it

	firstReservationBudget
	maxBudgets = 64

	unlimited = math.MaxInt32
)

// A budgetSet has one bit for each budget.
type budgetSet uint64

const (
	// ownLimits bind every task without a loan, and loanLimits one with a loan that does not borrow.
	ownLimits  budgetSet = 1<<capBudget | 1<<idleBudget | 1<<ceilingBudget
	loanLimits budgetSet = 1<<loanBudget | 1<<idleBudget | 1<<ceilingBudget
)

func (s *budgetSet) add(b budget) { *s |= 1 << b }

// all yields the budgets in the set.
func (s budgetSet) all(yield func(budget) bool) {
	for ; s != 0; s &= s - 1 {
		if !yield(budget(bits.TrailingZeros64(uint64(s)))) {
			return
		}
	}
}

// budgets holds what is left of each budget. Within one plan, that never grows.
type budgets struct {
	left  [maxBudgets]int
	spent budgetSet // those with nothing left
}

func (bs *budgets) set(b budget, left int) {
	bs.left[b] = left
	if left <= 0 {
		bs.spent.add(b)
	}
}

// allow reports whether each budget in the set has something left.
func (bs *budgets) allow(set budgetSet) bool { return set&bs.spent == 0 }

// charge takes one from each budget in the set.
func (bs *budgets) charge(set budgetSet) {
	for b := range set.all {
		bs.set(b, bs.left[b]-1)
	}
}
