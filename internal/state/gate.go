package state

import (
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
	hasStar bool

	// ended is what the ledger has said of it. It is nil until then, and once a task that it names has ended or is retried.
	ended     *endedTasks
	nameEnded bool // a task has ended whose name is ref, with its *; known if ended is
	visit
}

// The links of a task are its gates.
type links struct {
	gates []*gate       // what it waits for
	feeds []*gate       // what waits for it
	from  *task.Options // what gave the gates
	visit
}

func (t *Task) gates() []*gate {
	if t.links == nil {
		return nil
	}
	return t.links.gates
}

func (t *Task) feeds() []*gate {
	if t.links == nil {
		return nil
	}
	return t.links.feeds
}

func (t *Task) ensureLinks() *links {
	if t.links == nil {
		t.links = new(links)
	}
	return t.links
}

// leaveGates is for a task that waits for no other any more.
func (t *Task) leaveGates() {
	if t.links != nil {
		t.links.gates = nil
		t.links.from = nil
	}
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
	for _, g := range t.gates() {
		if g.pending > 0 || g.missing && !hasRun {
			return g
		}
	}
	return nil
}

// link gives tasks that have yet to run their gates, and the gates their members. It makes only the
// gates that it did not make last time. hasEnded reports whether a task of some name has ended.
func (b *board) link(all []*Task, hasEnded func(name string) bool) {
	for _, g := range b.linked {
		g.empty()
	}
	for _, t := range all {
		b.findGates(t)
		for _, g := range t.gates() {
			g.waiters = append(g.waiters, t)
		}
	}

	b.starred = nil
	b.farthest = 0
	byName := map[bool]bool{} // by anyEnd
	b.linked = slices.DeleteFunc(b.linked, func(g *gate) bool {
		if len(g.waiters) == 0 {
			delete(b.gates, g.gateKey)
		}
		return len(g.waiters) == 0
	})
	for _, g := range b.linked {
		switch {
		case g.byID():
			b.fillRange(g)
		case g.hasStar:
			b.starred = append(b.starred, g)
		case !byName[g.anyEnd]:
			byName[g.anyEnd] = true
		}
	}
	for anyEnd := range byName {
		b.fillNamed(all, anyEnd)
	}
	b.fillPatterns(all, hasEnded)
}

func (g *gate) empty() {
	clear(g.members)
	clear(g.waiters)
	g.members = g.members[:0]
	g.waiters = g.waiters[:0]
	g.pending = 0
	g.owner = nil
	g.visit = visit{}
}

// findGates gives a task the gates at which it must wait, and none that wait for it.
func (b *board) findGates(t *Task) {
	if t.links != nil {
		t.links.feeds = t.links.feeds[:0]
		t.links.visit = visit{}
	}
	cleared := t.row != nil && t.row.Cleared
	if t.isInvalidAlone() || t.live != nil || cleared {
		t.leaveGates()
		return
	}

	// Which gate a pattern means depends on the other tasks: see needsOwnGate.
	hasStar := func(g *gate) bool { return g.hasStar }
	if t.links != nil && t.links.from == t.Options && !slices.ContainsFunc(t.links.gates, hasStar) {
		return
	}
	t.leaveGates()
	for _, ref := range t.After {
		b.waitAt(gateKey{ref: ref}, t)
	}
	for _, ref := range t.AfterAny {
		b.waitAt(gateKey{ref: ref, anyEnd: true}, t)
	}
}

func (b *board) waitAt(key gateKey, t *Task) {
	key.own = b.needsOwnGate(t, key)
	g := b.gateFor(key)
	if key.own {
		g.owner = t
		g.ended = nil // its last owner was no member, and may have ended
	}
	links := t.ensureLinks()
	links.gates = append(links.gates, g)
	links.from = t.Options
}

func (b *board) gateFor(key gateKey) *gate {
	g := b.gates[key]
	if g == nil {
		g = &gate{gateKey: key, hasStar: task.IsPattern(key.ref)}
		g.ids, _ = parseIDs(key.ref)
		b.gates[key] = g
		b.linked = append(b.linked, g)
	}
	return g
}

// gateNamed returns the gate of a name that has no *, or nil.
func (b *board) gateNamed(name string, anyEnd bool) *gate {
	if name == "" {
		return nil
	}
	if g := b.gates[gateKey{ref: name, anyEnd: anyEnd}]; g != nil && !g.byID() && !g.hasStar {
		return g
	}
	return nil
}

func (b *board) fillRange(g *gate) {
	b.farthest = max(b.farthest, g.ids.to)
	for t := range b.tasks.Between(g.ids.from, g.ids.to) {
		g.add(t)
	}
}

func (b *board) fillNamed(all []*Task, anyEnd bool) {
	var name string
	var g *gate
	for _, t := range all {
		if t.Name != name { // a group's tasks mostly stand together
			name = t.Name
			g = b.gateNamed(name, anyEnd)
		}
		if g != nil {
			g.add(t)
		}
	}
}

func (g *gate) add(member *Task) {
	g.members = append(g.members, member)
	g.pending++
	links := member.ensureLinks()
	links.feeds = append(links.feeds, g)
}

// countedEnds are the states of the ended tasks that a gate goes by. A deleted line may only have been edited.
func countedEnds() []string { return stored(Failed, Lost, Cancelled, Skipped, Done) }

// endedTasks sums up the tasks of a gate that have ended, unless deleted: for a name, those of the last batch.
type endedTasks struct {
	any     bool
	batch   int64
	newest  int64        // the highest id that was in use when the last of them ended
	lastBad *ledger.Task // the last that did not succeed, or nil
}

var noneEnded = new(endedTasks)

// askLedger returns the tasks of a gate that have ended: for a name, none if a later batch is under way.
func (g *gate) askLedger(s *store) (*endedTasks, error) {
	if g.byID() && int64(g.pending) == g.ids.to-g.ids.from+1 {
		g.ended = nil
		return noneEnded, nil
	}
	if g.ended == nil {
		query := ledger.Query{States: countedEnds(), FromID: g.ids.from, ToID: g.ids.to}
		if !g.byID() {
			query = ledger.Query{States: countedEnds(), Name: g.ref, ByPattern: g.pattern != "", LastBatch: true}
		}
		rows, err := s.query(query)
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

// forgetEnded has the ledger asked again about the gates that may name some tasks, which are about to be retried or pruned.
func (b *board) forgetEnded(rows []*ledger.Task) {
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
		for _, anyEnd := range []bool{false, true} {
			if g := b.gateNamed(row.Name, anyEnd); g != nil {
				g.ended = nil
			}
		}
	}
	slices.Sort(ids)

	for _, g := range b.linked {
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

// awaited returns a test of whether some unfinished task's `after` or `after-any` names an ended one.
func (b *board) awaited() func(*ledger.Task) bool {
	var refs []string
	for t := range b.tasks.Values() {
		refs = append(refs, t.After...)
		refs = append(refs, t.AfterAny...)
	}
	set := newRefSet(refs)
	fits := fitsAny(refs)
	return func(row *ledger.Task) bool { return set.has(row.ID, row.Name) || fits(row.Name) }
}
