package document

import (
	"bufio"
	"crypto/rand"
	"slices"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// marksPerPage keeps the record that one append or rewrite changes small.
const marksPerPage = 32

// Config says how a file is read. The fields are those of queue.Config.
type Config struct {
	Dir     string
	FirstID int64
	YAML    bool
	Keep    bool
	Split   bool
	Cluster bool
	Guest   bool
}

// A Document is the entries of a task file, with the identity of each.
type Document struct {
	Head     Head  // a change is stored with the next checkpoint after HeadChanged
	NextLine int   // the number that the next appended line has on disk
	Edits    int64 // counts the changes that the file on disk should show

	entries  []*entry
	context  []*entry // those that affect the entries below them
	places   places   // of the tasks and `wait` lines that are not taken
	weight   int      // of all entries
	longFrom int      // a test may lower it
	change   Change   // what has happened since the last PopChange
	parser   parser

	store      Store
	pending    map[string][]byte // records that are encoded, and not yet committed
	dirtyHead  bool              // the head must be encoded again
	dirtyPages map[int64]bool    // so must these pages
	pageMarks  int               // how many marks the last page has

	startedIndex *StartedIndex // see IndexStarted; nil when it must be made anew
}

// Load reads a document from the store, or begins a new one. Call Restore next.
func Load(store Store, config Config) (*Document, error) {
	d := &Document{
		longFrom:   longFrom,
		store:      store,
		pending:    map[string][]byte{},
		dirtyPages: map[int64]bool{},
	}
	if err := d.load(); err != nil {
		return nil, err
	}

	if d.Head.Queue == "" {
		d.Head = Head{Version: recordVersion, Queue: strings.ToLower(rand.Text()[:6]), NextTask: max(1, config.FirstID)}
		d.dirtyHead = true
	}
	if !config.Guest {
		d.Head.setMode(config)
		d.dirtyHead = true
	}
	d.parser = parser{
		parse:   ParserFor(config.YAML),
		yaml:    config.YAML,
		dir:     config.Dir,
		cluster: d.Head.Cluster,
		guest:   config.Guest,
	}
	return d, nil
}

// Restore parses the loaded entries, which have only text and marks until then.
// It fails if the stored text no longer parses.
func (d *Document) Restore() error {
	marks := marksOf(d.entries)
	text := textOf(d.entries)
	shareMemory(d.entries, text, marks)
	parsed, err := d.parser.reread(text, 0, d.entries, marks)
	if err != nil {
		return err
	}
	numberLines(parsed, d.Head.Stamps)
	d.NextLine = 1 + strings.Count(text, "\n") + len(d.Head.Stamps)
	if !slices.EqualFunc(parsed, d.entries, sameEntry) {
		// The text reads differently now: comments have joined, or a glob, a batch script or the parser has changed.
		dropped := match(parsed, marks)
		d.removeMarks(dropped, false)
		rebindPrev(parsed, dropped)
		backdate(parsed, d.entries)
		d.splice(0, parsed, 0)
		return nil
	}
	for i, e := range parsed {
		for j := range e.marks {
			e.marks[j].inherit(&d.entries[i].marks[j])
		}
		e.page = d.entries[i].page
		if len(e.Facts) > 0 && !d.parser.guest {
			d.dirtyPages[e.page] = true // a guest may have left out what it found on disk
		}
		d.index(e)
	}
	d.entries = parsed
	d.pageMarks = marksPerPage
	return nil
}

// shareMemory has loaded entries use their parts of the joined text and marks, which frees their own.
func shareMemory(entries []*entry, text string, marks []mark) {
	for _, e := range entries {
		e.Text = text[:len(e.Text)]
		e.marks = slices.Clip(marks[:len(e.marks)])
		text = text[len(e.Text):]
		marks = marks[len(e.marks):]
	}
}

// backdate gives new marks the age of the text that they stand for, which editors already hold.
func backdate(parsed, old []*entry) {
	ahead := 0 // how far into old[0] an entry starts
	for _, e := range parsed {
		for len(old) > 1 && ahead >= len(old[0].Text) {
			ahead -= len(old[0].Text)
			old = old[1:]
		}
		for i := range e.marks {
			if m := &e.marks[i]; m.id == 0 {
				m.firstRevision = old[0].marks[0].firstRevision
				m.addedTo = old[0].marks[0].addedTo
			}
		}
		ahead += len(e.Text)
	}
}

func sameEntry(a, b *entry) bool {
	return a.Text == b.Text && slices.EqualFunc(a.marks, b.marks, func(m, n mark) bool { return m.entryHash == n.entryHash })
}

// PopChange returns what has happened since the last call.
func (d *Document) PopChange() Change {
	change := d.change
	d.change = Change{FirstNew: d.Head.NextTask}
	return change
}

// Note adds to what the user will be told. The line is 0 if it concerns none.
func (d *Document) Note(line int, warning bool, format string, args ...any) {
	d.change.note(line, warning, format, args...)
}

// MarkEdited records that the user has changed the file.
func (d *Document) MarkEdited() { d.change.Edited = true }

// NextSerial returns a number that no mark, page, record or copy has had.
func (d *Document) NextSerial() int64 {
	d.Head.Serial++
	d.dirtyHead = true
	return d.Head.Serial
}

// ShownBy reports whether the bytes that were read of a file are the current revision's.
func (d *Document) ShownBy(p Progress) bool {
	sum := NewChecksum()
	w := bufio.NewWriter(sum)
	size, _ := w.WriteString(d.Head.Stamp()) // a hash takes all
	for _, e := range d.entries {
		n, _ := w.WriteString(e.Text)
		size += n
	}
	return w.Flush() == nil && p.Read == int64(size) && p.Sum == sum.Sum32()
}

// Text returns the entries' text, without the revision comment.
func (d *Document) Text() string { return textOf(d.entries) }

// IsEmpty reports whether there is no entry, not even a comment.
func (d *Document) IsEmpty() bool { return len(d.entries) == 0 }

// Waiting returns the tasks that have not been taken, in file order, invalid
// ones included. A `wait` line is among them, with a negative ID.
func (d *Document) Waiting() []*task.Task {
	tasks := make([]*task.Task, 0, d.places.count())
	for _, e := range d.entries {
		tasks = e.appendWaiting(tasks)
	}
	return tasks
}

// splice puts entries in place of those from position at on. Marks without an id
// are new. They came in a file that carried the revision addedTo, if that is not 0.
func (d *Document) splice(at int, entries []*entry, addedTo int64) {
	d.replace(at, d.entries[at:], entries, addedTo, d.Head.Last)
}

// replace is splice where only some of those entries leave. The others are among the new ones, in their order.
// aboveAll is the ids for which prev stands in the first of them.
func (d *Document) replace(at int, leaving, entries []*entry, addedTo int64, aboveAll string) {
	for _, e := range slices.Backward(leaving) {
		d.unindex(e)
	}
	clear(d.entries[at:])
	d.entries = slices.Grow(d.entries[:at], len(entries))

	// Pages are numbered in the order of their entries. So a new entry with a kept one below it joins that one's page.
	for i, e := range slices.Backward(entries) {
		if !e.inDocument && i+1 < len(entries) {
			e.page = entries[i+1].page
		}
	}

	var above *entry
	for _, e := range entries {
		if !e.inDocument {
			d.admit(e, above, addedTo, aboveAll)
		} else if restorePrev(e) {
			bindPrev(e, above, aboveAll)
			applyPrev(e)
			d.dirtyPages[e.page] = true
		}
		if e.Kind == taskfile.TaskChunk {
			above = e
		}
		d.entries = append(d.entries, e)
	}
	if above != nil && above.marks[len(above.marks)-1].id == d.Head.NextTask-1 {
		d.Head.Last = idRanges(above.marks)
	}
	d.dirtyHead = true
	d.Edits++
}

// admit readies a parsed entry to follow the document's last. Above is the last task entry that came with it.
func (d *Document) admit(e, above *entry, addedTo int64, aboveAll string) {
	fresh := d.number(e, addedTo)
	bindPrev(e, above, aboveAll)

	switch {
	case e.page != 0:
	case len(d.entries) == 0 || d.pageMarks+len(e.marks) > marksPerPage:
		e.page = d.NextSerial()
		d.pageMarks = len(e.marks)
	default:
		e.page = d.entries[len(d.entries)-1].page
		d.pageMarks += len(e.marks)
	}
	d.dirtyPages[e.page] = true

	d.index(e)
	if fresh {
		d.change.announce(e, d.parser.yaml)
	}
}

// number gives ids to an entry's new marks, and reports whether it has any.
func (d *Document) number(e *entry, addedTo int64) (fresh bool) {
	for i := range e.marks {
		m := &e.marks[i]
		if m.id != 0 {
			continue
		}
		if e.Kind == taskfile.TaskChunk {
			m.id = d.Head.NextTask
			d.Head.NextTask++
		} else {
			m.id = -d.NextSerial()
		}
		fresh = true
		if m.firstRevision == 0 {
			m.firstRevision = d.Head.Revision + 1
			m.addedTo = addedTo
		}
	}
	return fresh
}

// index makes an entry's tasks known by their ids.
func (d *Document) index(e *entry) {
	e.inDocument = true
	d.weight += e.weight()
	if e.affectsBelow() {
		d.context = append(d.context, e)
	}
	applyPrev(e)
	for i := range e.marks {
		m := &e.marks[i]
		if e.Kind == taskfile.TaskChunk {
			e.Tasks[i].ID = m.id
			e.Tasks[i].Batch = m.firstRevision
		}
		if !m.taken && (e.Kind == taskfile.TaskChunk || e.Kind == taskfile.WaitChunk) {
			e.waiting++
			d.places.add(m.id, place{e, i})
		}
	}
}

// unindex undoes index, for an entry that is about to be replaced. Of several, the last must come first.
func (d *Document) unindex(e *entry) {
	d.weight -= e.weight()
	if n := len(d.context); n > 0 && d.context[n-1] == e {
		d.context = d.context[:n-1]
	}
	for i := range e.marks {
		if e.marks[i].taken {
			d.pending[numbered(takenKey, e.marks[i].id)] = nil
		}
		d.places.remove(e.marks[i].id)
	}
	d.dirtyPages[e.page] = true
	d.pageMarks = marksPerPage
	d.change.Reordered = true
}

// NoteSetup logs all set-up lines and their warnings.
func (d *Document) NoteSetup() {
	for _, e := range d.entries {
		d.change.noteContext(e, d.parser.yaml)
	}
}
