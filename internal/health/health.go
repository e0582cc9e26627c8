// Package health tells a bad card from a bad script, by how attempts end. It does no I/O.
//
// A card is set aside at once on a hardware error, and after a streak of failures whose like succeed
// on other cards. Either may be the script's doing, so the blame is provisional until a witness has
// ended on another card. The witness is the task's own rerun if it gets one, and else the next task
// of its kind. If that fails in the same way the card is taken back; if it succeeds the blame stands.
package health

import (
	"slices"

	"gpuqueue/internal/reason"
)

const (
	// several is how many tasks must fail in a row on a card.
	several = 3
	// many takes its place for a kind that also fails on good cards, as a sweep does in which some runs diverge.
	many = 8
	// mostKinds bounds each list of kinds.
	mostKinds = 100
)

// A Card is a GPU that an attempt had.
type Card struct {
	UUID  string `json:"uuid"`
	Index int    `json:"index"`
}

// An Attempt is one that has succeeded, or failed in a way that a card could cause.
type Attempt struct {
	Task  int64
	Kind  uint64 // equal for tasks that are alike
	Cards []Card

	Failed   bool
	Hardware string // the hardware error that it failed with, or ""
	Rerun    bool   // it gets one for that
	Repeated bool   // the task has had a hardware error before, on other cards

	// Paused is set if failures in a row have paused the queue, so that no more will come to judge by.
	Paused bool
}

func (a Attempt) ranOn(uuid string) bool {
	return slices.ContainsFunc(a.Cards, func(c Card) bool { return c.UUID == uuid })
}

// A Blame sets a card aside. One card may have several.
type Blame struct {
	Card
	Task     int64  `json:"task"` // the last that failed there
	Kind     uint64 `json:"kind"`
	Hardware string `json:"hardware,omitempty"`
	Failures int    `json:"failures,omitempty"` // in a row, if there was no hardware error
	Among    int    `json:"among,omitempty"`    // how many GPUs the task had
	Rerun    bool   `json:"rerun,omitempty"`    // the task itself is the witness
	Stands   bool   `json:"stands,omitempty"`   // it is provisional no more
}

// Reason says why the card is set aside.
func (b Blame) Reason() reason.BadCard {
	return reason.BadCard{Task: b.Task, Hardware: b.Hardware, Failures: b.Failures, Among: b.Among}
}

// awaits reports whether an attempt is the witness of a provisional blame.
func (b Blame) awaits(a Attempt) bool {
	if b.Stands || a.ranOn(b.UUID) {
		return false
	}
	return b.Task == a.Task || !b.Rerun && b.Kind == a.Kind
}

// A streak is the tasks that have failed on a card since one last succeeded there.
type streak struct {
	Card
	Failures []failure `json:"failures"`
	Proven   kinds     `json:"proven,omitempty"` // those of their kinds that have succeeded elsewhere meanwhile
}

type failure struct {
	Task int64  `json:"task"`
	Kind uint64 `json:"kind"`
}

// kinds is a set that forgets its oldest member when it is full.
type kinds []uint64

func (k kinds) has(kind uint64) bool { return slices.Contains(k, kind) }

func (k kinds) without(kind uint64) kinds {
	return slices.DeleteFunc(slices.Clone(k), func(other uint64) bool { return other == kind })
}

func (k kinds) with(kind uint64) kinds {
	if k.has(kind) {
		return k
	}
	return append(slices.Clone(k[max(len(k)+1-mostKinds, 0):]), kind)
}

// A Record is all that a queue has learned of its cards. The zero value is empty.
type Record struct {
	Blames  []Blame  `json:"blames,omitempty"`
	Streaks []streak `json:"streaks,omitempty"`
	Flaky   kinds    `json:"flaky,omitempty"`   // they have failed on a card that then worked
	Doubted kinds    `json:"doubted,omitempty"` // they have told of hardware errors on one card after another
}

// SetAside returns the first blame of each card that has one.
func (r Record) SetAside() (first []Blame) {
	for _, b := range r.Blames {
		if !slices.ContainsFunc(first, func(other Blame) bool { return other.UUID == b.UUID }) {
			first = append(first, b)
		}
	}
	return first
}

// Has reports whether a card is set aside.
func (r Record) Has(uuid string) bool {
	return slices.ContainsFunc(r.Blames, func(b Blame) bool { return b.UUID == uuid })
}

// ForRerun returns the record as it binds a task whose rerun has no other card left: without the
// provisional blames of other tasks. A bad script would else leave each rerun waiting for the others' cards.
func (r Record) ForRerun(task int64) Record {
	r.Blames = slices.DeleteFunc(slices.Clone(r.Blames), func(b Blame) bool { return !b.Stands && b.Task != task })
	return r
}

