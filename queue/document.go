package queue

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuqueue/internal/taskfile"
)

// marksPerPage keeps the record that one append or rewrite changes small.
const marksPerPage = 32

// A document is what the file says, apart from which files on disk said it.
type document struct {
	head    head // not embedded: File would then export its fields
	entries []*entry
	context []*entry        // those that shape the entries below them
	places  map[int64]place // of tasks and barriers that are not taken
	line    int             // the number that the next appended line has on disk

	parse taskfile.Parser
	yaml  bool
	dir   string
	guest bool
	store Store

	pending    Checkpoint
	dirtyHead  bool
	dirtyPages map[int64]bool
	pageMarks  int   // in the last page
	edits      int64 // counts the changes that the file on disk should show
	change     Change

	startedElsewhere *markIndex // see indexStarted; nil when it must be made anew
}

type place struct {
	entry *entry
	index int
}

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

func (d *document) note(line int, warning bool, format string, args ...any) {
	d.change.Notes = append(d.change.Notes, Note{Line: line, Text: fmt.Sprintf(format, args...), Warning: warning})
}

func (d *document) serial() int64 {
	d.head.Serial++
	d.dirtyHead = true
	return d.head.Serial
}

// read parses text, whose first line has the given number, reusing the facts of earlier marks.
func (d *document) read(text string, line int, earlier ...[]mark) ([]*entry, error) {
	chunks, err := d.parse(text, taskfile.Config{Dir: d.dir, Cluster: d.head.Cluster, Recall: recaller(earlier...)})
	if err != nil {
		if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
			return nil, &taskfile.SyntaxError{Line: syntax.Line + line - 1, Cause: syntax.Cause}
		}
		return nil, err
	}
	if d.guest {
		vouch(chunks, earlier)
	}
	offset := 0
	for _, c := range chunks {
		if c.Kind == taskfile.TaskChunk && len(c.Text) > maxEntryBytes {
			return nil, &taskfile.SyntaxError{Line: line + strings.Count(text[:offset], "\n"), Cause: fmt.Sprintf("this entry has %d MiB, far beyond the limit of 1 MiB for a task; take it out, and put its data in a file", len(c.Text)>>20)}
		}
		offset += len(c.Text)
	}
	entries := newEntries(chunks, 1)
	for _, e := range entries {
		e.moveTo(e.line + line - 1)
	}
	return entries, nil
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

// restore gives the loaded entries their meaning again.
func (d *document) restore() error {
	marks, text := marksOf(d.entries), textOf(d.entries)
	parsed, err := d.reread(text, marks)
	if err != nil {
		return err
	}
	skipStamps(parsed, d.head.Stamps)
	d.line = 1 + strings.Count(text, "\n") + len(d.head.Stamps)
	if !slices.EqualFunc(parsed, d.entries, sameEntry) {
		// The text reads differently now: comments have joined, or a glob, a batch script or the parser has changed.
		d.bury(match(parsed, marks), false)
		backdate(parsed, d.entries)
		d.splice(0, parsed, 0)
		return nil
	}
	for i, e := range parsed {
		for j := range e.marks {
			e.marks[j].inherit(&d.entries[i].marks[j])
		}
		e.page = d.entries[i].page
		if len(e.Facts) > 0 && !d.guest {
			d.dirtyPages[e.page] = true // a guest may have left out what it found on disk
		}
		d.enlist(e)
	}
	d.entries, d.pageMarks = parsed, marksPerPage
	return nil
}

// backdate gives new marks the age of the text that they stand for, which editors already hold.
func backdate(parsed, old []*entry) {
	ahead := 0 // how far into old[0] an entry starts
	for _, e := range parsed {
		for len(old) > 1 && ahead >= len(old[0].Text) {
			ahead, old = ahead-len(old[0].Text), old[1:]
		}
		for i := range e.marks {
			if m := &e.marks[i]; m.id == 0 {
				m.born, m.tail = old[0].marks[0].born, old[0].marks[0].tail
			}
		}
		ahead += len(e.Text)
	}
}

func sameEntry(a, b *entry) bool {
	return a.Text == b.Text && slices.EqualFunc(a.marks, b.marks, func(m, n mark) bool { return m.exact == n.exact })
}

// splice puts entries in place of those from position at on. Marks without an
// id are new, and came in a file that carried the revision tail if that is not 0.
func (d *document) splice(at int, entries []*entry, tail int64) {
	for _, e := range slices.Backward(d.entries[at:]) {
		if n := len(d.context); n > 0 && d.context[n-1] == e {
			d.context = d.context[:n-1]
		}
		d.dirtyPages[e.page] = true
		for i := range e.marks {
			if e.marks[i].taken {
				d.pending[numbered(takenKey, e.marks[i].id)] = nil
			}
			delete(d.places, e.marks[i].id)
		}
		d.change.Reordered, d.pageMarks = true, marksPerPage
	}
	clear(d.entries[at:])
	d.entries = d.entries[:at]
	var above *entry
	for _, e := range entries {
		fresh := d.number(e, tail)
		if e.Kind == taskfile.TaskChunk {
			d.bindPrev(e, above)
			above = e
		}
		if len(d.entries) == 0 || d.pageMarks+len(e.marks) > marksPerPage {
			e.page, d.pageMarks = d.serial(), 0
		} else {
			e.page = d.entries[len(d.entries)-1].page
		}
		d.pageMarks += len(e.marks)
		d.dirtyPages[e.page] = true
		d.entries = append(d.entries, e)
		d.enlist(e)
		if fresh {
			d.announce(e)
		}
	}
	if above != nil && above.marks[len(above.marks)-1].id == d.head.NextTask-1 {
		d.head.Last = idRanges(above.marks)
	}
	d.dirtyHead = true
	d.edits++
}

