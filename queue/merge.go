package queue

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
)

// savesKept bounds how many revisions' saved texts are remembered. An editor needs only its own.
const savesKept = 200

// A save is a whole new text for the file.
type save struct {
	text     string // without the revision comment
	revision int64  // that it carries, or 0
	stamps   []int  // the lines on which such comments stood
	extends  bool   // it has no comment, and is the last such save with lines added
}

// A basis is what a save is compared with.
type basis struct {
	seen    []mark // what its author had: missing from the save means deleted
	maybe   []mark // appended to that same revision: in the save or not, these stay
	newList bool
}

// basisOf finds the marks that a save may mean.
func (d *document) basisOf(s save, running map[int64]bool) (basis, error) {
	live := marksOf(d.entries)
	revision := s.revision
	if s.extends {
		revision = d.Bare.Revision
	}
	if d.Keep || revision == 0 {
		return d.basisOfList(live, running)
	}
	saved, err := d.savedIDs(revision)
	if err != nil {
		return basis{}, err
	}
	gone, err := d.goneSince(revision)
	var b basis
	counted := map[int64]bool{}
	for i, m := range slices.Concat(gone, live) {
		seen := saved[m.id] || saved == nil && m.born <= revision
		maybe := m.tail == revision && (m.taken || i >= len(gone))
		if counted[m.id] || !seen && !maybe {
			continue
		}
		if i < len(gone) {
			m.taken, m.born, m.tail = true, d.Revision+1, 0
		}
		if counted[m.id] = true; seen {
			b.seen = append(b.seen, m)
		} else {
			b.maybe = append(b.maybe, m)
		}
	}
	return b, err
}

// basisOfList is the basis of a file that is never written, where every start
// counts, or of a new list, where only what runs now does.
func (d *document) basisOfList(live []mark, running map[int64]bool) (basis, error) {
	b := basis{newList: true}
	counted := map[int64]bool{}
	for _, m := range live {
		// Until the first rewrite, started lines are still in the text that the user has edited.
		if !m.taken || d.Keep || !d.Stamped || running[m.id] {
			b.seen, counted[m.id] = append(b.seen, m), true
		}
	}
	if !d.Keep && len(running) == 0 {
		return b, nil
	}
	gone, err := d.goneSince(0)
	var before []mark
	for _, m := range gone {
		if m.id > 0 && m.taken && !counted[m.id] && (d.Keep || running[m.id]) {
			m.born, m.tail = d.Revision+1, 0
			before, counted[m.id] = append(before, m), true
		}
	}
	b.seen = append(before, b.seen...)
	return b, err
}

// goneSince returns the marks that have left since a revision, oldest first.
func (d *document) goneSince(revision int64) ([]mark, error) {
	var marks []mark
	err := d.scan(gonePrefix, numbered(gonePrefix, revision+1), func(_ string, value []byte) error {
		in := decoder{rest: string(value)}
		marks = append(marks, in.marks()...)
		return in.err
	})
	slices.SortStableFunc(marks, func(a, b mark) int { return int(max(a.id, -a.id) - max(b.id, -b.id)) })
	return marks, err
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

// remember lets entries stand for a revision from now on.
func (d *document) remember(revision int64, entries []*entry) {
	marks := marksOf(entries)
	value, last := binary.AppendVarint(nil, int64(len(marks))), int64(0)
	for i := range marks {
		value, last = binary.AppendVarint(value, marks[i].id-last), marks[i].id
	}
	d.pending[numbered(savePrefix, revision)] = value
	d.Saves = append(slices.DeleteFunc(d.Saves, func(r int64) bool { return r == revision }), revision)
	if len(d.Saves) > savesKept {
		i := 0
		if d.Saves[0] == d.Bare.Revision {
			i++
		}
		d.pending[numbered(savePrefix, d.Saves[i])] = nil
		d.Saves = slices.Delete(d.Saves, i, i+1)
	}
}

// readSave parses a save, with line numbers as they are on disk.
func (d *document) readSave(s save, b basis) ([]*entry, error) {
	entries, err := d.read(s.text, 1, b.seen, b.maybe)
	for _, stamp := range s.stamps {
		if syntax, ok := err.(*syntaxError); ok && syntax.line >= stamp { //nolint:errorlint // read returns it bare
			syntax.line++
		}
		for _, e := range entries {
			if e.line >= stamp {
				e.moveTo(e.line + 1)
			}
		}
	}
	return entries, err
}

// merge makes a parsed save the document, and returns the revision for which it now stands.
func (d *document) merge(s save, b basis, entries []*entry) int64 {
	match(entries, b.seen)
	match(entries, b.maybe)
	present, seen := map[int64]bool{}, map[int64]bool{}
	for _, e := range entries {
		d.notePassedOver(e)
		for i := range e.marks {
			present[e.marks[i].id] = true
		}
	}
	for i := range b.seen {
		seen[b.seen[i].id] = true
	}
	// Entries that the author never had were appended since, and stay.
	var later []*entry
	var deleted []mark
	for _, e := range d.entries {
		if !b.newList && !e.spent() && !slices.ContainsFunc(e.marks, func(m mark) bool { return seen[m.id] || present[m.id] }) {
			later = append(later, e)
			continue
		}
		for _, m := range e.marks {
			if !present[m.id] {
				deleted = append(deleted, m)
			}
		}
	}
	d.unbindPrev(entries)
	revision := s.revision
	if revision == 0 {
		d.Revision++
		revision = d.Revision
	}
	d.bury(deleted, !b.newList)
	d.splice(0, entries, 0)
	d.remember(revision, entries)
	d.line = 1 + strings.Count(s.text, "\n") + len(s.stamps)
	d.Stamped = s.revision != 0
	d.change.Reordered = true
	d.readd(later)
	return revision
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
func (d *document) readd(entries []*entry) {
	if len(entries) == 0 {
		return
	}
	marks, text := marksOf(entries), textOf(entries)
	a, err := d.readAddition(text, marks)
	if err != nil {
		for _, e := range entries {
			d.change.Removed = append(d.change.Removed, e.appendWaiting(nil)...)
		}
		d.addUnreadable(text, err)
		return
	}
	d.add(a, 0, marks)
}

// addUnreadable keeps text that cannot join the file in sight, as comments.
func (d *document) addUnreadable(text string, cause error) {
	d.note(d.line, true, "appended lines could not be read (%v); they are kept at the end as comments", cause)
	text = "# " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n# ") + "\n"
	d.add(&addition{at: len(d.entries), entries: newEntries([]*chunk{{text: text}}, d.line), lines: strings.Count(text, "\n")}, 0, nil)
}

// notePassedOver logs the lines of a save that will not run because they have left the file.
func (d *document) notePassedOver(e *entry) {
	for i, t := range e.tasks {
		if m := &e.marks[i]; m.taken && (m.born > d.Revision || !d.Keep && len(e.tasks) == 1) {
			d.note(t.Line, false, "passed over, since it has already left the queue as task %d: %s", m.id, t.Command)
		}
	}
}
