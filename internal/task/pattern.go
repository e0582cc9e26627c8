package task

import (
	"slices"
	"strings"
)

// This file is about the words of after= and after-any= that are neither names nor ids.

// WaitsForPrev reports whether a task waits for the one before it.
func WaitsForPrev(t *Task) bool {
	return slices.Contains(t.After, "prev") || slices.Contains(t.AfterAny, "prev")
}

// A Pattern is a name in after= or after-any= in which * stands for any text.
type Pattern string

// longestPattern keeps a pattern within what the ledger can search by. A longer name means itself.
const longestPattern = 1000

// IsPattern reports whether a name may stand for others.
func IsPattern(name string) bool { return strings.Contains(name, "*") && len(name) <= longestPattern }

// Prefix is what every name that fits begins with.
func (p Pattern) Prefix() string {
	prefix, _, _ := strings.Cut(string(p), "*")
	return prefix
}

// Fits reports whether the pattern stands for a name. A task without one fits none.
func (p Pattern) Fits(name string) bool {
	part, parts, more := strings.Cut(string(p), "*")
	rest, ok := strings.CutPrefix(name, part)
	if !ok || name == "" {
		return false
	}
	for more {
		part, parts, more = strings.Cut(parts, "*")
		if !more {
			return strings.HasSuffix(rest, part)
		}
		_, rest, ok = strings.Cut(rest, part)
		if !ok {
			return false
		}
	}
	return rest == ""
}
