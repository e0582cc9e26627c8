package narrator

import (
	"slices"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/state"
	"gpuqueue/queue"
)

// isNew reports whether a warning has not been logged in this run, and takes it as logged.
func (n *Narrator) isNew(warning string) bool {
	if n.said[warning] {
		return false
	}
	if n.said == nil || len(n.said) > 10_000 {
		n.said = map[string]bool{}
	}
	n.said[warning] = true
	return true
}

// WarnOnce logs a warning unless this run has logged it already.
func (n *Narrator) WarnOnce(warning string) {
	if n.isNew(warning) {
		n.Warnf("%s", warning)
	}
}

// HasWarnings reports whether WarnOfTasks has more to log.
func (n *Narrator) HasWarnings() bool { return len(n.unwarned) > 0 }

// WarnOfTasks logs the warnings of new tasks, a batch in each step so that no start waits for a long list.
func (n *Narrator) WarnOfTasks(q *state.Queue, lookForPrograms bool) {
	batch := n.unwarned[:min(len(n.unwarned), 200)]
	n.unwarned = n.unwarned[len(batch):]
	defer clear(batch)

	var missing []string
	if lookForPrograms && len(batch) > 0 {
		missing = missingPrograms(q, batch)
	}
	for i, t := range batch {
		warnings := t.Def.Warnings
		if i < len(missing) && missing[i] != "" {
			warnings = append(slices.Clone(warnings), missing[i])
		}
		for _, warning := range warnings {
			if n.isNew(warning) {
				n.Noted(queue.Note{Line: t.Def.Line, Text: warning, Warning: true})
			}
		}
	}
}

// missingPrograms returns a warning or "" for each task, or nothing while a directory or PATH hangs.
func missingPrograms(q *state.Queue, tasks []*state.Task) []string {
	// The search may outlast this call, so it gets copies.
	defs := make([]queue.Task, len(tasks))
	dirs := make([]string, len(tasks))
	for i, t := range tasks {
		defs[i] = *t.InForce()
		dirs[i] = q.DirOf(t)
	}
	warnings, _ := aside.Do("the search for programs", func() ([]string, error) {
		warnings := make([]string, len(defs))
		for i := range defs {
			warnings[i] = defs[i].Missing(dirs[i])
		}
		return warnings, nil
	})
	return warnings
}
