package document

import (
	"slices"

	"gpuqueue/internal/taskfile"
)

// A Save is a whole new text for the file. It is made by NewSave, and then goes
// through FindBasis, ParseSave and Merge.
type Save struct {
	Text     string // without the revision comment
	Revision int64  // that it carries, or 0

	// The caller sets these before Merge.
	OneWriter bool // it is certain that nothing has been appended to it
	EndAdded  bool // its last lines are in the document already, as appended ones

	stamps    []int    // the lines on which revision comments stood
	extends   bool     // it has no comment, and is the last such save with lines added
	lostStamp bool     // zeros stand in place of the comment
	entries   []*entry // those that it has not changed may be the document's own: see unchanged.go
	parsed    []*entry // the others
	replaced  []*entry // the document's entries that are not among them
	end       []*entry // once matched: the entries that may have been appended

	// Its basis: what it is compared with. The lists leave out the document's own entries.
	had       func(*mark) certainty // whether its author had a mark of the document
	seenGone  []mark                // of the marks that have left, those for seen
	maybeGone []mark                // and those for maybe
	seen      []mark                // what its author had: missing from the save means deleted
	maybe     []mark                // what its author may have had: in the save or not, these stay as they are
	NewList   bool                  // it replaces all that waits
}

// A certainty says whether the author of a save had a line.
type certainty uint8

const (
	never certainty = iota
	perhaps
	surely
)

// compareWith completes the basis with the entries that the save is to replace.
func (s *Save) compareWith(replaced []*entry) {
	s.replaced = replaced
	s.seen = slices.Grow(slices.Clone(s.seenGone), len(replaced))
	s.maybe = slices.Clone(s.maybeGone)
	for _, e := range replaced {
		for i := range e.marks {
			switch s.had(&e.marks[i]) {
			case surely:
				s.seen = append(s.seen, e.marks[i])
			case perhaps:
				s.maybe = append(s.maybe, e.marks[i])
			}
		}
	}
}

// OpenEnd returns the last entry if more text could join it, or nil.
func (s *Save) OpenEnd() *OpenEnd { return openEndOf(s.entries) }

// EndsInKnown reports whether the save's open end is an entry that has been read
// before. Held back, it would count as deleted, and then come again as new.
func (s *Save) EndsInKnown() bool {
	e, _ := openEnd(s.entries)
	same := func(m mark) bool { return m.commandHash == e.marks[0].commandHash }
	keptSame := func(other *entry) bool { return other.inDocument && slices.ContainsFunc(other.marks, same) }
	return e != nil && (slices.ContainsFunc(s.seen, same) || slices.ContainsFunc(s.maybe, same) || slices.ContainsFunc(s.entries, keptSame))
}

// MaybeAppended returns the new entries at the end of a parsed save, which may
// have been appended to it. The save cannot be merged afterwards.
func (s *Save) MaybeAppended() []*taskfile.Chunk {
	s.match()
	chunks := make([]*taskfile.Chunk, len(s.end))
	for i, e := range s.end {
		chunks[i] = e.shape()
	}
	return chunks
}

// match gives the save's marks the ids of those that they stand for.
func (s *Save) match() {
	match(s.parsed, s.seen)
	s.end = s.newEnd()

	match(s.parsed, s.maybe)
	if !s.EndAdded {
		s.end = s.newEnd() // a line that an earlier reading found is the editor's if it comes again
	}
}

// newEnd returns the entries below the last one that has been matched so
// far. Only those can have been appended. Comments say nothing, since any
// blank line matches any other.
func (s *Save) newEnd() []*entry {
	for i, e := range slices.Backward(s.entries) {
		if e.Kind != taskfile.PlainChunk && !e.isNew() {
			return s.entries[i+1:]
		}
	}
	return s.entries
}

// surelyAuthored returns the entries of a matched save that its author is sure to have.
// The others may have been appended, and must outlast that editor's next save.
func (s *Save) surelyAuthored() []*entry {
	if s.OneWriter || s.Revision == 0 {
		return s.entries
	}
	sure := slices.Clone(s.entries[:len(s.entries)-len(s.end)])
	for _, e := range s.end {
		if e.Kind == taskfile.PlainChunk && !e.isNew() {
			sure = append(sure, e)
		}
	}
	return sure
}
