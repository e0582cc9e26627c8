package board

import (
	"slices"

	"gpuqueue/internal/ledger"
)

// This file is what the tasks that have ended mean for those that wait at a gate.

// A Ledger returns the rows that fit a query.
type Ledger func(ledger.Query) ([]*ledger.Task, error)

// hasEnded reports whether a task of some name has ended. If the ledger fails, so does the next question to it.
func (ask Ledger) hasEnded(name string) bool {
	rows, _ := ask(ledger.Query{Name: name, States: countedEnds(), Latest: 1})
	return len(rows) > 0
}

// FindDoomed asks the ledger about the ended tasks behind each gate. It returns the tasks that
// can no longer run, each with the one that did not succeed. newest is the highest id in use.
func (s *Gates) FindDoomed(ask Ledger, newest int64) (map[*Task]*ledger.Task, error) {
	doomed := map[*Task]*ledger.Task{}
	for _, g := range s.linked {
		ended, err := g.askLedger(ask)
		if err != nil {
			return nil, err
		}
		g.missing = !ended.any && g.pending == 0 || g.ids.to > newest

		for _, t := range g.waiters {
			if cause := g.verdict(ended, t.ID); cause != nil && (doomed[t] == nil || cause.ID < doomed[t].ID) {
				doomed[t] = cause
			}
		}
	}
	return doomed, nil
}

// countedEnds are the states of the ended tasks that a gate goes by. A deleted line may only have been edited.
func countedEnds() []string { return Words(Failed, Lost, Cancelled, Skipped, Done) }

// endedTasks sums up the tasks of a gate that have ended, unless deleted: for a name, those of the last batch.
type endedTasks struct {
	any     bool
	batch   int64
	newest  int64        // the highest id that was in use when the last of them ended
	lastBad *ledger.Task // the last that did not succeed, or nil
}

var noneEnded = new(endedTasks)

// askLedger returns the tasks of a gate that have ended: for a name, none if a later batch is under way.
func (g *gate) askLedger(ask Ledger) (*endedTasks, error) {
	if g.byID() && int64(g.pending) == g.ids.to-g.ids.from+1 {
		g.ended = nil
		return noneEnded, nil
	}
	if g.ended == nil {
		query := ledger.Query{States: countedEnds(), FromID: g.ids.from, ToID: g.ids.to}
		if !g.byID() {
			query = ledger.Query{States: countedEnds(), Name: g.ref, ByPattern: g.pattern != "", LastBatch: true}
		}
		rows, err := ask(query)
		if err != nil {
			return nil, err
		}
		g.ended = sumUp(rows)
	}

	ofLaterBatch := func(m *Task) bool { return m.Def.Batch > g.ended.batch }
	if g.ended.any && !g.byID() && slices.ContainsFunc(g.members, ofLaterBatch) {
		return noneEnded, nil
	}
	return g.ended, nil
}

func sumUp(rows []*ledger.Task) *endedTasks {
	if len(rows) == 0 {
		return noneEnded
	}
	e := &endedTasks{any: true, batch: rows[0].Batch}
	for _, row := range rows {
		e.newest = max(e.newest, row.Newest)
		if State(row.State) != Done && (e.lastBad == nil || row.Newest > e.lastBad.Newest) {
			e.lastBad = row
		}
	}
	return e
}

// ForgetEnded has the ledger asked again about the gates that may name some tasks, which are about to be retried or pruned.
func (s *Gates) ForgetEnded(rows []*ledger.Task) {
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
		for _, anyEnd := range []bool{false, true} {
			if g := s.gateNamed(row.Name, anyEnd); g != nil {
				g.ended = nil
			}
		}
	}
	slices.Sort(ids)

	for _, g := range s.linked {
		if g.ended == nil || !g.ended.any {
			continue
		}
		i, _ := slices.BinarySearch(ids, g.ids.from)
		if g.hasStar || i < len(ids) && ids[i] <= g.ids.to {
			g.ended = nil
		}
	}
}

// verdict says which of a gate's ended tasks, if any, skips the waiter with some id.
// A name means the tasks that were unfinished when the waiter was queued or are now, and the
// whole batch only if there are none. The ledger holds all that this needs, so a restart changes no verdict.
func (g *gate) verdict(ended *endedTasks, waiter int64) *ledger.Task {
	if ended.lastBad == nil || g.anyEnd {
		return nil
	}
	queuedBeforeItEnded := waiter <= ended.lastBad.Newest
	queuedAfterAllEnded := g.pending == 0 && waiter > ended.newest
	if g.byID() || queuedBeforeItEnded || queuedAfterAllEnded {
		return ended.lastBad
	}
	return nil
}
