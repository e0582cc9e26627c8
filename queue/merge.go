package queue

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/taskfile"
)

// savesKept bounds how many revisions' saved texts are remembered. An editor needs only its own.
const savesKept = 200

// A save is a whole new text for the file.
type save struct {
	text     string // without the revision comment
	revision int64  // that it carries, or 0
	stamps   []int  // the lines on which such comments stood
	extends  bool   // it has no comment, and is the last such save with lines added
	entries  []*entry

	lostStamp bool     // zeros stand in place of the comment
	oneWriter bool     // it is certain that nothing has been appended to it
	endTaken  bool     // its last lines are in the document already, as appended ones
	end       []*entry // once matched: the entries that may have been appended

	// What it is compared with.
	seen    []mark // what its author had: missing from the save means deleted
	maybe   []mark // what its author may have had: in the save or not, these stay as they are
	newList bool
}

// endsInKnown reports whether the save's open end is an entry that has been read
// before. Held back, it would count as deleted, and then come again as new.
func (s *save) endsInKnown() bool {
	e, _ := openEnd(s.entries)
	same := func(m mark) bool { return m.loose == e.marks[0].loose }
	return e != nil && (slices.ContainsFunc(s.seen, same) || slices.ContainsFunc(s.maybe, same))
}

// match gives the save's marks the ids of those that they stand for.
func (s *save) match() {
	match(s.entries, s.seen)
	s.end = s.newEnd()

	match(s.entries, s.maybe)
	if !s.endTaken {
		s.end = s.newEnd() // a line that an earlier reading found is the editor's if it comes again
	}
}

// newEnd returns the entries below the last one that has been matched so
// far. Only those can have been appended. Comments say nothing, since any
// blank line matches any other.
func (s *save) newEnd() []*entry {
	for i, e := range slices.Backward(s.entries) {
		if e.Kind != taskfile.PlainChunk && !e.isNew() {
			return s.entries[i+1:]
		}
	}
	return s.entries
}

