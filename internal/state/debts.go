package state

import (
	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
)

// This file has what the planner must know of running tasks, to decide who gives way.

// A LockDir is where a runner meets its colleagues.
type LockDir struct {
	Host string `json:"host"`
	Path string `json:"path"`
}

// occupantOf is a task's attempt under way as the planner sees it.
func occupantOf(t *Task) plan.Occupant {
	row := board.Row(t)
	return plan.Occupant{
		Candidate: &t.Candidate,
		Started:   row.Started,
		UUIDs:     row.UUIDs,
		Leaving:   t.MustStop(),
		ForGood:   t.MustStop() && !t.GivesWay(),
		Debt:      plan.Debt{Borrowed: row.Borrowed, HasBorrowed: row.HasBorrowed, Passed: row.PassedWaiters},
	}
}

// WithDebt returns an attempt that has a debt.
func WithDebt(a ledger.LastAttempt, debt plan.Debt) ledger.LastAttempt {
	a.Borrowed = debt.Borrowed
	a.HasBorrowed = debt.HasBorrowed
	a.PassedWaiters = debt.Passed
	return a
}

// borrowing is the runner's, within any `gpuqueue limit`: whoever sets one means to leave those GPUs alone.
func (m *memory) borrowing() plan.Borrowing {
	if m.Limit.MaxPerUser == nil || !m.Borrowing.On {
		return m.Borrowing
	}
	return m.Borrowing.Within(max(*m.Limit.MaxPerUser, 1))
}
