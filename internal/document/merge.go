package document

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"gpuqueue/internal/idmap"
	"gpuqueue/internal/taskfile"
)

// savesKept bounds how many revisions' saved texts are remembered. An editor needs only its own.
const savesKept = 200

// NewSave decodes the bytes of a save, and finds the revision that they carry.
func (d *Document) NewSave(data []byte) *Save {
	s := d.Head.Unstamp(d.Decode(data))
	if s.Revision != 0 {
		return s
	}
	s.lostStamp = d.Head.Stamped && beginsWithHole(data)
	if last := d.Head.Bare; last.Read > 0 && last.Leads(data) {
		s.extends = len(bytes.TrimSpace(data[last.Read:])) > 0
	}
	return s
}

// Decode turns bytes of the file into text.
func (d *Document) Decode(data []byte) string { return Decode(data, d.parser.parse) }

// FindBasis finds the marks that the lines of a save may stand for.
func (d *Document) FindBasis(s *Save, running map[int64]bool) error {
	if s.lostStamp && !d.Head.Keep {
		// It may be of any revision, so it deletes nothing and repeats nothing.
		started, err := d.startedAndGone(nil)
		s.maybeGone = started
		s.had = func(*mark) certainty { return perhaps }
		return err
	}
	revision := s.Revision
	if s.extends && !d.Head.Keep {
		revision = d.Head.Bare.Revision
	}
	if err := d.checkAge(revision); err != nil {
		return err
	}
	s.NewList = d.Head.Keep || revision == 0
	if s.NewList {
		return d.findListBasis(s, running)
	}
	saved, err := d.savedIDs(revision)
	if err != nil {
		return err
	}
	gone, err := d.goneSince(revision)
	counted := map[int64]bool{}
	had := func(m *mark, hasLeft bool) certainty {
		seen := saved == nil && m.firstRevision <= revision || saved != nil && saved.Get(m.id)
		// A second editor may hold the same revision, with started lines that the first one's save lacked.
		inRevision := m.addedTo == revision || m.firstRevision <= revision
		switch {
		case counted[m.id]:
			return never
		case seen:
			return surely
		case inRevision && (m.taken || !hasLeft):
			return perhaps
		}
		return never
	}
	for _, m := range gone {
		switch had(&m, true) {
		case surely:
			s.seenGone = append(s.seenGone, d.asReturned(m))
		case perhaps:
			s.maybeGone = append(s.maybeGone, d.asReturned(m))
		case never:
			continue
		}
		counted[m.id] = true
	}
	s.had = func(m *mark) certainty { return had(m, false) }
	return err
}

// asReturned prepares a mark that has left the text for a line that brings it back.
// Such a line counts as taken, so it does not run.
func (d *Document) asReturned(m mark) mark {
	m.taken = true
	m.firstRevision = d.Head.Revision + 1
	m.addedTo = 0
	m.returned = true
	return m
}

// findListBasis is for a file that is never written, where every start counts,
// and for a new list, where only what has started and not ended does.
func (d *Document) findListBasis(s *Save, running map[int64]bool) (err error) {
	if d.Head.Keep {
		s.seenGone, err = d.startedAndGone(nil)
	} else if len(running) > 0 {
		s.seenGone, err = d.startedAndGone(running)
	}
	// Until the first rewrite, started lines are still in the text that the user has edited.
	startedLinesShow := d.Head.Keep || !d.Head.Stamped
	s.had = func(m *mark) certainty {
		if !m.taken || startedLinesShow || running[m.id] {
			return surely
		}
		return never
	}
	return err
}

// savedIDs returns the marks of the last save that carried a revision, or nil if none has.
func (d *Document) savedIDs(revision int64) (*idmap.Map[bool], error) {
	var ids *idmap.Map[bool]
	key := numbered(savePrefix, revision)
	err := d.scan(key, key, func(_ string, value []byte) error {
		ids = new(idmap.Map[bool])
		in := decoder{rest: string(value)}
		id := int64(0)
		for range in.count() {
			id += in.number()
			ids.Set(id, true)
		}
		return in.err
	})
	return ids, err
}

// remember stores the marks of a save. The same editor's next save carries the same
// revision, and is compared with them.
func (d *Document) remember(revision int64, entries []*entry) {
	var steps []byte
	var count, last int64
	for _, e := range entries {
		for i := range e.marks {
			steps = binary.AppendVarint(steps, e.marks[i].id-last)
			last = e.marks[i].id
			count++
		}
	}
	d.pending[numbered(savePrefix, revision)] = append(binary.AppendVarint(nil, count), steps...)
	d.Head.Saves = append(slices.DeleteFunc(d.Head.Saves, func(r int64) bool { return r == revision }), revision)
	if len(d.Head.Saves) > savesKept {
		i := 0
		if d.Head.Saves[0] == d.Head.Bare.Revision {
			i++
		}
		d.pending[numbered(savePrefix, d.Head.Saves[i])] = nil
		d.Head.Saves = slices.Delete(d.Head.Saves, i, i+1)
	}
}

