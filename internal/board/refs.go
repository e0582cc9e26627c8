package board

import (
	"cmp"
	"iter"
	"slices"

	"gpuqueue/internal/text"
)

// This file reads the ids, ranges and names by which commands and `after` name tasks.

// An idSpan is the ids from one to another, both included.
type idSpan struct{ from, to int64 }

// parseIDs reads "12" or "12-40".
func parseIDs(ref string) (idSpan, bool) {
	from, to, ok := text.ParseRange(ref)
	return idSpan{from, to}, ok
}

// Refs are many ids, ranges and names, made quick to ask.
type Refs struct {
	names map[string]bool
	spans []idSpan // ascending and apart
}

// NewRefs reads words such as 12, 12-40 and train.
func NewRefs(refs []string) Refs {
	set := Refs{names: map[string]bool{}}
	for _, ref := range refs {
		if span, isID := parseIDs(ref); isID {
			set.spans = append(set.spans, span)
		} else if ref != "" {
			set.names[ref] = true
		}
	}
	set.spans = mergeSpans(set.spans)
	return set
}

func mergeSpans(spans []idSpan) (merged []idSpan) {
	slices.SortFunc(spans, func(a, b idSpan) int { return cmp.Compare(a.from, b.from) })
	for _, s := range spans {
		if n := len(merged); n > 0 && s.from-1 <= merged[n-1].to {
			merged[n-1].to = max(merged[n-1].to, s.to)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// Candidates yields tasks of the board, among them all that the set has. An empty set stands for all.
func (set Refs) Candidates(b *Board) iter.Seq[*Task] {
	if len(set.names) > 0 || len(set.spans) == 0 {
		return b.tasks.Values()
	}
	return func(yield func(*Task) bool) {
		for _, span := range set.spans {
			for t := range b.tasks.Between(span.from, span.to) {
				if !yield(t) {
					return
				}
			}
		}
	}
}

// Has reports whether the set names a task.
func (set Refs) Has(id int64, name string) bool {
	i, _ := slices.BinarySearchFunc(set.spans, id, func(s idSpan, id int64) int { return cmp.Compare(s.to, id) })
	return set.names[name] || i < len(set.spans) && set.spans[i].from <= id
}
