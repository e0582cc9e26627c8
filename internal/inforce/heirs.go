package inforce

import (
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/task"
)

// An edit to a line's command makes a new task. One holds a task back in order to mend it,
// so a `hold` or `begin` that was set passes to the new one, which would otherwise start at the save.

// These bound the work of a save that deletes many tasks which were kept back.
const (
	mostLines   = 256
	mostOfALine = 4
)

// An Heir is a new task that is kept back as a deleted one was.
type Heir struct{ ID, Of int64 }

// A legacy is what a deleted task passes on.
type legacy struct {
	from  Line
	words []Word
}

// PassOn is for one save. Each new line that resembles a deleted one gets what was set to keep that one back.
// It calls added only if there is something to pass on.
func (b *Book) PassOn(deleted []Line, added func() []Line, now time.Time) (heirs []Heir) {
	var legacies []legacy
	perLine := map[int]int{}
	for _, t := range deleted {
		words := b.byTask[t.ID].keepingBack(now)
		if len(words) > 0 && perLine[t.Number] < mostOfALine && len(perLine) <= mostLines {
			perLine[t.Number]++
			legacies = append(legacies, legacy{t, words})
		}
	}
	if len(legacies) == 0 {
		return nil
	}

	// The tasks of a sweep are one line, and go together.
	tasks := added()
	legacyOf := map[int]int{}
	for _, t := range tasks {
		if _, known := legacyOf[t.Number]; known {
			continue
		}
		if i := slices.IndexFunc(legacies, func(l legacy) bool { return resembles(l.from, t) }); i >= 0 {
			legacyOf[t.Number] = i
		}
	}

	for _, t := range tasks {
		i, inherits := legacyOf[t.Number]
		if !inherits {
			continue
		}
		saidByLine := func(w Word) bool { return t.Options.Says(w.Key) }
		words := slices.DeleteFunc(slices.Clone(legacies[i].words), saidByLine)
		if len(words) > 0 {
			b.Set([]Line{t}, words)
			heirs = append(heirs, Heir{ID: t.ID, Of: legacies[i].from.ID})
		}
	}
	return heirs
}

// keepingBack returns the changes that keep a task from starting, but for a `begin` that its line gave.
func (c *changes) keepingBack(now time.Time) (words []Word) {
	for _, made := range c.all() {
		alone, err := Apply(task.NewOptions(), []Word{made.Word})
		if err != nil || made.Line != "" {
			continue
		}
		if alone.Hold || alone.Begin != "" && beginOf(alone.Begin, now).After(now) {
			words = append(words, made.Word)
		}
	}
	return words
}

// resembles reports whether a task may be an edit of an old one: it has its name, or more than half of its words.
func resembles(old, t Line) bool {
	if old.Options.Name != "" && t.Options.Name != "" {
		return old.Options.Name == t.Options.Name
	}
	had := strings.Fields(old.Command)
	has := strings.Fields(t.Command)
	kept := 0
	for _, word := range had {
		if slices.Contains(has, word) {
			kept++
		}
	}
	return 2*kept > len(had)
}
