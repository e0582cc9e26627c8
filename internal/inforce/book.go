package inforce

import (
	"slices"
	"time"

	"gpuqueue/internal/task"
)

// A change is one option that was set for a task.
type change struct {
	Word
	Line string `json:"line,omitempty"` // what the task's line said of the option then
}

// saidBy sums up what a line says of an option; "" if nothing.
func saidBy(line *task.Options, key string) string {
	if !line.Says(key) {
		return ""
	}
	return "=" + line.Typed(key)
}

// changes are all those of one task. The tasks of a sweep share one value, so it is never changed.
type changes struct{ list []change }

// A Book holds what has been set for the tasks of one queue, until they are pruned. The zero value is empty.
type Book struct {
	byTask  map[int64]*changes
	unsaved map[int64]bool // pages; see records.go

	// The last answer, which is the next one too all through a sweep.
	lastAsked  question
	lastAnswer answer
}

// A question is all on which a task's options depend.
type question struct {
	line     *task.Options
	changes  *changes
	defaults *Word // the first, which stands for the list
	now      time.Time
}

type answer struct {
	Resolved
	changes *changes
}

// Resolved is what is in force for a task.
type Resolved struct {
	Options *task.Options // shared, so copy it before a change
	Begins  time.Time     // zero if it has no `begin`
}

// Resolve returns what is in force for a task. It forgets the changes that
// an edit of the line has overruled, and fixes a new `begin` as of now.
func (b *Book) Resolve(id int64, line *task.Options, defaults Defaults, now time.Time) Resolved {
	asked := question{line: line, changes: b.byTask[id], now: now}
	if len(defaults) > 0 {
		asked.defaults = &defaults[0]
	} else if asked.changes == nil && line.Begin == "" {
		return Resolved{Options: line}
	}

	if asked != b.lastAsked {
		b.lastAsked = asked
		b.lastAnswer = resolve(line, asked.changes, defaults, now)
	}
	b.put(id, b.lastAnswer.changes)
	return b.lastAnswer.Resolved
}

func resolve(line *task.Options, c *changes, defaults Defaults, now time.Time) answer {
	c = c.without(func(old change) bool { return old.Line != saidBy(line, old.Key) })
	under := defaults.Under(line)
	if under.Begin != "" && !c.has("begin") {
		c = c.with(line, []Word{Begin(beginOf(under.Begin, now))})
	}

	a := answer{Resolved: Resolved{Options: c.over(under)}, changes: c}
	if a.Options.Begin != "" {
		a.Begins = beginOf(a.Options.Begin, now)
	}
	return a
}

// A Line is a task that is to be changed, with what its line says.
type Line struct {
	ID      int64
	Options *task.Options

	// Only PassOn reads these.
	Number  int
	Command string
}

// Set changes options of some tasks. Apply must have taken the words.
func (b *Book) Set(tasks []Line, words []Word) {
	made := map[question]*changes{}
	for _, t := range tasks {
		from := question{line: t.Options, changes: b.byTask[t.ID]}
		if made[from] == nil {
			made[from] = from.changes.with(t.Options, words)
		}
		b.put(t.ID, made[from])
	}
}

// Forget drops what was set for a task.
func (b *Book) Forget(id int64) { b.put(id, nil) }

func (b *Book) put(id int64, c *changes) {
	if b.byTask[id] == c {
		return
	}
	if b.byTask == nil {
		b.byTask = map[int64]*changes{}
	}
	if b.unsaved == nil {
		b.unsaved = map[int64]bool{}
	}

	b.unsaved[id/pageSize] = true
	b.byTask[id] = c
	if c == nil {
		delete(b.byTask, id)
	}
}

func (c *changes) all() []change {
	if c == nil {
		return nil
	}
	return c.list
}

func (c *changes) has(key string) bool {
	return slices.ContainsFunc(c.all(), func(old change) bool { return old.Key == key })
}

// without returns c itself if nothing is to go, and nil if nothing is left.
func (c *changes) without(goes func(change) bool) *changes {
	if !slices.ContainsFunc(c.all(), goes) {
		return c
	}
	if rest := slices.DeleteFunc(slices.Clone(c.list), goes); len(rest) > 0 {
		return &changes{rest}
	}
	return nil
}

// with returns c with some words in place of the earlier ones for their options.
func (c *changes) with(line *task.Options, words []Word) *changes {
	replaced := func(old change) bool {
		return slices.ContainsFunc(words, func(w Word) bool { return w.replaces(old.Word) })
	}
	list := slices.Clone(c.without(replaced).all())
	for _, w := range words {
		list = append(list, change{Word: w, Line: saidBy(line, w.Key)})
	}
	return &changes{list}
}

// replaces reports whether w leaves nothing of an earlier word. A variable leaves the others.
func (w Word) replaces(old Word) bool {
	return w.Key == old.Key && (w.Key != "env" || w.Value == "")
}

// over returns options with the changes made.
func (c *changes) over(o *task.Options) *task.Options {
	if c == nil {
		return o
	}
	words := make([]Word, len(c.list))
	for i := range c.list {
		words[i] = c.list[i].Word
	}
	changed, err := Apply(o, words)
	if err != nil {
		return o // the line has since grown to more items than a task may have
	}
	return changed
}
