package document

import (
	"slices"
	"strings"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// This file spares a save of a long file the parsing of what it has not changed.
//
// Taking a task out of a file does not change what the rest means: the rewrite relies
// on that too. So the entries that a save has word for word are left out, and only the
// rest is parsed: what has changed, an entry on either side of that, and all set-up. If
// those neighbours and the set-up read as before, so would all that was left out. The
// document's own entries then stand in the save for that text, and keep their marks.
//
// Wherever there is doubt, the whole save is parsed. A property test holds the two ways equal.

const (
	// longFrom is the number of entries from which a file counts as long. A shorter one is
	// parsed whole, which also looks anew at the files that its commands name.
	longFrom = 2000
	// mostInserted bounds the new entries in one place, since they all join one page.
	mostInserted = 20_000
)

// A comparison is a save's text beside the document's entries.
type comparison struct {
	text    string
	entries []*entry
	offsets []int  // where the text has each entry, or absent
	keeps   []bool // whether the entry stands in the save as it is
}

const absent = -1

// parseChanges fills in a save from the parts that differ from the entries, and reports whether that could be done.
func parseChanges(s *Save, entries []*entry, p parser) bool {
	c := comparison{text: s.Text, entries: entries, offsets: locate(entries, s.Text)}
	c.chooseKept(s.had)

	// Each round but the last has found kept entries that are equal to others.
	for range 3 {
		if !slices.Contains(c.keeps, true) {
			return false
		}
		gaps, keptTasks := c.gaps()
		var text strings.Builder
		var replaced []*entry
		for _, g := range gaps {
			text.WriteString(g.text)
			replaced = append(replaced, g.old...)
		}

		s.compareWith(replaced)
		parsed, err := p.reread(text.String(), keptTasks, replaced, s.seen, s.maybe)
		if err != nil || !c.fill(gaps, parsed, p.yaml) {
			return false
		}
		if !c.releaseEquals(marksOf(parsed), s.seen) {
			s.parsed = parsed
			s.entries = c.joined(gaps)
			return true
		}
	}
	return false
}

// locate returns where a text has each of some entries, in their order. It need not find all.
func locate(entries []*entry, text string) []int {
	offsets := slices.Repeat([]int{absent}, len(entries))
	at := 0
	for i := 0; i < len(entries); i++ {
		if !strings.HasPrefix(text[at:], entries[i].Text) {
			skipped, size := nextShared(entries[i:], text[at:])
			if skipped == absent {
				break
			}
			i += skipped
			at += size
		}
		offsets[i] = at
		at += len(entries[i].Text)
	}
	return offsets
}

// nextShared finds an entry that a text has at the start of a line, near the top of both.
// It looks ever further, so that its cost grows with the change and not with the file.
func nextShared(entries []*entry, text string) (index, offset int) {
	for reach := 4; ; reach *= 4 {
		byFirstLine := map[string]int{}
		for i, e := range slices.Backward(entries[:min(reach, len(entries))]) {
			if e.Kind != taskfile.PlainChunk {
				byFirstLine[e.Text[:strings.IndexByte(e.Text, '\n')+1]] = i
			}
		}

		offset = 0
		lines := 0
		for line := range strings.Lines(text) {
			if i, found := byFirstLine[line]; found && strings.HasPrefix(text[offset:], entries[i].Text) {
				return i, offset
			}
			offset += len(line)
			lines++
			if lines == reach {
				break
			}
		}
		if reach >= len(entries) && offset == len(text) {
			return absent, 0
		}
	}
}

// chooseKept keeps the entries that the text has, but not those next to a change.
func (c *comparison) chooseKept(had func(*mark) certainty) {
	c.keeps = make([]bool, len(c.entries))
	changedAbove := make([]bool, len(c.entries)+1)
	changedAbove[len(c.entries)] = true // the last entry may be open
	end := 0
	for i, e := range c.entries {
		at := c.offsets[i]
		startsLine := at == 0 || at > 0 && c.text[at-1] == '\n'
		c.keeps[i] = startsLine && readsTheSame(e) && surelyHad(e, had)

		// A comment that is parsed needs neighbours too, or it would join the next one that is.
		changed := at == absent || e.Kind == taskfile.PlainChunk && !c.keeps[i]
		changedAbove[i] = changedAbove[i] || changed || at != end
		changedAbove[i+1] = changedAbove[i+1] || changed
		end = at + len(e.Text)
	}

	near := false
	for i, e := range c.entries {
		near = near || changedAbove[i]
		c.keeps[i] = c.keeps[i] && !near
		near = near && e.Kind == taskfile.PlainChunk
	}
	for i, e := range slices.Backward(c.entries) {
		near = near || changedAbove[i+1]
		c.keeps[i] = c.keeps[i] && !near
		near = near && e.Kind == taskfile.PlainChunk
	}
}

// readsTheSame reports whether an entry has been parsed, and is whole lines that bear on no others, and that nothing on disk bears on.
func readsTheSame(e *entry) bool {
	closed := e.Open != taskfile.Unfinished && e.Fence == "" && strings.HasSuffix(e.Text, "\n")
	mayDiffer := func(t *task.Task) bool { return t.Problem != "" || t.Job() != nil }
	return e.inDocument && closed && !e.affectsBelow() && len(e.Facts) == 0 && !slices.ContainsFunc(e.Tasks, mayDiffer)
}

func surelyHad(e *entry, had func(*mark) certainty) bool {
	for i := range e.marks {
		if had(&e.marks[i]) != surely {
			return false
		}
	}
	return true
}

// A gap is what lies between kept entries, or above or below them all.
type gap struct {
	at   int // of its first old entry, or of the kept one below it
	text string
	old  []*entry
	new  []*entry
}

// gaps also counts the tasks of the kept entries, as taskfile.MaxTasks does.
func (c *comparison) gaps() (gaps []gap, keptTasks int) {
	first := 0
	start := 0
	for i, e := range c.entries {
		if !c.keeps[i] {
			continue
		}
		if first < i {
			gaps = append(gaps, gap{at: first, text: c.text[start:c.offsets[i]], old: c.entries[first:i]})
		}
		first = i + 1
		start = c.offsets[i] + len(e.Text)
		keptTasks += e.weight()
	}
	return append(gaps, gap{at: first, text: c.text[start:], old: c.entries[first:]}), keptTasks
}

// fill deals out what was parsed of the gaps, and reports whether that leaves the kept entries as they read.
func (c *comparison) fill(gaps []gap, parsed []*entry, yaml bool) bool {
	for i := range gaps {
		g := &gaps[i]
		size := 0
		count := 0
		for size < len(g.text) && count < len(parsed) {
			size += len(parsed[count].Text)
			count++
		}
		if size != len(g.text) || count == 0 {
			return false
		}
		g.new = parsed[:count]
		parsed = parsed[count:]

		last := i == len(gaps)-1
		sameTop := g.at == 0 || g.new[0].Text == g.old[0].Text
		sameEnd := last || g.new[count-1].Text == g.old[len(g.old)-1].Text && count <= mostInserted
		bearsOnKept := !last || yaml // YAML's defaults may stand below their tasks
		if !sameTop || !sameEnd || bearsOnKept && !sameContext(g.old, g.new) {
			return false
		}
	}
	return true
}

func sameContext(a, b []*entry) bool {
	context := func(entries []*entry) []*entry {
		return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return !e.affectsBelow() })
	}
	return slices.EqualFunc(context(a), context(b), func(x, y *entry) bool {
		return x.Text == y.Text && x.Kind == y.Kind && slices.Equal(x.Defines, y.Defines)
	})
}

// releaseEquals gives up the kept entries that say the same as one of some marks, and reports
// whether there were any. Equal lines pair up in order, so they must all be matched together.
func (c *comparison) releaseEquals(parsed, seen []mark) (released bool) {
	hashes := map[uint64]bool{}
	for _, m := range slices.Concat(parsed, seen) {
		hashes[m.entryHash] = true
	}
	for i, e := range c.entries {
		if c.keeps[i] && e.Kind != taskfile.PlainChunk && slices.ContainsFunc(e.marks, func(m mark) bool { return hashes[m.entryHash] }) {
			c.keeps[i] = false
			released = true
		}
	}
	return released
}

// joined returns the kept entries with those of the gaps between them.
func (c *comparison) joined(gaps []gap) []*entry {
	entries := make([]*entry, 0, len(c.entries))
	next := 0
	for _, g := range gaps {
		entries = append(entries, c.entries[next:g.at]...)
		entries = append(entries, g.new...)
		next = g.at + len(g.old)
	}
	return entries
}
