package board

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/health"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// This file has the cards that a queue has set aside, and what that means for its tasks. Package health has the rules.

// Cards is what a queue knows of its GPUs, for judging where its tasks can run. It is good until the queue next changes.
type Cards struct {
	Health    health.Record
	gpus      []gpustate.GPU
	limits    plan.Limits
	borrowing plan.Borrowing
	board     *Board
}

// NewCards joins a board with a machine's GPUs, their health, and the rules for using them.
func NewCards(b *Board, gpus []gpustate.GPU, record health.Record, limits plan.Limits, borrowing plan.Borrowing) Cards {
	return Cards{Health: record, gpus: gpus, limits: limits, borrowing: borrowing, board: b}
}

// without returns the GPUs with some of them ruled out.
func (c Cards) without(closed func(uuid string) bool) []gpustate.GPU {
	gpus := slices.Clone(c.gpus)
	for i := range gpus {
		if closed(gpus[i].UUID) {
			gpus[i].State = gpustate.Excluded
		}
	}
	return gpus
}

// TooFewWithout reports whether a task could never start without some cards.
func (c Cards) TooFewWithout(t *plan.Candidate, closed func(uuid string) bool) bool {
	return plan.Impossible(t, c.without(closed), c.borrowing.LimitsFor(t, c.limits)) != nil
}

// StrandedTest returns a test for whether a task cannot do without the cards that are set aside.
func (c Cards) StrandedTest() func(*plan.Candidate) bool {
	if len(c.Health.Blames) == 0 {
		return func(*plan.Candidate) bool { return false }
	}
	good := c.without(c.Health.Has)
	return func(t *plan.Candidate) bool {
		return plan.Impossible(t, good, c.borrowing.LimitsFor(t, c.limits)) != nil
	}
}

// Unstranded returns the tasks that the good cards can serve.
func (c Cards) Unstranded(waiting []*plan.Candidate) []*plan.Candidate {
	if len(c.Health.Blames) == 0 {
		return waiting
	}
	return slices.DeleteFunc(slices.Clone(waiting), c.StrandedTest())
}

// WhyStranded names a card that a stranded task waits for: one that alone would serve it, if there is such.
func (c Cards) WhyStranded(t *plan.Candidate) reason.Reason {
	blames := c.blamesHere()
	if len(blames) == 0 {
		return nil
	}
	i := slices.IndexFunc(blames, func(b health.Blame) bool {
		return !c.TooFewWithout(t, func(uuid string) bool { return uuid != b.UUID && c.Health.Has(uuid) })
	})
	return reason.Stranded{Card: SetAsideBy(blames[max(i, 0)])}
}

// blamesHere leaves out the cards of a machine that the queue has run on before.
func (c Cards) blamesHere() []health.Blame {
	return slices.DeleteFunc(c.Health.SetAside(), func(b health.Blame) bool {
		return !slices.ContainsFunc(c.gpus, func(g gpustate.GPU) bool { return g.UUID == b.UUID })
	})
}

// SetAsideBy tells of a card that the queue has set aside.
func SetAsideBy(b health.Blame) reason.SetAside {
	return reason.SetAside{GPU: b.Index, Why: b.Reason()}
}

// SetAside tells of each card that the queue or the driver has set aside.
func (c Cards) SetAside() (all []reason.Reason) {
	for _, b := range c.blamesHere() {
		all = append(all, SetAsideBy(b))
	}
	return append(all, NeedRecovery(c.gpus)...)
}

// NeedRecovery tells of each card that the driver has set aside.
func NeedRecovery(gpus []gpustate.GPU) (all []reason.Reason) {
	for _, g := range gpus {
		if g.Recovery != "" && g.State != gpustate.Excluded {
			all = append(all, reason.NeedsRecovery{GPU: g.Index, Action: g.Recovery})
		}
	}
	return slices.Compact(all) // the slices of a card share its index
}

// LastResorts returns the tasks whose rerun can only be on a card that another task has blamed.
func (c Cards) LastResorts() (tasks []*plan.Candidate) {
	stranded := c.StrandedTest()
	for _, b := range c.Health.Blames {
		t := c.board.tasks.Get(b.Task)
		waits := b.Rerun && !b.Stands && t != nil && t.listed && !t.Held
		if waits && stranded(&t.Candidate) && !c.TooFewWithout(&t.Candidate, c.Health.ForRerun(t.ID).Has) {
			tasks = append(tasks, &t.Candidate)
		}
	}
	return slices.Compact(tasks)
}

// Stranded reports whether some task cannot do without a card that is set aside.
func (c Cards) Stranded() bool {
	c.board.Tidy()
	return slices.ContainsFunc(c.board.waiting, c.StrandedTest())
}

// MayStartSome reports whether some task waits for nothing but GPUs that it can get.
func (c Cards) MayStartSome() bool {
	stranded := c.StrandedTest()
	free := func(t *plan.Candidate) bool { return !t.Held && !stranded(t) }
	return c.board.AnyListed(free) || len(c.LastResorts()) > 0
}
