package document

import (
	"fmt"
	"slices"

	"gpuqueue/internal/taskfile"
)

// This file takes started lines out of the text, and keeps the marks that have gone.
// By those a stale save or a kept file is known to hold lines that have already run.

// GoneKept is how many tasks that have left are remembered, at about 35 bytes each.
const GoneKept = 100_000

// Take marks a task or `wait` as having left the queue. Its entry leaves the
// file at the first rewrite after all its tasks have.
func (d *Document) Take(id int64) {
	p := d.places.find(id)
	if p.entry == nil {
		return
	}
	d.places.remove(id)
	p.entry.marks[p.index].taken = true
	d.pending[numbered(takenKey, id)] = []byte{1}
	p.entry.waiting--
	if p.entry.waiting == 0 {
		d.Edits++
	}
}

// Return undoes a Take whose checkpoint could not be committed.
func (d *Document) Return(id int64) {
	for _, e := range d.entries {
		for i := range e.marks {
			if m := &e.marks[i]; m.id == id && m.taken {
				m.taken = false
				d.places.add(id, place{e, i})
				e.waiting++
				d.pending[numbered(takenKey, id)] = nil
				d.dirtyPages[e.page] = true
				return
			}
		}
	}
}

// HasTakenEntries reports whether the next revision will drop an entry.
func (d *Document) HasTakenEntries() bool { return slices.ContainsFunc(d.entries, (*entry).allTaken) }

// NextRevision drops the entries whose tasks are all taken, and numbers a new
// revision. It returns that revision's text in parts, the stamp first.
//
// atPath is what was read of the file at the path, or nil if there is none.
// running is asked only when old tasks are to be forgotten.
func (d *Document) NextRevision(atPath *Progress, running func() map[int64]bool) []string {
	d.removeTaken()
	if d.Head.NewlyGone >= GoneKept/10 && atPath != nil {
		_ = d.forgetOldest(GoneKept, atPath.Revision, running()) // nothing is forgotten, and a save reports the damage
	}
	d.Head.Revision++
	d.dirtyHead = true

	parts := make([]string, 0, 1+len(d.entries))
	parts = append(parts, d.Head.Stamp())
	for _, e := range d.entries {
		parts = append(parts, e.Text)
	}
	return parts
}