// authored returns the entries of a matched save that its author is sure to have.
// The others may have been appended, and must outlast that editor's next save.
func (s *save) authored() []*entry {
	if s.oneWriter || s.revision == 0 {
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

// findBasis finds the marks that a save may mean.
func (d *document) findBasis(s *save, running map[int64]bool) error {
	if s.lostStamp && !d.head.Keep {
		// It may be of any revision, so it deletes nothing and repeats nothing.
		started, err := d.startedAndGone(nil)
		s.maybe = append(started, marksOf(d.entries)...)
		return err
	}
	revision := s.revision
	if s.extends && !d.head.Keep {
		revision = d.head.Bare.Revision
	}
	if err := d.checkAge(revision); err != nil {
		return err
	}
	s.newList = d.head.Keep || revision == 0
	if s.newList {
		return d.findListBasis(s, running)
	}
	saved, err := d.savedIDs(revision)
	if err != nil {
		return err
	}
	gone, err := d.goneSince(revision)
	counted := map[int64]bool{}
	for i, m := range slices.Concat(gone, marksOf(d.entries)) {
		seen := saved[m.id] || saved == nil && m.born <= revision
		// A second editor may hold the same revision, with started lines that the first one's save lacked.
		maybe := (m.tail == revision || m.born <= revision) && (m.taken || i >= len(gone))
		if counted[m.id] || !seen && !maybe {
			continue
		}
		if i < len(gone) {
			m = d.revive(m)
		}
		if counted[m.id] = true; seen {
			s.seen = append(s.seen, m)
		} else {
			s.maybe = append(s.maybe, m)
		}
	}
	return err
}

// revive readies a mark that has left for a line that brings it back, and must not run.
func (d *document) revive(m mark) mark {
	m.taken, m.born, m.tail, m.back = true, d.head.Revision+1, 0, true
	return m
}

// findListBasis is for a file that is never written, where every start counts,
// and for a new list, where only what runs now does.
func (d *document) findListBasis(s *save, running map[int64]bool) (err error) {
	if d.head.Keep {
		s.seen, err = d.startedAndGone(nil)
	} else if len(running) > 0 {
		s.seen, err = d.startedAndGone(running)
	}
	for _, m := range marksOf(d.entries) {
		// Until the first rewrite, started lines are still in the text that the user has edited.
		if !m.taken || d.head.Keep || !d.head.Stamped || running[m.id] {
			s.seen = append(s.seen, m)
		}
	}
	return err
}

// savedIDs returns the marks of the last save that carried a revision, or nil if none has.
func (d *document) savedIDs(revision int64) (map[int64]bool, error) {
	var ids map[int64]bool
	key := numbered(savePrefix, revision)
	err := d.scan(key, key, func(_ string, value []byte) error {
		ids = map[int64]bool{}
		in, id := decoder{rest: string(value)}, int64(0)
		for range in.count() {
			id += in.number()
			ids[id] = true
		}
		return in.err
	})
	return ids, err
}

// remember lets marks stand for a revision from now on.
func (d *document) remember(revision int64, marks []mark) {
	value, last := binary.AppendVarint(nil, int64(len(marks))), int64(0)
	for i := range marks {
		value, last = binary.AppendVarint(value, marks[i].id-last), marks[i].id
	}
	d.pending[numbered(savePrefix, revision)] = value
	d.head.Saves = append(slices.DeleteFunc(d.head.Saves, func(r int64) bool { return r == revision }), revision)
	if len(d.head.Saves) > savesKept {
		i := 0
		if d.head.Saves[0] == d.head.Bare.Revision {
			i++
		}
		d.pending[numbered(savePrefix, d.head.Saves[i])] = nil
		d.head.Saves = slices.Delete(d.head.Saves, i, i+1)
	}
}

// readSave parses a save, with line numbers as they are on disk.
func (d *document) readSave(s *save) (err error) {
	s.entries, err = d.reread(s.text, s.seen, s.maybe)
	skipStamps(s.entries, s.stamps)
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
		for _, stamp := range s.stamps {
			if syntax.Line >= stamp {
				syntax.Line++
			}
		}
	}
	return err
}

// merge makes a parsed save the document, and returns the revision for which it now stands.
func (d *document) merge(s *save) int64 {
	s.match()
	d.notePassedOver(s.entries)
	later, deleted := d.missingFrom(s)
	d.unbindPrev(s.entries)
	revision := s.revision
	if revision == 0 {
		d.head.Revision++
		revision = d.head.Revision
	}
	authored := s.authored() // before the new entries get their ids
	d.bury(deleted, !s.newList)
	d.splice(0, s.entries, revision)
	d.remember(revision, marksOf(authored))
	d.line = 1 + strings.Count(s.text, "\n") + len(s.stamps)
	d.head.Stamped, d.head.Stamps = s.revision != 0, s.stamps
	d.change.Reordered = true
	d.startedElsewhere = nil
	d.readd(later, s)
	d.noteKept(later, revision)
	return revision
}

// missingFrom sorts what a matched save lacks into the entries that its author
// never had, which stay, and the marks that go.
func (d *document) missingFrom(s *save) (later []*entry, deleted []mark) {
	present, seen := map[int64]bool{}, map[int64]bool{}
	for _, e := range s.entries {
		for i := range e.marks {
			present[e.marks[i].id] = true
		}
	}
	for i := range s.seen {
		seen[s.seen[i].id] = true
	}
	for _, e := range d.entries {
		if !s.newList && !e.spent() && !slices.ContainsFunc(e.marks, func(m mark) bool { return seen[m.id] || present[m.id] }) {
			later = append(later, e)
			continue
		}
		for _, m := range e.marks {
			if !present[m.id] {
				deleted = append(deleted, m)
			}
		}
	}
	return later, deleted
}

// unbindPrev forgets what after=prev stood for where that entry has not begun
// to run: it then means whatever the save has above it.
func (d *document) unbindPrev(entries []*entry) {
	for _, e := range entries {
		for i := range e.marks {
			first, _, _ := strings.Cut(strings.ReplaceAll(e.marks[i].prev(), ",", "-"), "-")
			if id, err := strconv.ParseInt(first, 10, 64); err == nil {
				if p, waiting := d.places[id]; waiting && p.entry.left == len(p.entry.marks) {
					e.marks[i].setPrev("")
				}
			}
		}
	}
}

// readd puts entries back below a merged save, whose set-up now applies to them.
func (d *document) readd(entries []*entry, s *save) {
	var b strings.Builder
	var saved map[string]bool
	for _, e := range entries {
		if e.Kind != taskfile.PlainChunk {
			b.WriteString(e.Text)
			continue
		}
		// Comments are cut up and joined as entries leave, so they are known by their lines.
		if saved == nil {
			saved = linesOf(s.text)
		}
		b.WriteString(withoutLines(e.Text, saved))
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
		d.addUnreadable(b.String(), err)
		return
	}
	d.add(a, 0, marks)
}

func linesOf(text string) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		lines[strings.TrimSpace(line)] = true
	}
	return lines
}

func withoutLines(text string, lines map[string]bool) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if !lines[strings.TrimSpace(line)] {
			b.WriteString(line)
		}
	}
	return b.String()
}

// addUnreadable keeps text that cannot join the file in sight.
func (d *document) addUnreadable(text string, cause error) {
	d.note(d.line, true, "appended lines could not be read (%v); they are kept at the end as comments", cause)
	d.addComments(text)
}

func (d *document) addComments(text string) {
	text = "# " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n# ") + "\n"
	d.add(&addition{at: len(d.entries), entries: newEntries([]*taskfile.Chunk{{Text: text}}, d.line), lines: strings.Count(text, "\n")}, 0, nil)
}

// noteKept logs the tasks that a save lacks, but that its author may have meant to delete.
func (d *document) noteKept(later []*entry, revision int64) {
	for _, e := range later {
		if e.Kind == taskfile.TaskChunk && e.marks[0].tail == revision {
			d.note(0, false, "task %[1]d stays, since it may have been appended after the editor read the file; if it was meant to go, run `gpuqueue cancel %[1]d`: %[2]s", e.marks[0].id, e.tasks[0].Command)
		}
	}
}

// notePassedOver logs the matched lines that will not run because they have left the queue.
func (d *document) notePassedOver(entries []*entry) {
	for _, e := range entries {
		for i, t := range e.tasks {
			// A line that was meant to stay, in a kept file or a half-started matrix, is no news.
			if m := &e.marks[i]; m.back || m.taken && !d.head.Keep && len(e.tasks) == 1 {
				d.note(t.Line, false, "passed over, since it has already left the queue as task %d: %s", m.id, t.Command)
				m.back = false
			}
		}
	}
}
