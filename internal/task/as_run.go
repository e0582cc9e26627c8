package task

import (
	"cmp"
	"strings"

	"gpuqueue/internal/shell"
)

// AsRun returns a task's Command for people to read, with {id} and {gpu} filled in and with what --append adds.
// It leaves out the edits by which Prepare keeps the task to its GPUs and judges its pipes.
func AsRun(t *Task, l Launch) string {
	b, err := shell.Parse(t.Command)
	if err != nil {
		return t.Command
	}
	if arguments := strings.TrimSpace(l.Append); arguments != "" {
		longer, _ := withArguments(b, arguments) // with arguments that do not parse, nothing has run
		b = cmp.Or(longer, b)
	}
	w := scriptWriter{task: t, launch: l}
	return shell.Apply(b.Text, w.placeholderEdits(b))
}