// ParseSave parses a save, and changes nothing. An error has its line as it is on disk.
func (d *Document) ParseSave(s *Save) (err error) {
	if len(d.entries) >= d.longFrom && parseChanges(s, d.entries, d.parser) {
		return nil
	}
	s.compareWith(d.entries)
	s.parsed, err = d.parser.reread(s.Text, 0, d.entries, s.seen, s.maybe)
	s.entries = s.parsed
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
		for _, stamp := range s.stamps {
			if syntax.Line >= stamp {
				syntax.Line++
			}
		}
	}
	return err
}

// Merge makes a parsed save the document, and returns the revision for which it now stands.
func (d *Document) Merge(s *Save) int64 {
	s.match()
	numberLines(s.entries, s.stamps)
	d.notePassedOver(s.entries)
	later, deleted := d.missingFrom(s)
	aboveAll := cmp.Or(prevOfFirst(d.entries), d.Head.Last)
	unbindPrev(s.entries, &d.places)
	revision := s.Revision
	if revision == 0 {
		d.Head.Revision++
		revision = d.Head.Revision
	}
	authored := s.surelyAuthored() // before the new entries get their ids
	d.removeMarks(deleted, !s.NewList)
	d.replace(0, s.replaced, s.entries, revision, aboveAll)
	d.remember(revision, authored)
	d.NextLine = 1 + strings.Count(s.Text, "\n") + len(s.stamps)
	d.Head.Stamped = s.Revision != 0
	d.Head.Stamps = s.stamps
	d.change.Reordered = true
	d.startedIndex = nil
	d.keepBelow(later, s)
	d.noteKept(later, revision)
	return revision
}

// Fill makes a parsed save the text of an empty document, with nothing to compare it to.
func (d *Document) Fill(s *Save) {
	numberLines(s.entries, s.stamps)
	d.splice(0, s.entries, 0)
}

// missingFrom sorts what a matched save lacks into the entries that its author
// never had, which stay, and the marks that go.
func (d *Document) missingFrom(s *Save) (later []*entry, deleted []mark) {
	var present, seen idmap.Map[bool]
	for _, e := range s.parsed {
		for i := range e.marks {
			present.Set(e.marks[i].id, true)
		}
	}
	for i := range s.seen {
		seen.Set(s.seen[i].id, true)
	}
	authorHad := func(m mark) bool { return seen.Get(m.id) || present.Get(m.id) }
	for _, e := range s.replaced {
		if !s.NewList && !e.allTaken() && !slices.ContainsFunc(e.marks, authorHad) {
			later = append(later, e)
			continue
		}
		for _, m := range e.marks {
			if !present.Get(m.id) {
				deleted = append(deleted, m)
			}
		}
	}
	return later, deleted
}

// keepBelow puts entries back below a merged save, whose set-up now applies to them.
func (d *Document) keepBelow(entries []*entry, s *Save) {
	var b strings.Builder
	var saved map[string]bool
	for _, e := range entries {
		if e.Kind != taskfile.PlainChunk {
			b.WriteString(e.Text)
			continue
		}
		// Comments are cut up and joined as entries leave, so they are known by their lines.
		if saved == nil {
			saved = LinesOf(s.Text)
		}
		b.WriteString(WithoutLines(e.Text, saved))
	}
	if b.Len() == 0 {
		return
	}
	marks := marksOf(entries)
	a, err := d.readAddition(b.String(), marks)
	if err != nil {
		for _, e := range entries {
			d.change.Removed = append(d.change.Removed, e.appendWaiting(nil)...)
		}
		d.AddUnreadable(b.String(), err)
		return
	}
	d.add(a, 0, marks)
}

// noteKept logs the tasks that a save lacks, but that its author may have meant to delete.
func (d *Document) noteKept(later []*entry, revision int64) {
	for _, e := range later {
		if e.Kind == taskfile.TaskChunk && e.marks[0].addedTo == revision {
			d.Note(0, false, "task %[1]d stays, since it may have been appended after the editor read the file; if it was meant to go, run `gpuqueue cancel %[1]d`: %[2]s", e.marks[0].id, e.Tasks[0].Command)
		}
	}
}

// notePassedOver logs the matched lines that will not run because they have left the queue.
func (d *Document) notePassedOver(entries []*entry) {
	for _, e := range entries {
		for i, t := range e.Tasks {
			// A line that was meant to stay, in a kept file or a half-started matrix, is no news.
			meantToStay := d.Head.Keep || len(e.Tasks) > 1
			if m := &e.marks[i]; m.returned || m.taken && !meantToStay {
				d.Note(t.Line, false, "passed over, since it has already left the queue as task %d: %s", m.id, t.Command)
				m.returned = false
			}
		}
	}
}
