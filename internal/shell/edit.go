package shell

import (
	"cmp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// An Edit replaces the bytes from start to end, which may be none.
type Edit struct {
	Start, End int
	With       string
}

// ReplaceNode is the Edit that puts with in the place of a node.
func ReplaceNode(n syntax.Node, with string) Edit {
	return Edit{Offset(n.Pos()), Offset(n.End()), with}
}

// InsertAt is the Edit that adds with at an offset.
func InsertAt(at int, with string) Edit { return Edit{at, at, with} }

// Apply changes code in place, so that all else reaches bash as it was typed.
// Edits inside replaced text are dropped. Of two insertions at one place the later
// comes first: a walk meets the outer node first, and the inner one must close first.
func Apply(code string, edits []Edit) string {
	if len(edits) == 0 {
		return code
	}
	slices.Reverse(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int {
		return cmp.Or(a.Start-b.Start, min(a.End-a.Start, 1)-min(b.End-b.Start, 1), b.End-a.End)
	})
	var b strings.Builder
	done := 0
	for _, e := range edits {
		if done <= e.Start && e.Start <= e.End && e.End <= len(code) {
			b.WriteString(code[done:e.Start])
			b.WriteString(e.With)
			done = e.End
		}
	}
	return b.String() + code[done:]
}

// Replace is the Edit that puts with in the place of the bytes from start to end.
func Replace(start, end int, with string) Edit { return Edit{start, end, with} }
