package state

import (
	"fmt"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/board"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/limiting"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// Settings are those of a runner by which a guest too must judge and find tasks.
type Settings struct {
	Limits      plan.Limits `json:"limits"`
	DefaultGPUs int         `json:"default_gpus"`
	Defaults    string      `json:"defaults,omitempty"` // as typed after --defaults
	Cluster     bool        `json:"cluster"`
	Python      string      `json:"python"` // the environment that tasks get, to tell the user when it changes

	Borrowing plan.Borrowing `json:"borrowing,omitzero"`
	LockDir   LockDir        `json:"lock_dir,omitzero"`
}

// memory is what a runner leaves in the ledger for guests and for the next runner.
type memory struct {
	Run int64 `json:"run"` // counts the runners that the queue has had
	Settings
	Cards  []gpustate.GPU `json:"cards"`
	Dirs   []dirSpan      `json:"dirs"`
	Paused bool           `json:"paused"`
	Bumped []int64        `json:"bumped"` // the last goes first

	PausedUntil time.Time      `json:"paused_until,omitzero"`
	Limit       limiting.Limit `json:"limit,omitzero"`

	set       inforce.Book                // what `gpuqueue set` has changed, which has records of its own
	snapshots snapshots                   // these too
	defaults  map[string]inforce.Defaults // by their text, once read
}

// GiveOptions works out a task's options in force, and all that follows from them.
// An attempt keeps the defaults under which it began: a new default `time` must not end it.
func (m *memory) GiveOptions(t *Task, now time.Time) {
	row := board.Row(t)
	defaults := m.Defaults
	if row != nil && State(row.State) == Running {
		defaults = row.Defaults
	}
	t.Options = (*plan.Options)(t.Def.Options)
	if t.Def.Problem == "" { // a line that is being mended may not show all its options
		resolved := m.set.Resolve(t.ID, t.Options, m.readDefaults(defaults), now)
		t.Options = resolved.Options
		board.SetBegins(t, resolved.Begins)
	}

	if t.Group != "" {
		own := *t.Options
		own.Group = fmt.Sprint(t.Def.Batch, " ", own.Group) // an array that is queued again is another group
		t.Options = &own
	}
	m.giveSnapshot(t)
	t.Need = needOf(t.Options, m.DefaultGPUs)
	t.Kind = durations.KindOf(t.Name, t.Def.Command)
	t.PackKind = m.packKindOf(t)
	if row != nil {
		row.Name = t.Name
	}
	if row != nil && State(row.State) == Waiting {
		row.WantGPUs = t.Need
	}
}

func (m *memory) readDefaults(typed string) inforce.Defaults {
	if typed != "" && m.defaults[typed] == nil {
		if m.defaults == nil {
			m.defaults = map[string]inforce.Defaults{}
		}
		m.defaults[typed], _ = inforce.ParseDefaults(typed) // no runner starts with bad ones
	}
	return m.defaults[typed]
}

// ProblemOf says why a task can never run, or is nil.
func (m *memory) ProblemOf(t *Task) reason.Reason {
	if t.Def.Problem != "" {
		return reason.BadLine{Problem: t.Def.Problem}
	}
	if why := m.snapshotProblem(t); why != nil {
		return why
	}
	if m.Cluster && t.Stall > 0 && t.Need > 0 {
		return reason.StallUnseen{}
	}
	if m.Cluster && t.Preemptible {
		return reason.NoPreemption{}
	}
	if m.Cluster && t.Signal != "" && t.Signal != "TERM" {
		return reason.SignalUnsent{Signal: t.Signal}
	}
	return plan.Impossible(&t.Candidate, m.Cards, m.Borrowing.LimitsFor(&t.Candidate, m.Limits))
}

// A dirSpan gives the directory of the runner that first read the tasks from an id on.
// It is "" for tasks that only a guest has read.
type dirSpan struct {
	From int64  `json:"from"`
	Dir  string `json:"dir"`
}

func (m *memory) dirOf(id int64) string {
	for _, span := range slices.Backward(m.Dirs) {
		if span.From <= id {
			return span.Dir
		}
	}
	return ""
}

// lastDir is the directory of the last runner that read any task, or "".
func (m *memory) lastDir() string {
	for _, span := range slices.Backward(m.Dirs) {
		if span.Dir != "" {
			return span.Dir
		}
	}
	return ""
}

// readBy notes who reads the tasks from an id on, and reports whether that is news.
func (m *memory) readBy(from int64, dir string) bool {
	n := len(m.Dirs)
	switch {
	case n > 0 && m.Dirs[n-1].Dir == dir:
		return false
	case n > 0 && (m.Dirs[n-1].Dir == "" || m.Dirs[n-1].From == from):
		m.Dirs[n-1].Dir = dir
		m.Dirs = slices.CompactFunc(m.Dirs, func(a, b dirSpan) bool { return a.Dir == b.Dir })
	default:
		m.Dirs = append(m.Dirs, dirSpan{from, dir})
	}
	return true
}

// cardsOf keeps of a reading what decides whether a task can ever run.
func cardsOf(gpus []gpustate.GPU) []gpustate.GPU {
	cards := make([]gpustate.GPU, len(gpus))
	for i, g := range gpus {
		cards[i] = gpustate.GPU{Index: g.Index, UUID: g.UUID, Name: g.Name, Slice: g.Slice, Total: g.Total, Usable: g.Usable, Recovery: g.Recovery}
		if g.State == gpustate.Unavailable || g.State == gpustate.Excluded {
			cards[i].State = g.State
		}
	}
	return cards
}

func sameCard(a, b gpustate.GPU) bool {
	return a.UUID == b.UUID && a.Index == b.Index && a.State == b.State && a.Total == b.Total && a.Recovery == b.Recovery
}

// needOf is the least number of GPUs that a task needs. defaultGPUs is for one that does not say.
func needOf(options *plan.Options, defaultGPUs int) int {
	if options.GPUs < 0 {
		return defaultGPUs
	}
	return options.GPUs
}
