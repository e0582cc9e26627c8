package document

import (
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// This file is about text that is the same as before, and yet reads differently.

// standIn keeps the tasks of entries that cannot be expanded just now.
//
// An array whose batch script is missing reads as one invalid task. If that took
// the place of the array's marks, its started elements would be forgotten, and run
// again when the script is back. So the entry gets one invalid task for each of
// those marks, under the mark's own hashes: ids and starts then carry over both ways.
func standIn(entries, held []*entry, earlier [][]mark) {
	var before map[uint64][][]mark
	for _, e := range entries {
		if !slices.ContainsFunc(e.Tasks, isInvalid) {
			continue
		}
		if before == nil {
			before = marksByText(held, slices.Concat(earlier...))
		}
		key := textHash(e)
		if len(before[key]) == 0 {
			continue
		}
		e.standInFor(before[key][0])
		before[key] = before[key][1:]
	}
}

func isInvalid(t *task.Task) bool { return t.Problem != "" }

func textHash(e *entry) uint64 { return taskfile.HashWords(0, e.Text) }

// marksByText sorts those of the earlier marks whose entry is known by the hash of its text.
func marksByText(held []*entry, earlier []mark) map[uint64][][]mark {
	unplaced := map[int64]bool{}
	for _, m := range earlier {
		unplaced[m.id] = m.id > 0
	}
	var inText []*entry
	for _, e := range held {
		if !unplaced[e.marks[0].id] {
			continue
		}
		inText = append(inText, e)
		for _, m := range e.marks {
			unplaced[m.id] = false
		}
	}

	// Entries that have left come first, as they do when equal lines are matched.
	byText := map[uint64][][]mark{}
	place := map[string]int{}
	for _, m := range earlier {
		origin := m.origin()
		digits, _, _ := strings.Cut(origin, " ")
		hash, err := strconv.ParseUint(digits, 16, 64)
		if err != nil || !unplaced[m.id] {
			continue
		}
		if _, placed := place[origin]; !placed {
			place[origin] = len(byText[hash])
			byText[hash] = append(byText[hash], nil)
		}
		byText[hash][place[origin]] = append(byText[hash][place[origin]], m)
	}
	for _, e := range inText {
		byText[textHash(e)] = append(byText[textHash(e)], e.marks)
	}
	return byText
}

// standInFor replaces the invalid tasks that none of the old marks stands for by one for each mark that has no task.
func (e *entry) standInFor(old []mark) {
	invalid := e.Tasks[slices.IndexFunc(e.Tasks, isInvalid)]
	if invalid.Mended == nil && !slices.ContainsFunc(old, func(m mark) bool { return m.taken }) {
		return
	}
	now := commandHashes(e.marks)
	hidden := slices.DeleteFunc(slices.Clone(old), func(m mark) bool { return now[m.commandHash] })
	if len(hidden) == 0 {
		return
	}

	if e.Prev != nil {
		// The tasks of a split loop know each other by their places, so all of them wait for the script.
		hidden = old
		e.Tasks = nil
		e.Rarities = new(*e.Rarities)
		e.Prev = nil
	}

	var tasks []*task.Task
	var marks []mark
	before := commandHashes(old)
	for i, t := range e.Tasks {
		if !isInvalid(t) || before[e.marks[i].commandHash] {
			tasks = append(tasks, t)
			marks = append(marks, e.marks[i])
		}
	}
	for _, m := range hidden {
		copied := *invalid
		tasks = append(tasks, &copied)
		marks = append(marks, mark{entryHash: m.entryHash, setupHash: m.setupHash, commandHash: m.commandHash})
	}
	if old[0].notes != nil && len(old[0].notes.facts) > 0 {
		marks[0].ownNotes().facts = old[0].notes.facts // what the entry had drawn
	}
	e.Tasks = tasks
	e.marks = marks
}

func commandHashes(marks []mark) map[uint64]bool {
	hashes := map[uint64]bool{}
	for i := range marks {
		hashes[marks[i].commandHash] = true
	}
	return hashes
}

// originKey is that of a fact whose value names the entry that a mark has left with: its textHash and its first id.
const originKey = "entry"

// leavingMarks returns the marks of an entry that leaves the text. Those of an array
// say where they came from, in case a stale save brings the line back while its script is away.
func (e *entry) leavingMarks() []mark {
	readsScript := func(t *task.Task) bool {
		return t.Mended != nil || t.Job() != nil && t.Job().Spec.Count > 0
	}
	if !slices.ContainsFunc(e.Tasks, readsScript) {
		return e.marks
	}
	origin := taskfile.Fact{Key: originKey, Value: strconv.FormatUint(textHash(e), 16) + " " + strconv.FormatInt(e.marks[0].id, 10)}
	marks := slices.Clone(e.marks)
	for i := range marks {
		notes := marks[i].ownNotes()
		notes.facts = append(slices.DeleteFunc(slices.Clone(notes.facts), isOrigin), origin)
	}
	return marks
}

func isOrigin(f taskfile.Fact) bool { return f.Key == originKey }

func (m *mark) origin() string {
	if m.notes == nil {
		return ""
	}
	if i := slices.IndexFunc(m.notes.facts, isOrigin); i >= 0 {
		return m.notes.facts[i].Value
	}
	return ""
}

// knower tells a parser whether a command is that of a task which has been read before.
func knower(earlier [][]mark) func(command string) bool {
	var known map[uint64]bool
	return func(command string) bool {
		if known == nil {
			known = commandHashes(slices.Concat(earlier...))
		}
		return known[taskfile.HashWords(uint64(taskfile.TaskChunk), command)]
	}
}

// noPrev is what after=prev stands for where there is nothing to wait for.
const noPrev = "none"

// rebindPrev mends after=prev where it stood for a waiting task that is now read
// as set-up, and so will never end. It then means the task above, if there is one.
func rebindPrev(entries []*entry, dropped []mark) {
	setup := map[uint64]bool{}
	for _, e := range entries {
		if e.Kind == taskfile.ContextChunk {
			setup[taskfile.HashWords(uint64(taskfile.TaskChunk), e.Statement)] = true
		}
	}
	turned := map[string]bool{}
	for _, m := range dropped {
		if !m.taken && setup[m.commandHash] {
			turned[strconv.FormatInt(m.id, 10)] = true
		}
	}

	instead := noPrev
	for _, e := range entries {
		for i := range e.marks {
			if turned[e.marks[i].prev()] {
				e.marks[i].setPrev(instead)
			}
		}
		if e.Kind == taskfile.TaskChunk {
			instead = "" // splice binds it
		}
	}
}
