package state

import (
	"os"
	"slices"
	"syscall"

	"gpuqueue/gpustate"
	"gpuqueue/internal/health"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file has the cards that a queue has set aside, and what that means for its tasks. Package health has the rules.

// Cards is what a queue knows of its GPUs, for judging where its tasks can run. It is good until the queue next changes.
type Cards struct {
	Health    health.Record
	gpus      []gpustate.GPU
	limits    plan.Limits
	borrowing plan.Borrowing
	board     *board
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

// tooFewWithout reports whether a task could never start without some cards.
func (c Cards) tooFewWithout(t *plan.Candidate, closed func(uuid string) bool) bool {
	return plan.Impossible(t, c.without(closed), c.borrowing.LimitsFor(t, c.limits)) != nil
}

// stranded returns a test for whether a task cannot do without the cards that are set aside.
func (c Cards) stranded() func(*plan.Candidate) bool {
	if len(c.Health.Blames) == 0 {
		return func(*plan.Candidate) bool { return false }
	}
	good := c.without(c.Health.Has)
	return func(t *plan.Candidate) bool {
		return plan.Impossible(t, good, c.borrowing.LimitsFor(t, c.limits)) != nil
	}
}

// unstranded returns the tasks that the good cards can serve.
func (c Cards) unstranded(waiting []*plan.Candidate) []*plan.Candidate {
	if len(c.Health.Blames) == 0 {
		return waiting
	}
	return slices.DeleteFunc(slices.Clone(waiting), c.stranded())
}

// whyStranded names a card that a stranded task waits for: one that alone would serve it, if there is such.
func (c Cards) whyStranded(t *plan.Candidate) reason.Reason {
	blames := c.blamesHere()
	if len(blames) == 0 {
		return nil
	}
	i := slices.IndexFunc(blames, func(b health.Blame) bool {
		return !c.tooFewWithout(t, func(uuid string) bool { return uuid != b.UUID && c.Health.Has(uuid) })
	})
	return reason.Stranded{Card: setAsideBy(blames[max(i, 0)])}
}

// blamesHere leaves out the cards of a machine that the queue has run on before.
func (c Cards) blamesHere() []health.Blame {
	return slices.DeleteFunc(c.Health.SetAside(), func(b health.Blame) bool {
		return !slices.ContainsFunc(c.gpus, func(g gpustate.GPU) bool { return g.UUID == b.UUID })
	})
}

func setAsideBy(b health.Blame) reason.SetAside {
	return reason.SetAside{GPU: b.Index, Why: b.Reason()}
}

// SetAside tells of each card that the queue or the driver has set aside.
func (c Cards) SetAside() (all []reason.Reason) {
	for _, b := range c.blamesHere() {
		all = append(all, setAsideBy(b))
	}
	return append(all, needRecovery(c.gpus)...)
}

func needRecovery(gpus []gpustate.GPU) (all []reason.Reason) {
	for _, g := range gpus {
		if g.Recovery != "" && g.State != gpustate.Excluded {
			all = append(all, reason.NeedsRecovery{GPU: g.Index, Action: g.Recovery})
		}
	}
	return slices.Compact(all) // the slices of a card share its index
}

// LastResorts returns the tasks whose rerun can only be on a card that another task has blamed.
func (c Cards) LastResorts() (tasks []*plan.Candidate) {
	stranded := c.stranded()
	for _, b := range c.Health.Blames {
		t := c.board.tasks.Get(b.Task)
		waits := b.Rerun && !b.Stands && t != nil && t.listed && !t.Held
		if waits && stranded(&t.Candidate) && !c.tooFewWithout(&t.Candidate, c.Health.ForRerun(t.ID).Has) {
			tasks = append(tasks, &t.Candidate)
		}
	}
	return slices.Compact(tasks)
}

// Stranded reports whether some task cannot do without a card that is set aside.
func (c Cards) Stranded() bool {
	c.board.tidy()
	return slices.ContainsFunc(c.board.waiting, c.stranded())
}

// mayStartSome reports whether some task waits for nothing but GPUs that it can get.
func (c Cards) mayStartSome() bool {
	c.board.tidy()
	stranded := c.stranded()
	free := func(t *plan.Candidate) bool { return !t.Held && !stranded(t) }
	return slices.ContainsFunc(c.board.waiting, free) || slices.ContainsFunc(c.board.light, free) || len(c.LastResorts()) > 0
}

// evidenceOf describes an attempt for package health, unless it ended in a way that says nothing of a card.
func evidenceOf(row *ledger.Task, e Ending, o Outcome) (a health.Attempt, tells bool) {
	a = health.Attempt{Task: row.ID, Failed: o.State == Failed, Rerun: o.Moves}
	for i, uuid := range row.UUIDs {
		a.Cards = append(a.Cards, health.Card{UUID: uuid, Index: row.GPUs[i]})
	}
	if len(a.Cards) == 0 {
		return a, false
	}
	if hardware, ok := o.Reason.(*reason.HardwareError); ok {
		a.Hardware = hardware.Error
		a.Repeated = hardware.Repeated
		return a, true
	}
	return a, o.State == Done || reason.CodeOf(o.Reason) == reason.CodeExitStatus && !e.OutOfMemory()
}

// ReadHealth returns what a queue of this user's has committed about its cards. A ledger that cannot be read tells nothing.
func ReadHealth(file string) (record health.Record) {
	at, err := queue.Locate(file)
	if err != nil {
		return record
	}
	// Even a reader may make files beside a ledger, which must not happen to another account's.
	if info, err := os.Stat(LedgerPath(at)); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return record
	}
	if s, err := openStore(at, file, ledger.Options{ReadOnly: true}); err == nil {
		record = s.health
		s.ledger.Close()
	}
	return record
}