// number gives ids to an entry's new marks, and reports whether it has any.
func (d *document) number(e *entry, tail int64) (fresh bool) {
	for i := range e.marks {
		m := &e.marks[i]
		if m.id != 0 {
			continue
		}
		if e.Kind == taskfile.TaskChunk {
			m.id = d.head.NextTask
			d.head.NextTask++
		} else {
			m.id = -d.serial()
		}
		if fresh = true; m.born == 0 {
			m.born, m.tail = d.head.Revision+1, tail
		}
	}
	return fresh
}

// bindPrev fixes what after=prev means for an entry: the one above it, or the
// one queued last.
func (d *document) bindPrev(e, above *entry) {
	ids := ""
	for i, t := range e.tasks {
		m := &e.marks[i]
		if !slices.Contains(t.After, "prev") || m.prev() != "" {
			continue
		}
		if ids == "" {
			if ids = d.head.Last; above != nil {
				ids = idRanges(above.marks)
			}
		}
		m.setPrev(ids)
	}
}

// enlist makes an entry's tasks known by their ids.
func (d *document) enlist(e *entry) {
	if e.shapes() {
		d.context = append(d.context, e)
	}
	var unbound, bound *Options
	for i := range e.marks {
		m := &e.marks[i]
		if e.Kind == taskfile.TaskChunk {
			t := e.tasks[i]
			t.ID, t.Batch = m.id, m.born
			if slices.Contains(t.After, "prev") {
				if t.Options != unbound {
					unbound, bound = t.Options, withPrev(t.Options, m.prev())
				}
				t.Options = bound
			}
		}
		if !m.taken && (e.Kind == taskfile.TaskChunk || e.Kind == taskfile.WaitChunk) {
			e.left++
			d.places[m.id] = place{e, i}
		}
	}
}

// withPrev replaces prev by ids. With nothing before it, a task has nothing to wait for.
func withPrev(o *Options, ids string) *Options {
	bound := *o
	bound.After = slices.DeleteFunc(slices.Clone(o.After), func(ref string) bool { return ref == "prev" })
	if ids != "" {
		bound.After = append(bound.After, strings.Split(ids, ",")...)
	}
	return &bound
}

// announce reports a new entry.
func (d *document) announce(e *entry) {
	d.change.Added = e.appendWaiting(d.change.Added)
	d.noteContext(e)
	d.noteCutShort(e)
}

// noteContext logs a set-up line and its warnings.
func (d *document) noteContext(e *entry) {
	if e.Kind != taskfile.ContextChunk {
		return
	}
	if !d.yaml && e.Open == taskfile.Closed {
		code := strings.TrimSpace(e.Text)
		d.change.Notes = append(d.change.Notes, Note{Line: e.line, Text: "set-up for the tasks below: " + code, noteSource: taskfile.SetupSource(code)})
	}
	for _, warning := range e.Warnings {
		d.note(e.line, true, "%s", warning)
	}
}

func (e *entry) appendWaiting(tasks []*Task) []*Task {
	if e.Kind == taskfile.WaitChunk && e.left > 0 {
		return append(tasks, &Task{ID: e.marks[0].id, Line: e.line, Command: "wait", Options: NewOptions()})
	}
	for i, t := range e.tasks {
		if !e.marks[i].taken {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// bury lets go of marks that the text no longer has. Those that were waiting
// are reported as removed. Taken ones are remembered, so that no stale save
// brings them back; so are the others if the user chose them for deletion.
func (d *document) bury(marks []mark, chosen bool) {
	var gone []mark
	for _, m := range marks {
		p, waiting := d.places[m.id]
		if waiting && m.id > 0 {
			d.change.Removed = append(d.change.Removed, p.entry.tasks[p.index])
		}
		if m.taken || chosen && waiting {
			gone = append(gone, m)
		}
	}
	if len(gone) > 0 {
		d.recordGone(gone)
	}
}

// sweep drops the entries whose tasks are all taken, and numbers the rest from line 2.
func (d *document) sweep() {
	used := map[string]bool{}
	var gone []mark
	// An anchor is defined above its uses, so walking upwards meets every use first.
	keep := len(d.entries)
	for _, e := range slices.Backward(d.entries) {
		if e.spent() && !slices.ContainsFunc(e.Defines, func(anchor string) bool { return used[anchor] }) {
			gone = append(gone, e.marks...)
			d.dirtyPages[e.page] = true
			if e = d.residueOf(e); e == nil {
				continue
			}
		}
		for _, anchor := range e.Uses {
			used[anchor] = true
		}
		keep--
		d.entries[keep] = e
	}
	clear(d.entries[:keep])
	d.entries = d.entries[keep:]
	for i := range gone {
		d.pending[numbered(takenKey, gone[i].id)] = nil
	}
	d.bury(gone, false)
	d.line, d.head.Stamps, d.context = 2, []int{1}, nil
	for _, e := range d.entries {
		if e.shapes() {
			d.context = append(d.context, e)
		}
		e.moveTo(d.line)
		d.line += e.lines
	}
}

// residueOf returns what stays of an entry that leaves, or nil.
func (d *document) residueOf(e *entry) *entry {
	if e.Residue == "" {
		return nil
	}
	rest := newEntries([]*taskfile.Chunk{{Text: e.Residue}}, e.line)[0]
	rest.page = e.page
	rest.marks[0].id, rest.marks[0].born = -d.serial(), e.marks[0].born
	return rest
}

// maxEntryBytes is the size beyond which an invalid entry is too large even to keep track of.
const maxEntryBytes = 16 << 20
