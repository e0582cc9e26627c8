package document

import (
	"slices"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// An entry is a chunk in its place in the file.
// There may be a million, so it holds the chunk's fields in as little room as will do.
type entry struct {
	Text  string
	Tasks []*task.Task
	*taskfile.Rarities

	marks      []mark // one for each task, or one for the chunk
	page       int64  // the checkpoint record that holds it
	line       int32  // where it starts on disk
	lines      int32  // how many it has
	waiting    int32  // marks not taken
	inDocument bool   // it has been indexed, as a save's kept entries have
	Kind       taskfile.Kind
	Open       taskfile.Openness
}

// shape returns what tells whether an entry is whole.
func (e *entry) shape() *taskfile.Chunk {
	return &taskfile.Chunk{Text: e.Text, Kind: e.Kind, Open: e.Open, Rarities: e.Rarities}
}

// newEntries gives chunks their hashes and line numbers, the first being line. It empties the list as it goes, to free them.
func newEntries(chunks []*taskfile.Chunk, line int) []*entry {
	entries := make([]*entry, len(chunks))
	setups := map[*task.Setup]chainHash{}
	for i, c := range chunks {
		chunks[i] = nil
		e := &entry{Text: c.Text, Tasks: c.Tasks, Kind: c.Kind, Open: c.Open, Rarities: c.Rarities}
		e.marks = make([]mark, max(1, len(c.Tasks)))
		e.line = int32(line)
		e.lines = int32(strings.Count(c.Text, "\n"))
		whole := taskfile.HashWords(uint64(c.Kind), c.Text)
		if c.Kind == taskfile.WaitChunk {
			whole = taskfile.HashWords(uint64(c.Kind), "")
		}
		e.marks[0] = mark{entryHash: whole, setupHash: whole, commandHash: whole}
		for j, t := range c.Tasks {
			m := &e.marks[j]
			m.commandHash = taskfile.HashWords(uint64(c.Kind)^t.Variant(), t.Command)
			chain := hashSetup(t.Setup, setups)
			m.entryHash = taskfile.HashWords(whole^chain.now^t.Variant(), t.Command)
			if chain.first != chain.now {
				m.notes = &markNotes{firstHash: taskfile.HashWords(whole^chain.first^t.Variant(), t.Command)}
			}
			m.setupHash = m.commandHash
			if t.Setup != nil {
				m.setupHash = taskfile.HashWords(m.commandHash, t.Setup.Code[:min(len(t.Setup.Code), 256)]) // a long function may stand above a million tasks
			}
		}
		if len(c.Facts) > 0 {
			e.marks[0].ownNotes().facts = c.Facts
		}
		entries[i] = e
		line += int(e.lines)
	}
	return entries
}

// A chainHash is that of a chain of set-up, and that of the part which the first release took for set-up.
type chainHash struct{ now, first uint64 }

func hashSetup(s *task.Setup, known map[*task.Setup]chainHash) chainHash {
	if s == nil {
		return chainHash{}
	}
	if h, ok := known[s]; ok {
		return h
	}
	h := hashSetup(s.Above, known)
	h.now = taskfile.HashWords(h.now, s.Code)
	if !s.WasTask {
		h.first = taskfile.HashWords(h.first, s.Code)
	}
	known[s] = h
	return h
}

// allTaken reports whether the entry has nothing left to run, and so may leave the file.
func (e *entry) allTaken() bool {
	return e.waiting == 0 && (e.Kind == taskfile.TaskChunk || e.Kind == taskfile.WaitChunk)
}

// isNew reports whether none of the entry's marks has an id yet.
func (e *entry) isNew() bool {
	return !slices.ContainsFunc(e.marks, func(m mark) bool { return m.id != 0 })
}

// affectsBelow reports whether the entries below cannot be read without this one.
func (e *entry) affectsBelow() bool { return e.Kind == taskfile.ContextChunk || len(e.Defines) > 0 }

// weight is what the entry counts towards taskfile.MaxTasks.
func (e *entry) weight() int {
	if e.Kind == taskfile.PlainChunk {
		return 0
	}
	return len(e.marks)
}

func weightOf(entries []*entry) (weight int) {
	for _, e := range entries {
		weight += e.weight()
	}
	return weight
}

// moveTo renumbers an entry and its tasks.
func (e *entry) moveTo(line int) {
	if shift := line - int(e.line); shift != 0 {
		for _, t := range e.Tasks {
			t.Line += shift
		}
		e.line = int32(line)
	}
}

func (e *entry) appendWaiting(tasks []*task.Task) []*task.Task {
	if e.Kind == taskfile.WaitChunk && e.waiting > 0 {
		return append(tasks, &task.Task{ID: e.marks[0].id, Line: int(e.line), Command: "wait", Options: task.NewOptions()})
	}
	for i, t := range e.Tasks {
		if !e.marks[i].taken {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

func textOf(entries []*entry) string {
	size := 0
	for _, e := range entries {
		size += len(e.Text)
	}
	var b strings.Builder
	b.Grow(size)
	for _, e := range entries {
		b.WriteString(e.Text)
	}
	return b.String()
}

// openEnd returns the last entry if more text could join it, and how many lines it and the plain ones below it have.
func openEnd(entries []*entry) (*entry, int) {
	lines := 0
	for _, e := range slices.Backward(entries) {
		lines += int(e.lines)
		if e.Kind != taskfile.PlainChunk {
			if e.Open != taskfile.Closed {
				return e, lines
			}
			break
		}
	}
	return nil, 0
}

// An OpenEnd is a last entry that more text could join.
type OpenEnd struct {
	*taskfile.Chunk
	Lines int // of the entry and the comments below it
}

func openEndOf(entries []*entry) *OpenEnd {
	e, lines := openEnd(entries)
	if e == nil {
		return nil
	}
	return &OpenEnd{Chunk: e.shape(), Lines: lines}
}
