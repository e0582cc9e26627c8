package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// A gate is one word of an `after` option: a name, an id or a range of ids.
// It opens when every unfinished task that it names has succeeded. When one of
// them does not, those that wait at it are skipped there and then.
type gate struct {
	ref      string
	from, to int64 // 0 for a name
	members  []*task
	pending  int
	waiters  []*task
	missing  bool // it names a task that nobody knows of
}

// stoppedAt reports whether one of its gates keeps a task back. One that has
// run before does not wait for tasks that have been pruned since.
func (t *task) stoppedAt(g *gate) bool {
	return g.pending > 0 || g.missing && (t.row == nil || t.row.Attempts == 0)
}

// unsuccessful are the ends that skip a dependent task.
var unsuccessful = []State{Failed, Lost, Cancelled, Skipped}

// parseIDs reads "12" or "12-40".
func parseIDs(ref string) (from, to int64, ok bool) { return text.ParseRange(ref) }

// awaited returns a test of whether some unfinished task's `after` names an ended one.
func (b *board) awaited() func(*ledger.Task) bool {
	var refs []string
	for _, t := range b.tasks {
		refs = append(refs, t.After...)
	}
	set := newRefSet(refs)
	return func(row *ledger.Task) bool { return set.has(row.ID, row.Name) }
}

// tie makes the gates of tasks that have yet to run.
func (b *board) tie(all []*task) {
	b.gates = map[string]*gate{}
	for _, t := range all {
		if t.problem != "" || t.row != nil && t.row.Cleared || t.running != nil {
			continue
		}
		for _, ref := range t.After {
			g := b.gates[ref]
			if g == nil {
				g = &gate{ref: ref}
				g.from, g.to, _ = parseIDs(ref)
				b.gates[ref], b.farthest = g, max(b.farthest, g.to)
			}
			g.waiters, t.gates = append(g.waiters, t), append(t.gates, g)
		}
	}
	if len(b.gates) == 0 {
		return
	}
	b.fillGates(all)
	b.breakCycles(all)
}

func (b *board) fillGates(all []*task) {
	join := func(g *gate, t *task) {
		g.members, t.feeds = append(g.members, t), append(t.feeds, g)
		g.pending++
	}
	for _, t := range all {
		if g := b.gates[t.Name]; g != nil && g.to == 0 {
			join(g, t)
		}
	}
	ids := slices.Sorted(maps.Keys(b.tasks))
	for _, g := range b.gates {
		for i, _ := slices.BinarySearch(ids, g.from); i < len(ids) && ids[i] <= g.to; i++ {
			join(g, b.tasks[ids[i]])
		}
	}
}

// consultAll asks the ledger about the ended tasks behind each gate. It returns
// the tasks that can no longer run, each with the one that did not succeed.
func (e *engine) consultAll() (map[*task]*ledger.Task, error) {
	// The last batch under a name is the ledger's to tell, so it must have every end.
	if len(e.board.gates) > 0 && !e.batch.Empty() && e.commit() != nil {
		e.stale = true
		return nil, nil //nolint:nilerr // the caller's own commit reports it
	}
	doomed := map[*task]*ledger.Task{}
	for _, g := range e.board.gates {
		rows, err := e.endedBehind(g)
		if err != nil {
			return nil, err
		}
		g.missing = len(rows) == 0 && g.pending == 0 || g.to > e.newest
		verdict := g.verdictOn(rows)
		for _, t := range g.waiters {
			if cause := verdict(t.ID); cause != nil && (doomed[t] == nil || cause.ID < doomed[t].ID) {
				doomed[t] = cause
			}
		}
	}
	return doomed, nil
}

// endedBehind returns the tasks of a gate that have ended, unless deleted: for
// a name, those of the last batch, if no later batch is under way.
func (e *engine) endedBehind(g *gate) ([]*ledger.Task, error) {
	query := ledger.Query{FromID: g.from, ToID: g.to, States: append(names(unsuccessful...), string(Done))}
	if g.to == 0 {
		query.Name, query.LastBatch = g.ref, true
	} else if int64(g.pending) == g.to-g.from+1 {
		return nil, nil
	}
	rows, err := e.query(query)
	if g.to == 0 && len(rows) > 0 && slices.ContainsFunc(g.members, func(m *task) bool { return m.def.Batch > rows[0].Batch }) {
		return nil, nil
	}
	return rows, err
}

// verdictOn returns a function that says which of a gate's ended tasks, if any,
// skips the waiter with some id. A name means the tasks that were unfinished when
// the waiter was queued or are now, and the whole batch only if there are none.
// The ledger holds all that this needs, so a restart changes no verdict.
func (g *gate) verdictOn(rows []*ledger.Task) func(waiter int64) *ledger.Task {
	var lastBad *ledger.Task
	var newest int64
	for _, row := range rows {
		if newest = max(newest, row.Newest); row.State != string(Done) && (lastBad == nil || row.Newest > lastBad.Newest) {
			lastBad = row
		}
	}
	return func(waiter int64) *ledger.Task {
		if lastBad != nil && (g.to != 0 || waiter <= lastBad.Newest || g.pending == 0 && waiter > newest) {
			return lastBad
		}
		return nil
	}
}

// names returns the names of up to a thousand unfinished tasks.
func (b *board) names() []string {
	found := map[string]bool{}
	for _, t := range b.tasks {
		if t.Name != "" && len(found) < 1000 {
			found[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// passOn tells the tasks that wait for some how those have ended, and returns those that it skips.
func (e *engine) passOn(ended []*task, now time.Time) []*task {
	given := len(ended)
	for i := 0; i < len(ended); i++ {
		t := ended[i]
		for _, g := range t.feeds {
			if g.pending--; t.row.State != string(Done) {
				for _, waiter := range g.waiters {
					if e.skip(waiter, t.row, now) {
						ended = append(ended, waiter)
					}
				}
				g.waiters = nil
			} else if g.pending == 0 {
				for _, waiter := range g.waiters {
					e.board.refresh(waiter)
				}
			}
		}
		t.feeds, t.gates = nil, nil
	}
	return ended[given:]
}

// skipAll ends the doomed tasks, and those that wait for them.
func (e *engine) skipAll(doomed map[*task]*ledger.Task, now time.Time) {
	var skipped []*task
	for _, t := range slices.SortedFunc(maps.Keys(doomed), func(a, b *task) int { return cmp.Compare(a.ID, b.ID) }) {
		if t.problem == "" && e.skip(t, doomed[t], now) {
			skipped = append(skipped, t)
		}
	}
	e.logEnds(slices.Concat(skipped, e.passOn(skipped, now)))
}

// skip ends a task that waits for one which did not succeed, and reports whether it did.
func (e *engine) skip(t *task, cause *ledger.Task, now time.Time) bool {
	if e.board.tasks[t.ID] != t || t.running != nil {
		return false
	}
	if t.problem != "" {
		e.stale = true // it is part of a cycle, which may now be broken
		return false
	}
	e.rowOf(t).Cause = cause.ID
	e.record(t, Skipped, fmt.Sprintf("it needs task %d, which ended as %s; `gpuqueue retry %[1]d` revives both", cause.ID, cause.State), now)
	return true
}