// Resumed returns the record with every card taken back.
func (r Record) Resumed() Record {
	r.Blames = nil
	return r
}

// After returns the record as it is once an attempt has ended.
func (r Record) After(a Attempt) Record {
	r.Blames = slices.Clone(r.Blames)
	r.Streaks = slices.Clone(r.Streaks)
	switch {
	case !a.Failed:
		r.noteSuccess(a)
	case a.Hardware != "":
		r.noteHardwareError(a)
	default:
		r.noteFailure(a)
	}
	r.Streaks = slices.DeleteFunc(r.Streaks, func(s streak) bool { return r.Has(s.UUID) })
	return r
}

func (r *Record) noteSuccess(a Attempt) {
	r.Doubted = r.Doubted.without(a.Kind)
	for i, b := range r.Blames {
		r.Blames[i].Stands = b.Stands || b.awaits(a)
	}

	for i := range r.Streaks {
		s := &r.Streaks[i]
		for _, f := range s.Failures {
			if a.ranOn(s.UUID) {
				r.Flaky = r.Flaky.with(f.Kind)
			} else if f.Kind == a.Kind {
				s.Proven = s.Proven.with(f.Kind)
			}
		}
	}
	r.Streaks = slices.DeleteFunc(r.Streaks, func(s streak) bool { return a.ranOn(s.UUID) })

	// A streak is otherwise judged only as it grows. By now its card may be running a task that will succeed.
	if a.Paused {
		for _, s := range r.Streaks {
			r.judge(s, 1)
		}
	}
}

func (r *Record) noteHardwareError(a Attempt) {
	cleared := r.withdraw(func(b Blame) bool {
		ownBlame := a.Repeated && b.Task == a.Task
		return b.Hardware != "" && (ownBlame || !a.Rerun && b.awaits(a))
	})
	if cleared || a.Repeated {
		r.Doubted = r.Doubted.with(a.Kind)
		return
	}
	if !a.Rerun && r.Doubted.has(a.Kind) {
		return
	}

	// The error names no card. If one of the task's is known to be bad, that explains it.
	suspects := slices.DeleteFunc(slices.Clone(a.Cards), func(c Card) bool { return !r.Has(c.UUID) })
	if len(suspects) == 0 {
		suspects = a.Cards
	}
	for _, c := range suspects {
		r.Blames = append(r.Blames, Blame{Card: c, Task: a.Task, Kind: a.Kind, Hardware: a.Hardware, Among: len(suspects), Rerun: a.Rerun})
	}
}

func (r *Record) noteFailure(a Attempt) {
	// Only a card that has worked until now speaks for the others. Two bad ones would else excuse each other.
	if !slices.ContainsFunc(r.Streaks, func(s streak) bool { return a.ranOn(s.UUID) }) {
		if r.withdraw(func(b Blame) bool { return b.Hardware == "" && b.awaits(a) }) {
			r.Flaky = r.Flaky.with(a.Kind)
		}
		for i := range r.Streaks {
			r.Streaks[i].Proven = r.Streaks[i].Proven.without(a.Kind)
		}
	}

	for _, c := range a.Cards {
		i := slices.IndexFunc(r.Streaks, func(s streak) bool { return s.UUID == c.UUID })
		if i < 0 {
			i = len(r.Streaks)
			r.Streaks = append(r.Streaks, streak{Card: c})
		}
		s := &r.Streaks[i]
		others := slices.DeleteFunc(slices.Clone(s.Failures), func(f failure) bool { return f.Task == a.Task })
		s.Failures = append(others[max(len(others)+1-mostKinds, 0):], failure{Task: a.Task, Kind: a.Kind})
		r.judge(*s, len(a.Cards))
	}
}

// judge sets a streak's card aside if enough of its tasks are of kinds that succeed elsewhere.
func (r *Record) judge(s streak, among int) {
	proven := slices.DeleteFunc(slices.Clone(s.Failures), func(f failure) bool { return !s.Proven.has(f.Kind) })
	enough := several
	if slices.ContainsFunc(proven, func(f failure) bool { return r.Flaky.has(f.Kind) }) {
		enough = many
	}
	if len(proven) >= enough && !r.Has(s.UUID) {
		last := proven[len(proven)-1]
		r.Blames = append(r.Blames, Blame{Card: s.Card, Task: last.Task, Kind: last.Kind, Failures: len(s.Failures), Among: among})
	}
}

// withdraw drops some blames, and reports whether there were any.
func (r *Record) withdraw(refuted func(Blame) bool) bool {
	before := len(r.Blames)
	r.Blames = slices.DeleteFunc(r.Blames, refuted)
	return len(r.Blames) < before
}
