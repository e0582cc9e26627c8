// Package property makes property tests repeatable, and draws small values for them.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check checks a property on the same cases at every run, unless -rapid.seed asks for others.
// The seed is a global flag, so the test must not be parallel.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
		defer func() { _ = seed.Set("0") }()
	}
	rapid.Check(t, property)
}

// Between draws a number from least to most.
func Between(t *rapid.T, least, most int) int { return rapid.IntRange(least, most).Draw(t, "n") }

// OneIn draws true about once in n times.
func OneIn(t *rapid.T, n int) bool { return Between(t, 0, 1000*n)%n == n-1 }
