package queue

import (
	"gpuqueue/internal/document"
	"gpuqueue/internal/taskfile"
)

// A Change is what one Read found.
type Change struct {
	// Added lists, in order, what was appended below all else. If Reordered is
	// set there was more to it than that, and File.Waiting has the new list.
	Added     []*Task
	Reordered bool
	Removed   []*Task // deleted by the user
	FirstNew  int64   // tasks with this id or a higher one were not known before
	Edited    bool    // the user changed the file
	Notes     []Note
}

// A Note is something that the user should be told.
type Note struct {
	Line    int // 0 if it concerns no line
	Text    string
	Warning bool

	noteSource // see taskfile.SetupOf
}

type noteSource = taskfile.NoteSource

func exportChange(c document.Change) Change {
	change := Change{
		Added:     wrapAll(c.Added),
		Reordered: c.Reordered,
		Removed:   wrapAll(c.Removed),
		FirstNew:  c.FirstNew,
		Edited:    c.Edited,
	}
	for _, n := range c.Notes {
		change.Notes = append(change.Notes, Note{Line: n.Line, Text: n.Text, Warning: n.Warning, noteSource: n.Source})
	}
	return change
}

// A Checkpoint is the records that have changed since the last one. A nil value deletes its key.
type Checkpoint map[string][]byte

// A Store holds the records of all committed checkpoints.
type Store interface {
	// Scan visits the records whose keys are at least from and less than to, in order.
	Scan(from, to string, visit func(key string, value []byte) error) error
}

// ErrDamaged marks a checkpoint that cannot be decoded.
var ErrDamaged = document.ErrDamaged