// removeTaken drops the entries whose tasks are all taken, and numbers the rest from line 2.
func (d *Document) removeTaken() {
	used := map[string]bool{}
	var gone []mark
	// An anchor is defined above its uses, so walking upwards meets every use first.
	keep := len(d.entries)
	for _, e := range slices.Backward(d.entries) {
		if e.allTaken() && !slices.ContainsFunc(e.Defines, func(anchor string) bool { return used[anchor] }) {
			gone = append(gone, e.leavingMarks()...)
			d.dirtyPages[e.page] = true
			d.weight -= e.weight()
			e = d.residueOf(e)
			if e == nil {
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
	d.removeMarks(gone, false)
	d.NextLine = 2
	d.Head.Stamps = []int{1}
	d.context = nil
	for _, e := range d.entries {
		if e.affectsBelow() {
			d.context = append(d.context, e)
		}
		e.moveTo(d.NextLine)
		d.NextLine += int(e.lines)
	}
}

// residueOf returns what stays of an entry that leaves, or nil.
func (d *Document) residueOf(e *entry) *entry {
	if e.Residue == "" {
		return nil
	}
	rest := newEntries([]*taskfile.Chunk{taskfile.Comment(e.Residue)}, int(e.line))[0]
	rest.page = e.page
	rest.inDocument = true
	rest.marks[0].id = -d.NextSerial()
	rest.marks[0].firstRevision = e.marks[0].firstRevision
	return rest
}

// removeMarks lets go of marks that the text no longer has. Those that were waiting
// are reported as removed. Taken ones are remembered, so that no stale save brings
// them back. So are waiting ones that the user deleted.
func (d *Document) removeMarks(marks []mark, deletedByUser bool) {
	var gone []mark
	for _, m := range marks {
		p := d.places.find(m.id)
		waiting := p.entry != nil
		if waiting && m.id > 0 {
			d.change.Removed = append(d.change.Removed, p.entry.Tasks[p.index])
		}
		if m.taken || deletedByUser && waiting {
			gone = append(gone, m)
		}
	}
	if len(gone) > 0 {
		d.recordGone(gone)
	}
}

// recordGone remembers marks that the next revision will not have.
func (d *Document) recordGone(marks []mark) {
	key := numbered(numbered(gonePrefix, d.Head.Revision+1)+"/", d.NextSerial())
	d.pending[key] = d.appendMarks(nil, marks)
	d.Head.NewlyGone += len(marks)
	d.startedIndex = nil
}

// goneSince returns the marks that have left since a revision, oldest first.
func (d *Document) goneSince(revision int64) ([]mark, error) {
	var marks []mark
	err := d.scan(gonePrefix, numbered(gonePrefix, revision+1), func(_ string, value []byte) error {
		in := decoder{rest: string(value)}
		marks = append(marks, in.marks()...)
		return in.err
	})
	slices.SortStableFunc(marks, func(a, b mark) int { return int(max(a.id, -a.id) - max(b.id, -b.id)) })
	return marks, err
}

// startedAndGone returns the started tasks that the text no longer has: all, or those among only.
func (d *Document) startedAndGone(only map[int64]bool) ([]mark, error) {
	gone, err := d.goneSince(0)
	if len(gone) == 0 {
		return nil, err
	}
	counted := map[int64]bool{}
	for _, e := range d.entries {
		for i := range e.marks {
			if e.marks[i].taken {
				counted[e.marks[i].id] = true
			}
		}
	}
	var started []mark
	for _, m := range gone {
		// A task's first record says whether it started or was deleted.
		hasStarted := m.id > 0 && m.taken && !counted[m.id]
		if hasStarted && (only == nil || only[m.id]) {
			started = append(started, d.asReturned(m))
		}
		counted[m.id] = true
	}
	return started, err
}

// A StartedIndex finds, among many started tasks, the few that bear on an append.
type StartedIndex struct {
	withFacts []mark
	byCommand map[uint64][]mark // by their commandHash, which every match shares
}

// IndexStarted returns the lines that ran and were then deleted from a kept file:
// appended again, they do not run. For any other file it returns nil. The records
// are decoded only after a change.
func (d *Document) IndexStarted() (*StartedIndex, error) {
	if !d.Head.Keep {
		return nil, nil
	}
	if d.startedIndex != nil {
		return d.startedIndex, nil
	}
	started, err := d.startedAndGone(nil)
	if err != nil {
		return nil, err
	}
	index := &StartedIndex{byCommand: map[uint64][]mark{}}
	for _, m := range started {
		index.byCommand[m.commandHash] = append(index.byCommand[m.commandHash], m)
		if m.notes != nil {
			index.withFacts = append(index.withFacts, m)
		}
	}
	d.startedIndex = index
	return index, nil
}

// like returns the marks that entries may match.
func (x *StartedIndex) like(entries []*entry) []mark {
	if x == nil {
		return nil
	}
	var like []mark
	found := map[uint64]bool{}
	for _, e := range entries {
		for _, m := range e.marks {
			if same := x.byCommand[m.commandHash]; len(same) > 0 && !found[m.commandHash] {
				found[m.commandHash] = true
				like = append(like, same...)
			}
		}
	}
	return like
}

// forgetOldest drops the records of all but the last kept tasks that have left,
// and notes which revisions can then no longer be merged. It spares the tasks that
// run now, which a new list must not repeat, and all that a save of the revision
// at the path needs. A kept file is never rewritten, so it never comes here.
func (d *Document) forgetOldest(kept int, atPath int64, running map[int64]bool) error {
	var keys []string
	records := map[string][]mark{}
	err := d.scan(gonePrefix, gonePrefix, func(key string, value []byte) error {
		in := decoder{rest: string(value)}
		keys = append(keys, key)
		records[key] = in.marks()
		return in.err
	})
	if err != nil {
		return err
	}

	newer := map[int64]bool{} // by id, since each stale save records its started lines again
	for _, key := range slices.Backward(keys) {
		marks := records[key]
		leftAt := numberOf(key, gonePrefix)
		runs := slices.ContainsFunc(marks, func(m mark) bool { return running[m.id] })
		if len(newer) >= kept && leftAt <= atPath && !runs {
			d.pending[key] = nil
			d.Head.Oldest = max(d.Head.Oldest, leftAt)
			continue
		}
		for _, m := range marks {
			newer[m.id] = true
		}
	}
	d.Head.NewlyGone = 0
	d.dirtyHead = true
	return nil
}

// checkAge refuses a save of a revision whose started lines are no longer all known.
func (d *Document) checkAge(revision int64) error {
	if revision == 0 || revision >= d.Head.Oldest {
		return nil
	}
	return &taskfile.SyntaxError{Line: 1, Cause: fmt.Sprintf(
		"over %d tasks have left the queue since this text was loaded, so it is not known which of its lines have run; delete those and any revision comment, and the rest is a new list", GoneKept)}
}
