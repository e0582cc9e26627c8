package board

import (
	"slices"

	"gpuqueue/internal/idmap"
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

// Gates are all those at which a board's tasks wait.
type Gates struct {
	byKey    map[gateKey]*gate
	linked   []*gate // the same, in a list
	starred  []*gate // those whose ref has a *
	farthest int64   // the highest id that a gate names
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
func (s *Gates) link(all []*Task, byID *idmap.Map[*Task], hasEnded func(name string) bool) {
	for _, g := range s.linked {
		g.empty()
	}
	for _, t := range all {
		s.findGates(t)
		for _, g := range t.gates() {
			g.waiters = append(g.waiters, t)
		}
	}

	s.starred = nil
	s.farthest = 0
	byName := map[bool]bool{} // by anyEnd
	s.linked = slices.DeleteFunc(s.linked, func(g *gate) bool {
		if len(g.waiters) == 0 {
			delete(s.byKey, g.gateKey)
		}
		return len(g.waiters) == 0
	})
	for _, g := range s.linked {
		switch {
		case g.byID():
			s.fillRange(g, byID)
		case g.hasStar:
			s.starred = append(s.starred, g)
		case !byName[g.anyEnd]:
			byName[g.anyEnd] = true
		}
	}
	for anyEnd := range byName {
		s.fillNamed(all, anyEnd)
	}
	s.fillPatterns(all, hasEnded)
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
func (s *Gates) findGates(t *Task) {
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
		s.waitAt(gateKey{ref: ref}, t)
	}
	for _, ref := range t.AfterAny {
		s.waitAt(gateKey{ref: ref, anyEnd: true}, t)
	}
}

func (s *Gates) waitAt(key gateKey, t *Task) {
	key.own = s.needsOwnGate(t, key)
	g := s.gateFor(key)
	if key.own {
		g.owner = t
		g.ended = nil // its last owner was no member, and may have ended
	}
	links := t.ensureLinks()
	links.gates = append(links.gates, g)
	links.from = t.Options
}

func (s *Gates) gateFor(key gateKey) *gate {
	g := s.byKey[key]
	if g == nil {
		g = &gate{gateKey: key, hasStar: task.IsPattern(key.ref)}
		g.ids, _ = parseIDs(key.ref)
		s.byKey[key] = g
		s.linked = append(s.linked, g)
	}
	return g
}

// gateNamed returns the gate of a name that has no *, or nil.
func (s *Gates) gateNamed(name string, anyEnd bool) *gate {
	if name == "" {
		return nil
	}
	if g := s.byKey[gateKey{ref: name, anyEnd: anyEnd}]; g != nil && !g.byID() && !g.hasStar {
		return g
	}
	return nil
}

func (s *Gates) fillRange(g *gate, byID *idmap.Map[*Task]) {
	s.farthest = max(s.farthest, g.ids.to)
	for t := range byID.Between(g.ids.from, g.ids.to) {
		g.add(t)
	}
}

func (s *Gates) fillNamed(all []*Task, anyEnd bool) {
	var name string
	var g *gate
	for _, t := range all {
		if t.Name != name { // a group's tasks mostly stand together
			name = t.Name
			g = s.gateNamed(name, anyEnd)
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

// Any reports whether some task has an `after` or an `after-any` to wait for.
func (s *Gates) Any() bool { return len(s.byKey) > 0 }
