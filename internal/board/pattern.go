package board

import (
	"slices"

	"gpuqueue/internal/task"
)

// This file is about names with a * in `after` and `after-any`.
//
// The tasks that fit a pattern count as if they shared one name. But a * was once
// a letter like any other, so where a task has that very name, only that name is meant.

// fillPatterns finds the members of the gates that have a *. hasEnded reports whether a task of some name has ended.
func (s *Gates) fillPatterns(all []*Task, hasEnded func(name string) bool) {
	for i, tasks := range fitting(s.starred, all) {
		g := s.starred[i]
		hasTheName := func(t *Task) bool { return t.Name == g.ref }
		if g.ended == nil {
			g.nameEnded = hasEnded(g.ref)
		}
		pattern := task.Pattern(g.ref)
		if g.nameEnded || slices.ContainsFunc(tasks, hasTheName) {
			pattern = ""
		}
		if pattern != g.pattern {
			g.pattern = pattern
			g.ended = nil
		}

		for _, t := range tasks {
			if hasTheName(t) || g.pattern != "" && t != g.owner {
				g.add(t)
			}
		}
	}
}

// fitting returns, for each gate, the tasks whose names fit its ref. A name is tried only on the patterns that begin as it does.
func fitting(gates []*gate, all []*Task) [][]*Task {
	byPrefix := map[string][]int{}
	var lengths []int
	for i, g := range gates {
		prefix := task.Pattern(g.ref).Prefix()
		byPrefix[prefix] = append(byPrefix[prefix], i)
		lengths = append(lengths, len(prefix))
	}
	slices.Sort(lengths)
	lengths = slices.Compact(lengths)

	tasks := make([][]*Task, len(gates))
	for _, length := range lengths {
		for _, t := range all {
			if t.Name == "" || len(t.Name) < length {
				continue
			}
			for _, i := range byPrefix[t.Name[:length]] {
				if task.Pattern(gates[i].ref).Fits(t.Name) {
					tasks[i] = append(tasks[i], t)
				}
			}
		}
	}
	return tasks
}

// needsOwnGate reports whether a task would otherwise wait for itself, because its name fits its own pattern.
//
// Only the first such task gets a gate of its own. Two of them wait for each other,
// which is a cycle whatever their gates leave out, so the others share the usual gate.
func (s *Gates) needsOwnGate(t *Task, key gateKey) bool {
	if !task.IsPattern(key.ref) || !task.Pattern(key.ref).Fits(t.Name) {
		return false
	}
	key.own = true
	g := s.byKey[key]
	return g == nil || g.owner == nil || g.owner == t
}

// awaitsName reports whether some gate may stand for the tasks of a name.
func (s *Gates) awaitsName(name string) bool {
	fits := func(g *gate) bool { return task.Pattern(g.ref).Fits(name) }
	return s.gateNamed(name, false) != nil || s.gateNamed(name, true) != nil || slices.ContainsFunc(s.starred, fits)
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
