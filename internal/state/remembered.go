package state

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
)

// Settings are those of a runner by which a guest too must judge and find tasks.
type Settings struct {
	Limits      plan.Limits `json:"limits"`
	DefaultGPUs int         `json:"default_gpus"`
	Cluster     bool        `json:"cluster"`
	Python      string      `json:"python"` // the environment that tasks get, to tell the user when it changes
}

// memory is what a runner leaves in the ledger for guests and for the next runner.
type memory struct {
	Run int64 `json:"run"` // counts the runners that the queue has had
	Settings
	Cards  []gpustate.GPU `json:"cards"`
	Dirs   []dirSpan      `json:"dirs"`
	Paused bool           `json:"paused"`
	Bumped []int64        `json:"bumped"` // the last goes first
}

// problemOf says why a task can never run, or is nil.
func (m *memory) problemOf(t *Task) reason.Reason {
	if t.Def.Problem != "" {
		return reason.BadLine{Problem: t.Def.Problem}
	}
	if m.Cluster && t.Stall > 0 && t.Need > 0 {
		return reason.StallUnseen{}
	}
	return plan.Impossible(&t.Candidate, m.Cards, m.Limits)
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
