package document

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// This file fixes which tasks after=prev stands for.

// bindPrev fixes what after=prev means for an entry: the one above it, or the
// one queued last.
func bindPrev(e, above *entry, last string) {
	ids := ""
	for i, t := range e.Tasks {
		m := &e.marks[i]
		if !task.WaitsForPrev(t) || m.prev() != "" || e.hasPrevWithin(i) {
			continue
		}
		if ids == "" {
			ids = cmp.Or(last, noPrev)
			if above != nil {
				ids = idRanges(above.marks)
			}
		}
		m.setPrev(ids)
	}
}

// prevOfFirst returns what prev stands for in the first entry that has a task waiting, or "". What stood
// above that entry has left the file, so a save that edits or deletes it has no other way to know.
func prevOfFirst(entries []*entry) string {
	for _, e := range entries {
		if e.Kind != taskfile.TaskChunk || e.allTaken() {
			continue
		}
		for i := range e.marks {
			if ids := e.marks[i].prev(); ids != "" {
				return ids
			}
		}
		break
	}
	return ""
}

// applyPrev gives an entry's tasks the ids that their marks have for prev.
func applyPrev(e *entry) {
	applyPrevWithin(e)
	var unbound, bound *task.Options
	for i, t := range e.Tasks {
		if !task.WaitsForPrev(t) {
			continue
		}
		m := &e.marks[i]
		if t.Options != unbound {
			unbound = t.Options
			bound = withPrev(t.Options, m.prev())
		}
		m.ownNotes().unbound = unbound
		t.Options = bound
	}
}

// hasPrevWithin reports whether, for one of an entry's tasks, prev means others of them, as in a split loop.
func (e *entry) hasPrevWithin(i int) bool { return e.Prev != nil && e.Prev[i] != taskfile.Span{} }

// applyPrevWithin is applyPrev for those tasks. The entry's marks have the ids, so nothing more is stored.
func applyPrevWithin(e *entry) {
	var last taskfile.Span
	var ids string
	for i, before := range e.Prev {
		if !e.hasPrevWithin(i) || !task.WaitsForPrev(e.Tasks[i]) {
			continue
		}
		if before != last {
			last = before
			ids = idRanges(e.marks[before.From:before.To])
		}
		e.Tasks[i].Options = withPrev(e.Tasks[i].Options, ids)
	}
}

// withPrev replaces prev by ids. With nothing before it, a task has nothing to wait for.
func withPrev(o *task.Options, ids string) *task.Options {
	bound := *o
	bound.After = replacePrev(o.After, ids)
	bound.AfterAny = replacePrev(o.AfterAny, ids)
	return &bound
}

func replacePrev(refs []string, ids string) []string {
	if !slices.Contains(refs, "prev") {
		return refs
	}
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref string) bool { return ref == "prev" })
	if ids == "" || ids == noPrev {
		return refs
	}
	return append(refs, strings.Split(ids, ",")...)
}

// unbindPrev forgets what after=prev stood for where that entry has not begun
// to run: it then means whatever the save has above it.
func unbindPrev(entries []*entry, waiting *places) {
	var above *entry
	for _, e := range entries {
		standsAbove := "" // the last ids that were found to be those of above, which need no new look
		for i := range e.marks {
			ids := e.marks[i].prev()
			if ids == "" || ids == standsAbove {
				continue
			}
			if above != nil && hasIDs(above, ids) {
				standsAbove = ids
				continue
			}
			first, _, _ := strings.Cut(strings.ReplaceAll(ids, ",", "-"), "-")
			id, _ := strconv.ParseInt(first, 10, 64) // noPrev gives 0, which no mark has
			target := waiting.find(id).entry
			notBegun := target != nil && int(target.waiting) == len(target.marks)
			if notBegun || ids == noPrev && above != nil {
				e.marks[i].setPrev("")
			}
		}
		if e.Kind == taskfile.TaskChunk {
			above = e
		}
	}
}

// hasIDs reports whether idRanges gives some text for an entry. For one task it allocates nothing.
func hasIDs(e *entry, ids string) bool {
	if len(e.marks) > 1 {
		return idRanges(e.marks) == ids
	}
	id, err := strconv.ParseInt(ids, 10, 64)
	return err == nil && id == e.marks[0].id
}

// restorePrev makes the unbound tasks of a kept entry say prev again, and reports whether there are any.
// They are copies, by which the document's user can tell that they have changed.
func restorePrev(e *entry) (restored bool) {
	for i := range e.marks {
		if notes := e.marks[i].notes; notes != nil && notes.unbound != nil && notes.prev == "" {
			e.Tasks[i] = new(*e.Tasks[i])
			e.Tasks[i].Options = notes.unbound
			restored = true
		}
	}
	return restored
}
