package pack

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

const (
	bookFormat = 1
	mostKinds  = 200 // the book is stored whole; the kind that was seen longest ago makes room
)

// A Book is what has been learned. The zero value is empty, and so is nil to those who only read.
type Book struct {
	kinds   map[Kind]*page
	changed bool
}

// A page is what is known of one kind.
type page struct {
	Seen    time.Time `json:"seen"`
	Lessons []*lesson `json:"lessons"`
}

// A lesson is what tasks of one kind have used on one model.
type lesson struct {
	model
	Peak     int64 `json:"peak"` // bytes, of any attempt, measured or not
	Measured bool  `json:"measured,omitzero"`
	Load     int   `json:"load,omitzero"`    // the highest mean of a measured attempt, in percent
	NoLoad   bool  `json:"no_load,omitzero"` // the card does not tell its load

	// Brief is what has been seen of attempts that succeeded before the warm-up was over.
	Brief stretch `json:"brief,omitzero"`
}

func (b *Book) find(kind Kind, m model) *lesson {
	if b == nil || b.kinds[kind] == nil {
		return nil
	}
	for _, l := range b.kinds[kind].Lessons {
		if l.model == m {
			return l
		}
	}
	return nil
}

// open returns a lesson to add to.
func (b *Book) open(kind Kind, m model, now time.Time) *lesson {
	if b.kinds == nil {
		b.kinds = map[Kind]*page{}
	}
	if b.kinds[kind] == nil {
		b.makeRoom()
		b.kinds[kind] = &page{}
	}

	p := b.kinds[kind]
	p.Seen = now
	if b.find(kind, m) == nil {
		p.Lessons = append(p.Lessons, &lesson{model: m})
	}
	return b.find(kind, m)
}

func (b *Book) makeRoom() {
	if len(b.kinds) < mostKinds {
		return
	}
	bySeen := func(x, y Kind) int { return b.kinds[x].Seen.Compare(b.kinds[y].Seen) }
	delete(b.kinds, slices.MinFunc(slices.Sorted(maps.Keys(b.kinds)), bySeen))
}

// notePeak raises a lesson's peak.
func (b *Book) notePeak(l *lesson, used int64) {
	const step = 64 * text.MiB // a commit for each few bytes would wear the disk
	b.changed = b.changed || l.Peak == 0 || used/step > l.Peak/step
	l.Peak = max(l.Peak, used)
}

// noteLoad takes in a stretch that has lasted for the warm-up.
func (b *Book) noteLoad(l *lesson, s stretch) {
	before := *l
	l.Measured = true
	l.Load = max(l.Load, s.meanLoad())
	l.NoLoad = s.NoLoad
	l.Brief = stretch{}
	b.changed = b.changed || *l != before
}

// TakeChanged reports whether the book is worth storing again.
func (b *Book) TakeChanged() bool {
	changed := b.changed
	b.changed = false
	return changed
}

type storedBook struct {
	Format int            `json:"format"`
	Kinds  map[Kind]*page `json:"kinds"`
}

// MarshalJSON writes the book with its format.
func (b *Book) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedBook{Format: bookFormat, Kinds: b.kinds})
}

// UnmarshalJSON leaves the book empty if it is of another format or is damaged, since all in it can be learned again.
func (b *Book) UnmarshalJSON(data []byte) error {
	var stored storedBook
	readable := json.Unmarshal(data, &stored) == nil && stored.Format == bookFormat
	if readable {
		maps.DeleteFunc(stored.Kinds, func(_ Kind, p *page) bool { return p == nil || slices.Contains(p.Lessons, nil) })
		b.kinds = stored.Kinds
	}
	return nil
}

// Knows reports whether a kind has been measured on any model.
func (b *Book) Knows(kind Kind) bool {
	return b != nil && b.kinds[kind] != nil && slices.ContainsFunc(b.kinds[kind].Lessons, func(l *lesson) bool { return l.Measured })
}

// Expect says what a task of a kind should need on a GPU, if the kind has been measured on that model.
func (b *Book) Expect(kind Kind, g *gpustate.GPU) (need Share, known bool) {
	l := b.find(kind, modelOf(g))
	if l == nil || !l.Measured {
		return Share{}, false
	}
	return l.need(), true
}

func (l *lesson) need() Share {
	need := Share{Memory: withMargin(l.Peak), Load: max(l.Load, leastLoad)}
	if l.NoLoad {
		need.Load = fullLoad
	}
	return need
}

// Describe says what has been learned of a kind.
func (b *Book) Describe(kind Kind) string {
	if b.kinds[kind] == nil {
		return "not seen to use GPU memory so far, so not sharing"
	}
	var parts []string
	for _, l := range b.kinds[kind].Lessons {
		parts = append(parts, l.String())
	}
	return strings.Join(parts, "; ")
}

func (l *lesson) String() string {
	seen := fmt.Sprintf("seen to use up to %s on %s", text.Size(l.Peak), l.model)
	switch {
	case !l.Measured:
		return seen + ", but not yet steady for --warm-up, so not yet sharing"
	case l.NoLoad:
		return seen + ", which does not tell its load, so not sharing"
	}
	return fmt.Sprintf("%s at %d%% load; expected to need %s", seen, l.Load, text.Size(l.need().Memory))
}
