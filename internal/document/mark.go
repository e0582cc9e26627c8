package document

import (
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
)

// A mark is the identity of one task, or of an entry that has no tasks. It
// outlives the text, so that a stale save can be recognised.
type mark struct {
	id            int64 // negative for all but tasks
	firstRevision int64 // the first revision that holds it
	addedTo       int64 // the revision that the file carried when it was appended or saved, or 0

	// A line is recognised by three hashes, each less strict than the one before. They
	// are stored, so a change to how they are made would run started lines again.
	entryHash   uint64 // of its whole entry and all set-up above it
	setupHash   uint64 // of its command and the last set-up line above it
	commandHash uint64 // of its command alone

	taken    bool // it has left the queue
	returned bool // it had left the text, and the user is yet to be told that it will not run again
	notes    *markNotes
}

// markNotes are what few marks carry.
type markNotes struct {
	facts []taskfile.Fact // of the entry, on its first mark
	prev  string          // the ids for which after=prev stands

	// These two are not stored.
	firstHash uint64        // the entryHash of the first release, where that took less for set-up, or 0
	unbound   *task.Options // as they were while they still said prev
}

// ownNotes returns notes to change. Copies of a mark share theirs, so these are new.
func (m *mark) ownNotes() *markNotes {
	notes := new(markNotes)
	if m.notes != nil {
		*notes = *m.notes
	}
	m.notes = notes
	return notes
}

func (m *mark) prev() string {
	if m.notes == nil {
		return ""
	}
	return m.notes.prev
}

func (m *mark) setPrev(ids string) {
	if ids != m.prev() {
		m.ownNotes().prev = ids
	}
}

// asFirstStored returns the entryHash by which a mark of the first release would stand for this one.
func (m *mark) asFirstStored() uint64 {
	if m.id == 0 && m.notes != nil && m.notes.firstHash != 0 {
		return m.notes.firstHash
	}
	return m.entryHash
}

// inherit makes m the successor of old. It keeps its own hashes and facts.
func (m *mark) inherit(old *mark) {
	m.id = old.id
	m.firstRevision = old.firstRevision
	m.addedTo = old.addedTo
	m.taken = old.taken
	m.returned = old.returned
	m.setPrev(old.prev())
}

// match pairs marks that have no id yet with the candidates that say the same, by
// the strictest hash that fits, and returns the candidates left over. Equal lines
// pair up in order. Where the text has fewer than there were, the taken ones are
// matched first: deleting one of two equal lines never causes another run.
func match(entries []*entry, candidates []mark) []mark {
	for _, key := range []func(*mark) uint64{
		func(m *mark) uint64 { return m.entryHash },
		(*mark).asFirstStored,
		func(m *mark) uint64 { return m.setupHash }, // one command under SEED=1, SEED=2, ..., with a new line above
		func(m *mark) uint64 { return m.commandHash },
	} {
		if len(candidates) == 0 {
			break
		}
		unmatched := map[uint64][]*mark{}
		for _, e := range entries {
			for i := range e.marks {
				if m := &e.marks[i]; m.id == 0 {
					unmatched[key(m)] = append(unmatched[key(m)], m)
				}
			}
		}
		takenToCome := map[uint64]int{}
		for i := range candidates {
			if candidates[i].taken {
				takenToCome[key(&candidates[i])]++
			}
		}
		var rest []mark
		for i := range candidates {
			c := &candidates[i]
			k := key(c)
			if c.taken {
				takenToCome[k]--
			}
			if same := unmatched[k]; len(same) > 0 && (c.taken || len(same) > takenToCome[k]) {
				same[0].inherit(c)
				unmatched[k] = same[1:]
			} else {
				rest = append(rest, *c)
			}
		}
		candidates = rest
	}
	return candidates
}

func marksOf(entries []*entry) []mark {
	count := 0
	for _, e := range entries {
		count += len(e.marks)
	}
	marks := make([]mark, 0, count)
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
