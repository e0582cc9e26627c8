package state

import (
	"cmp"

	"gpuqueue/internal/board"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// An explainer says why each unfinished task stands where it does, for one snapshot.
type explainer struct {
	restraints   *Restraints
	dependencies *board.Dependencies
	snapshots    *snapshots
	cards        Cards
	stranded     func(*plan.Candidate) bool
	general      reason.Reason // why no task starts, or nil
	limited      reason.Reason // nil without a limit
	planned      reason.ByID   // the planner's, if it was asked
}

func newExplainer(q *Queue, look Look) *explainer {
	e := &explainer{restraints: q.restraints, general: cmp.Or(q.Obstacle(), q.Restraints().OfHours())}
	e.dependencies = board.NewDependencies(q.board)
	e.limited = q.Restraints().OfLimit()
	e.cards = q.Cards()
	e.snapshots = &q.store.memory.snapshots
	e.stranded = e.cards.StrandedTest()
	saving, _ := q.file.Unsettled()
	switch {
	case e.general != nil:
	case saving:
		e.general = reason.FileBeingSaved{}
	case look.Plan == nil:
		e.general = look.Unattended
	case q.board.Ready():
		e.planned = look.Plan()
	}
	return e
}

func (e *explainer) reasonOf(t *Task) reason.Reason {
	switch {
	case t.Problem() != nil:
		return t.Problem()
	case t.UnderWay():
		return t.AttemptReason()
	}
	planned := e.planned.Get(t.ID)
	why := cmp.Or(e.snapshots.taking(t), e.restraints.ofTask(t), e.dependencies.Of(t), e.general, e.limit(t, planned), e.badCard(t), t.Hitch(), planned, reason.Reason(reason.AboutToStart{}))
	if row := board.Row(t); row != nil && row.GaveWay != "" {
		return reason.WaitsAgain{Now: why, GaveWay: row.GaveWay}
	}
	return why
}

// limit is the reason of a task that waits for `gpuqueue limit` to end, or nil.
func (e *explainer) limit(t *Task, planned reason.Reason) reason.Reason {
	if !e.restraints.limits(t, planned) {
		return nil
	}
	return e.limited
}

// badCard names a card that is set aside and that a task cannot do without, or is nil.
func (e *explainer) badCard(t *Task) reason.Reason {
	if !e.stranded(&t.Candidate) {
		return nil
	}
	return e.cards.WhyStranded(&t.Candidate)
}
