package state

import (
	"maps"
	"slices"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/task"
)

// A gate is one word of an `after` option: a name, a pattern, an id or a range of ids.
// It opens when every unfinished task that it names has succeeded. When one of
// them does not, those that wait at it are skipped there and then.
// A gate of `after-any` opens when they have ended, and skips nothing.
type gate struct {
	gateKey
	ids     idSpan       // zero for a name
	pattern task.Pattern // "" unless ref stands for other names too
	owner   *Task        // the one task that waits at an own gate
	members []*Task
	pending int // how many members have not ended
	waiters []*Task
	missing bool // it names a task that nobody knows of
}

// A gateKey tells gates apart.
type gateKey struct {
	ref    string
	anyEnd bool // it is of `after-any`
	own    bool // see needsOwnGate
}

func (g *gate) byID() bool { return g.ids.to != 0 }

// closedGate returns the first of its gates that keeps a task back, or nil.
// One that has run before does not wait for tasks that have been pruned since.
func (t *Task) closedGate() *gate {
	hasRun := t.row != nil && t.row.Attempts > 0
	for _, g := range t.gates {
		if g.pending > 0 || g.missing && !hasRun {
			return g
		}
	}
	return nil
}

// link makes the gates of tasks that have yet to run. hasEnded reports whether a task of some name has ended.
func (b *board) link(all []*Task, hasEnded func(name string) bool) {
	b.gates = map[gateKey]*gate{}
	for _, t := range all {
		cleared := t.row != nil && t.row.Cleared
		if t.problem != nil || t.live != nil || cleared {
			continue
		}
		for _, ref := range t.After {
			b.waitAt(gateKey{ref: ref}, t)
		}
		for _, ref := range t.AfterAny {
			b.waitAt(gateKey{ref: ref, anyEnd: true}, t)
		}
	}
	if len(b.gates) > 0 {
		b.fillGates(all)
		b.fillPatterns(all, hasEnded)
		b.breakCycles(all)
	}
}

func (b *board) waitAt(key gateKey, t *Task) {
	key.own = b.needsOwnGate(t, key)
	g := b.gateFor(key)
	if key.own {
		g.owner = t
	}
	g.waiters = append(g.waiters, t)
	t.gates = append(t.gates, g)
}

func (b *board) gateFor(key gateKey) *gate {
	g := b.gates[key]
	if g == nil {
		g = &gate{gateKey: key}
		g.ids, _ = parseIDs(key.ref)
		b.gates[key] = g
		b.farthest = max(b.farthest, g.ids.to)
		if task.IsPattern(key.ref) {
			b.starred = append(b.starred, g)
		}
	}
	return g
}

// gatesNamed returns the gates of a name that has no *.
func (b *board) gatesNamed(name string) (gates []*gate) {
	if name == "" || task.IsPattern(name) {
		return nil
	}
	for _, anyEnd := range []bool{false, true} {
		if g := b.gates[gateKey{ref: name, anyEnd: anyEnd}]; g != nil && !g.byID() {
			gates = append(gates, g)
		}
	}
	return gates
}

// fillGates finds the members of the gates that have no *.
func (b *board) fillGates(all []*Task) {
	for _, t := range all {
		for _, g := range b.gatesNamed(t.Name) {
			g.add(t)
		}
	}
	ids := slices.Sorted(maps.Keys(b.tasks))
	for _, g := range b.gates {
		first, _ := slices.BinarySearch(ids, g.ids.from)
		for i := first; i < len(ids) && ids[i] <= g.ids.to; i++ {
			g.add(b.tasks[ids[i]])
		}
	}
}

func (g *gate) add(member *Task) {
	g.members = append(g.members, member)
	g.pending++
	member.feeds = append(member.feeds, g)
}

// countedEnds are the states of the ended tasks that a gate goes by. A deleted line may only have been edited.
func countedEnds() []string { return stored(Failed, Lost, Cancelled, Skipped, Done) }

// endedTasks returns the tasks of a gate that have ended, unless deleted: for
// a name, those of the last batch, if no later batch is under way.
func (g *gate) endedTasks(s *store) ([]*ledger.Task, error) {
	query := ledger.Query{States: countedEnds()}
	if g.byID() {
		if int64(g.pending) == g.ids.to-g.ids.from+1 {
			return nil, nil
		}
		query.FromID = g.ids.from
		query.ToID = g.ids.to
		return s.query(query)
	}

	query.Name = g.ref
	query.ByPattern = g.pattern != ""
	query.LastBatch = true
	rows, err := s.query(query)
	if len(rows) > 0 && slices.ContainsFunc(g.members, func(m *Task) bool { return m.Def.Batch > rows[0].Batch }) {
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
		newest = max(newest, row.Newest)
		if State(row.State) != Done && (lastBad == nil || row.Newest > lastBad.Newest) {
			lastBad = row
		}
	}
	return func(waiter int64) *ledger.Task {
		if lastBad == nil || g.anyEnd {
			return nil
		}
		queuedBeforeItEnded := waiter <= lastBad.Newest
		queuedAfterAllEnded := g.pending == 0 && waiter > newest
		if g.byID() || queuedBeforeItEnded || queuedAfterAllEnded {
			return lastBad
		}
		return nil
	}
}

// awaited returns a test of whether some unfinished task's `after` or `after-any` names an ended one.
func (b *board) awaited() func(*ledger.Task) bool {
	var refs []string
	for _, t := range b.tasks {
		refs = append(refs, t.After...)
		refs = append(refs, t.AfterAny...)
	}
	set := newRefSet(refs)
	fits := fitsAny(refs)
	return func(row *ledger.Task) bool { return set.has(row.ID, row.Name) || fits(row.Name) }
}
