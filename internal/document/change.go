package document

import (
	"fmt"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// A Change is what has happened to a document. The fields are those of queue.Change.
type Change struct {
	Added     []*task.Task
	Reordered bool
	Removed   []*task.Task
	FirstNew  int64
	Edited    bool
	Notes     []Note
}

// A Note is something that the user should be told.
type Note struct {
	Line    int // 0 if it concerns no line
	Text    string
	Warning bool
	Source  taskfile.NoteSource
}

func (c *Change) note(line int, warning bool, format string, args ...any) {
	c.Notes = append(c.Notes, Note{Line: line, Text: fmt.Sprintf(format, args...), Warning: warning})
}

// announce reports a new entry.
func (c *Change) announce(e *entry, yaml bool) {
	c.Added = e.appendWaiting(c.Added)
	c.noteContext(e, yaml)
	c.noteCutShort(e)
}

// noteContext logs a set-up line and its warnings.
func (c *Change) noteContext(e *entry, yaml bool) {
	if e.Kind != taskfile.ContextChunk {
		return
	}
	if !yaml && e.Open == taskfile.Closed {
		code := strings.ReplaceAll(strings.TrimSpace(e.Text), "\r\n", "\n")
		c.Notes = append(c.Notes, Note{Line: int(e.line), Text: "set-up for the tasks below: " + code, Source: taskfile.SetupSource(code)})
	}
	for _, warning := range e.Warnings {
		c.note(int(e.line), true, "%s", warning)
	}
}
