package board

import (
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// Dependencies says which other tasks each task waits for. It is good until the board next changes.
type Dependencies struct {
	board  *Board
	atGate map[*gate]reason.Reason // thousands of tasks may wait at one
	names  []string                // of the unfinished tasks, once they are needed
}

// NewDependencies returns those of a board as it is now.
func NewDependencies(b *Board) *Dependencies {
	return &Dependencies{board: b, atGate: map[*gate]reason.Reason{}}
}

// Of says which other tasks a task waits for, or is nil.
func (d *Dependencies) Of(t *Task) reason.Reason {
	if g := t.closedGate(); g != nil {
		if len(g.members) == 1 && g.pending == 1 {
			return d.whyClosed(g) // a chain has a gate for each task, and this is quicker than to keep them
		}
		if d.atGate[g] == nil {
			d.atGate[g] = d.whyClosed(g)
		}
		return d.atGate[g]
	}
	// Only a runner passes a `wait`, so a guest may find stages with nothing left.
	for _, s := range d.board.stages {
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

func (d *Dependencies) whyClosed(g *gate) reason.Reason {
	for _, m := range g.members {
		if m.problem != nil && d.board.Has(m) {
			return reason.AfterInvalid{Task: m.ID, Line: m.Def.Line}
		}
	}
	if g.pending > 0 {
		return reason.AfterPending{Ref: g.ref, ByID: g.byID(), AnyEnd: g.anyEnd, Left: g.pending}
	}

	unknown := reason.AfterUnknown{Ref: g.ref, ByID: g.byID()}
	if !g.byID() && len(d.atGate) <= mostSuggestions {
		if d.names == nil {
			d.names = d.board.Names()
		}
		unknown.Suggestion = text.Suggest(g.ref, d.names)
	}
	return unknown
}
