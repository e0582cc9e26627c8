package taskfile

// NoteSource is embedded in a queue.Note, and holds the set-up line that the note is
// about. It exports nothing there, in the same way as task.Private.
type NoteSource struct{ setup string }

// SetupSource is the source of a note about a set-up line.
func SetupSource(line string) NoteSource { return NoteSource{line} }

func (s NoteSource) source() NoteSource { return s }

// SetupOf returns the set-up line that a queue.Note announces, or "" for any other note.
func SetupOf(note interface{ source() NoteSource }) string { return note.source().setup }
