package show

import (
	"fmt"
	"strings"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/text"
)

// LoadDiff reads how the task's code differs from its commit, which is not at all unless it is dirty.
func (t *Task) LoadDiff() error {
	switch {
	case t.Code == "" && t.Attempts == 0:
		return fmt.Errorf("task %d has not started and has no snapshot, so its code is not fixed yet", *t.ID)
	case t.Code == "" && t.Commit == "":
		return fmt.Errorf("no code is recorded for task %d; only that of a task in a git repository is", *t.ID)
	case t.Code == "":
		return fmt.Errorf("only the commit of task %d is recorded, %.12s; with snapshot=yes its code is always known", *t.ID, t.Commit)
	}

	patch, err := snapshot.Diff(t.stateDir, ledger.Source{Commit: t.Commit, Code: t.Code, Dirty: *t.Dirty})
	if err != nil {
		return fmt.Errorf("task %d: %w", *t.ID, err)
	}
	t.Diff = new(string(patch))
	return nil
}

// Patch returns what LoadDiff has read: byte for byte in a pipe, for `git apply`, and on a terminal without its escapes.
func (t *Task) Patch(s screen.Screen) string {
	if !s.IsTerminal() {
		return *t.Diff
	}
	lines := strings.Split(*t.Diff, "\n")
	for i, line := range lines {
		lines[i] = text.Line(strings.ReplaceAll(line, "\t", "    "))
	}
	return strings.Join(lines, "\n")
}
