package dispatch

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// planProperty checks a property on the same cases at every run, unless -rapid.seed asks for others.
func planProperty(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
		defer func() { _ = seed.Set("0") }()
	}
	rapid.Check(t, property)
}

func between(t *rapid.T, least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }
func oneIn(t *rapid.T, n int) bool            { return between(t, 0, 1000*n)%n == n-1 }
