package state

import (
	"cmp"

	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// An explainer says why each unfinished task stands where it does, for one snapshot.
type explainer struct {
	board     *board
	snapshots *snapshots
	cards     Cards
	stranded  func(*plan.Candidate) bool
	general   reason.Reason           // why no task starts, or nil
	limited   reason.Reason           // nil without a limit
	planned   map[int64]reason.Reason // the planner's, if it was asked
	atGate    map[*gate]reason.Reason // thousands of tasks may wait at one
	names     []string                // of the unfinished tasks, once they are needed
}

func newExplainer(q *Queue, look Look) *explainer {
	e := &explainer{board: q.board, general: cmp.Or(q.Obstacle(), q.Restraints().OfHours()), atGate: map[*gate]reason.Reason{}}
	e.limited = q.Restraints().OfLimit()
	e.cards = q.Cards()
	e.snapshots = &q.store.memory.snapshots
	e.stranded = e.cards.stranded()
	saving, _ := q.file.Unsettled()
	switch {
	case e.general != nil:
	case saving:
		e.general = reason.FileBeingSaved{}
	case look.Plan == nil:
		e.general = look.Unattended
	case q.board.ready():
		e.planned = look.Plan()
	}
	return e
}

func (e *explainer) reasonOf(t *Task) reason.Reason {
	switch {
	case t.problem != nil:
		return t.problem
	case t.live != nil:
		return t.AttemptReason()
	}
	planned := e.planned[t.ID]
	why := cmp.Or(e.snapshots.taking(t), e.board.restraints.ofTask(t), e.dependency(t), e.general, e.limit(t, planned), e.badCard(t), t.hitch.reason(), planned, reason.Reason(reason.AboutToStart{}))
	if t.row != nil && t.row.GaveWay != "" {
		return reason.WaitsAgain{Now: why, GaveWay: t.row.GaveWay}
	}
	return why
}

// limit is the reason of a task that waits for `gpuqueue limit` to end, or nil.
func (e *explainer) limit(t *Task, planned reason.Reason) reason.Reason {
	if !e.board.restraints.limits(t, planned) {
		return nil
	}
	return e.limited
}

// badCard names a card that is set aside and that a task cannot do without, or is nil.
func (e *explainer) badCard(t *Task) reason.Reason {
	if !e.stranded(&t.Candidate) {
		return nil
	}
	return e.cards.whyStranded(&t.Candidate)
}

// dependency says which other tasks a task waits for, or is nil.
func (e *explainer) dependency(t *Task) reason.Reason {
	if g := t.closedGate(); g != nil {
		if len(g.members) == 1 && g.pending == 1 {
			return e.whyClosed(g) // a chain has a gate for each task, and this is quicker than to keep them
		}
		if e.atGate[g] == nil {
			e.atGate[g] = e.whyClosed(g)
		}
		return e.atGate[g]
	}
	// Only a runner passes a `wait`, so a guest may find stages with nothing left.
	for _, s := range e.board.stages {
		if t.bump > 0 || s == t.stage {
			break
		}
		if s.left > 0 {
			return reason.BelowWait{Line: s.wait.Line}
		}
	}
	return nil
}

// mostSuggestions bounds the gates that get a suggestion, for which a name is compared with every other.
const mostSuggestions = 100

func (e *explainer) whyClosed(g *gate) reason.Reason {
	for _, m := range g.members {
		if m.problem != nil && e.board.has(m) {
			return reason.AfterInvalid{Task: m.ID, Line: m.Def.Line}
		}
	}
	if g.pending > 0 {
		return reason.AfterPending{Ref: g.ref, ByID: g.byID(), AnyEnd: g.anyEnd, Left: g.pending}
	}

	unknown := reason.AfterUnknown{Ref: g.ref, ByID: g.byID()}
	if !g.byID() && len(e.atGate) <= mostSuggestions {
		if e.names == nil {
			e.names = e.board.names()
		}
		unknown.Suggestion = text.Suggest(g.ref, e.names)
	}
	return unknown
}
