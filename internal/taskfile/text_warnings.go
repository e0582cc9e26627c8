package taskfile

import (
	"slices"

	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
)

// withWarning adds a warning, unless it is "". Tasks may share the list, so it is copied.
func withWarning(warnings []string, warning string) []string {
	if warning == "" {
		return warnings
	}
	return append(slices.Clip(warnings), warning)
}

// warnOfSharedFiles warns the first task of each entry that writes what a task above it does.
func warnOfSharedFiles(chunks []*Chunk) {
	var outputs pitfall.Outputs
	for _, c := range chunks {
		if c.Kind == WaitChunk {
			outputs.Wait()
		}
		for _, t := range c.Tasks {
			if warning := outputs.Add(t); warning != "" {
				t.Warnings = withWarning(t.Warnings, warning)
				break
			}
		}
	}
}

// checkTextTask gives a task the problem or the warnings of a line that was not written
// for a task file. Its code, b, is nil if the line was too plain to need parsing.
func checkTextTask(t *task.Task, b *shell.Code, known *shell.Scope, d *task.Directive) {
	t.Warnings = withWarning(t.Warnings, pitfall.Multirun(t.Command))
	if !d.NoSetup { // `gpuqueue add` is given commands, not a script's lines
		t.Warnings = withWarning(t.Warnings, pitfall.Heading(t.Command, known))
	}
	if b == nil {
		return
	}
	problem, warnings := pitfall.ScriptLine(b)
	if warning := orderWarning(t, b, known); warning != "" && !d.NoSetup {
		warnings = []string{warning} // #gq each would not mend a loop that waits
	}
	t.Problem = problem
	t.Warnings = append(t.Warnings, warnings...)
}

// orderWarning says why a task works only in one shell with the lines around it, or is "".
func orderWarning(t *task.Task, b *shell.Code, known *shell.Scope) string {
	if setup.SetsOnlyForItself(b.Stmts, known) {
		return "the line runs a program, so it is a task, and its variables reach no line below; add #gq setup to run it for each of them"
	}
	if warning := pitfall.InOrder(b, known); warning != "" || len(t.After)+len(t.AfterAny) > 0 {
		return warning
	}
	return pitfall.OutOfTurn(b, known)
}
