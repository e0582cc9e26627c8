package command

import "gpuqueue/internal/limiting"

// The verbs that change a queue's rules, and the one that tells of its limit.
const (
	Set        Verb = "set"         // takes Options
	Pause      Verb = "pause"       // as in the first release
	PauseUntil Verb = "pause-until" // takes Until
	Limit      Verb = "limit"       // takes Limit, and answers as ShowLimit does
	ShowLimit  Verb = "show-limit"  // answers with Limit
)

// OnlyRestrains reports whether a verb's change is of use even while it cannot be saved.
func (v Verb) OnlyRestrains() bool { return v == Pause || v == PauseUntil }

// A LimitWish is what was given to `gpuqueue limit`.
type LimitWish struct {
	limiting.Limit
	Now   bool
	Clear bool
}
