package queue

import (
	"slices"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
)

// A mark is the identity of one task, or of a chunk that has no tasks. It
// outlives the text, so that a stale save can be recognised.
type mark struct {
	id    int64  // negative for all but tasks
	born  int64  // the first revision that holds it
	tail  int64  // the revision that the file carried when it was appended or saved, or 0
	exact uint64 // hash of its whole entry and set-up
	near  uint64 // hash of its command and the last set-up line above it
	loose uint64 // hash of its command alone
	taken bool
	back  bool // it had left the text, and the user is yet to be told that it will not run again
	notes *markNotes
}

// markNotes are what few marks carry.
type markNotes struct {
	facts []taskfile.Fact // of the entry, on its first mark
	prev  string          // the ids for which after=prev stands
}

func (m *mark) prev() string {
	if m.notes == nil {
		return ""
	}
	return m.notes.prev
}

// An entry is a chunk in its place in the file.
type entry struct {
	*taskfile.Chunk
	tasks []*Task // takes the place of the chunk's Tasks
	marks []mark  // one for each task, or one for the chunk
	line  int
	lines int
	page  int64 // the checkpoint record that holds it
	left  int   // marks not taken
}

func (e *entry) spent() bool {
	return e.left == 0 && (e.Kind == taskfile.TaskChunk || e.Kind == taskfile.WaitChunk)
}

// isNew reports whether none of the entry's marks has an id yet.
func (e *entry) isNew() bool {
	return !slices.ContainsFunc(e.marks, func(m mark) bool { return m.id != 0 })
}

// shapes reports whether the entries below cannot be read without this one.
func (e *entry) shapes() bool { return e.Kind == taskfile.ContextChunk || len(e.Defines) > 0 }

// newEntries gives chunks their hashes and line numbers, the first being line.
func newEntries(chunks []*taskfile.Chunk, line int) []*entry {
	entries := make([]*entry, len(chunks))
	setups := map[*task.Setup]uint64{}
	for i, c := range chunks {
		e := &entry{Chunk: c, marks: make([]mark, max(1, len(c.Tasks))), line: line, lines: strings.Count(c.Text, "\n")}
		whole := taskfile.HashWords(uint64(c.Kind), c.Text)
		if c.Kind == taskfile.WaitChunk {
			whole = taskfile.HashWords(uint64(c.Kind), "")
		}
		e.marks[0] = mark{exact: whole, near: whole, loose: whole}
		for j, t := range c.Tasks {
			m := &e.marks[j]
			m.loose = taskfile.HashWords(uint64(c.Kind)^t.Variant, t.Command)
			m.exact = taskfile.HashWords(whole^hashSetup(t.Setup, setups)^t.Variant, t.Command)
			if m.near = m.loose; t.Setup != nil {
				m.near = taskfile.HashWords(m.loose, t.Setup.Code[:min(len(t.Setup.Code), 256)]) // a long function may stand above a million tasks
			}
		}
		if len(c.Facts) > 0 {
			e.marks[0].notes = &markNotes{facts: c.Facts}
		}
		e.tasks = wrapAll(c.Tasks)
		c.Tasks = nil
		entries[i] = e
		line += e.lines
	}
	return entries
}

// moveTo renumbers an entry and its tasks.
func (e *entry) moveTo(line int) {
	if shift := line - e.line; shift != 0 {
		for _, t := range e.tasks {
			t.Line += shift
		}
		e.line = line
	}
}

func hashSetup(s *task.Setup, known map[*task.Setup]uint64) uint64 {
	if s == nil {
		return 0
	}
	h, ok := known[s]
	if !ok {
		h = taskfile.HashWords(hashSetup(s.Above, known), s.Code)
		known[s] = h
	}
	return h
}

// match pairs marks that have no id yet with the candidates that say the same,
// exactly if possible, and returns the candidates left over. Equal lines pair
// up in order. Where the text has fewer than there were, the taken ones are
// matched first: deleting one of two equal lines never causes another run.
func match(entries []*entry, candidates []mark) []mark {
	for _, key := range []func(*mark) uint64{
		func(m *mark) uint64 { return m.exact },
		func(m *mark) uint64 { return m.near }, // one command under SEED=1, SEED=2, ..., with a new line above
		func(m *mark) uint64 { return m.loose },
	} {
		if len(candidates) == 0 {
			break
		}
		claimants := map[uint64][]*mark{}
		for _, e := range entries {
			for i := range e.marks {
				if m := &e.marks[i]; m.id == 0 {
					claimants[key(m)] = append(claimants[key(m)], m)
				}
			}
		}
		owed := map[uint64]int{} // taken candidates still to come
		for i := range candidates {
			if candidates[i].taken {
				owed[key(&candidates[i])]++
			}
		}
		var rest []mark
		for i := range candidates {
			c := &candidates[i]
			k := key(c)
			if c.taken {
				owed[k]--
			}
			if line := claimants[k]; len(line) > 0 && (c.taken || len(line) > owed[k]) {
				line[0].inherit(c)
				claimants[k] = line[1:]
			} else {
				rest = append(rest, *c)
			}
		}
		candidates = rest
	}
	return candidates
}

// inherit makes m the successor of old. It keeps its own hashes and facts.
func (m *mark) inherit(old *mark) {
	m.id, m.born, m.tail, m.taken, m.back = old.id, old.born, old.tail, old.taken, old.back
	m.setPrev(old.prev())
}

func (m *mark) setPrev(ids string) {
	if ids == m.prev() {
		return
	}
	notes := markNotes{prev: ids}
	if m.notes != nil {
		notes.facts = m.notes.facts
	}
	m.notes = &notes
}

// recaller hands a parser the facts of earlier marks, each once and in order.
func recaller(lists ...[]mark) func(string) (string, bool) {
	values := map[string][]string{}
	for _, marks := range lists {
		for i := range marks {
			if notes := marks[i].notes; notes != nil {
				for _, f := range notes.facts {
					values[f.Key] = append(values[f.Key], f.Value)
				}
			}
		}
	}
	return func(key string) (string, bool) {
		if len(values[key]) == 0 {
			return "", false
		}
		value := values[key][0]
		values[key] = values[key][1:]
		return value, true
	}
}

// vouch clears fromDisk on the facts that came from the store, so that a guest writes them back.
func vouch(chunks []*taskfile.Chunk, earlier [][]mark) {
	stored := map[taskfile.Fact]bool{}
	for _, marks := range earlier {
		for i := range marks {
			if notes := marks[i].notes; notes != nil {
				for _, f := range notes.facts {
					stored[f] = true
				}
			}
		}
	}
	for _, c := range chunks {
		for i, f := range c.Facts {
			if f.FromDisk = false; stored[f] {
				c.Facts[i] = f
			}
		}
	}
}

func marksOf(entries []*entry) []mark {
	var marks []mark
	for _, e := range entries {
		marks = append(marks, e.marks...)
	}
	return marks
}

// idRanges writes the ids of marks as "3-5,9".
func idRanges(marks []mark) string {
	ids := make([]int64, len(marks))
	for i := range marks {
		ids[i] = marks[i].id
	}
	return text.Ranges(ids)
}
