package state

import (
	"cmp"
	"slices"
	"strings"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/task"
)

// This file is about names with a * in `after` and `after-any`.
//
// The tasks that fit a pattern count as if they shared one name. But a * was once
// a letter like any other, so where a task has that very name, only that name is meant.

// A nameIndex is the tasks that have a name, in the order of their names.
type nameIndex []*Task

func indexNames(tasks []*Task) nameIndex {
	named := slices.DeleteFunc(slices.Clone(tasks), func(t *Task) bool { return t.Name == "" })
	slices.SortStableFunc(named, func(x, y *Task) int { return cmp.Compare(x.Name, y.Name) })
	return named
}

// from returns the tasks whose names do not come before this one.
func (index nameIndex) from(name string) nameIndex {
	at, _ := slices.BinarySearchFunc(index, name, func(t *Task, name string) int { return cmp.Compare(t.Name, name) })
	return index[at:]
}

func (index nameIndex) has(name string) bool {
	rest := index.from(name)
	return len(rest) > 0 && rest[0].Name == name
}

func (index nameIndex) fitting(p task.Pattern) (tasks []*Task) {
	prefix := p.Prefix()
	for _, t := range index.from(prefix) {
		if !strings.HasPrefix(t.Name, prefix) {
			break
		}
		if p.Fits(t.Name) {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// fillPatterns finds the members of the gates that have a *. hasEnded reports whether a task of some name has ended.
func (b *board) fillPatterns(all []*Task, hasEnded func(name string) bool) {
	if len(b.starred) == 0 {
		return
	}
	index := indexNames(all)
	for _, g := range b.starred {
		if !index.has(g.ref) && !hasEnded(g.ref) {
			g.pattern = task.Pattern(g.ref)
		}
		for _, t := range index.fitting(task.Pattern(g.ref)) {
			if t.Name == g.ref || g.pattern != "" && t != g.owner {
				g.add(t)
			}
		}
	}
}

// needsOwnGate reports whether a task would otherwise wait for itself, because its name fits its own pattern.
//
// Only the first such task gets a gate of its own. Two of them wait for each other,
// which is a cycle whatever their gates leave out, so the others share the usual gate.
func (b *board) needsOwnGate(t *Task, key gateKey) bool {
	if !task.IsPattern(key.ref) || !task.Pattern(key.ref).Fits(t.Name) {
		return false
	}
	key.own = true
	g := b.gates[key]
	return g == nil || g.owner == t
}

// awaitsName reports whether some gate may stand for the tasks of a name.
func (b *board) awaitsName(name string) bool {
	fits := func(g *gate) bool { return task.Pattern(g.ref).Fits(name) }
	return len(b.gatesNamed(name)) > 0 || slices.ContainsFunc(b.starred, fits)
}

// hasEnded reports whether a task of some name has ended. If the ledger fails, so does the next question to it.
func (s *store) hasEnded(name string) bool {
	rows, _ := s.query(ledger.Query{Name: name, States: countedEnds(), Latest: 1})
	return len(rows) > 0
}

// fitsAny returns a test of whether a name fits one of the patterns among refs.
func fitsAny(refs []string) func(name string) bool {
	patterns := slices.DeleteFunc(slices.Clone(refs), func(ref string) bool { return !task.IsPattern(ref) })
	slices.Sort(patterns)
	patterns = slices.Compact(patterns)
	return func(name string) bool {
		return slices.ContainsFunc(patterns, func(p string) bool { return task.Pattern(p).Fits(name) })
	}
}
