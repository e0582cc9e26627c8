package dispatch

import (
	"encoding/json"
	"fmt"
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/ledger"
)

// memory is what a runner leaves for guests and for the next runner.
type memory struct {
	Run         int64          `json:"run"`
	Dirs        []dirSpan      `json:"dirs"`
	Python      string         `json:"python"`
	Limits      Limits         `json:"limits"`
	DefaultGPUs int            `json:"default_gpus"`
	Cluster     bool           `json:"cluster"`
	Cards       []gpustate.GPU `json:"cards"`
	Paused      bool           `json:"paused"`
	Bumped      []int64        `json:"bumped"` // the last goes first
}

// A dirSpan gives the directory of the runner that first read the tasks from an id on.
// It is "" for tasks that only a guest has read.
type dirSpan struct {
	From int64  `json:"from"`
	Dir  string `json:"dir"`
}

const (
	memoryKey = "dispatch/memory"
	countsKey = "dispatch/counts"
)

func (m *memory) dirOf(id int64) string {
	for i := len(m.Dirs) - 1; i >= 0; i-- {
		if m.Dirs[i].From <= id {
			return m.Dirs[i].Dir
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

// recall reads the memory and the counts that the last runner or guest left.
func (e *engine) recall() error {
	e.memory.DefaultGPUs, e.counts = 1, map[State]int{}
	for key, into := range map[string]any{memoryKey: &e.memory, countsKey: &e.counts} {
		err := e.ledger.Scan(key, key+"\x00", func(_ string, value []byte) error {
			if err := json.Unmarshal(value, into); err != nil {
				return fmt.Errorf("%w (%s: %w)", ledger.ErrDamaged, key, err)
			}
			return nil
		})
		if err != nil {
			return e.explain(err)
		}
	}
	return nil
}

// remember has the next commit store the memory.
func (e *engine) remember() { e.unsaved[memoryKey] = &e.memory }

// count changes the number of this run's tasks that ended in a state.
func (e *engine) count(state State, by int) {
	e.counts[state] += by
	e.unsaved[countsKey] = e.counts
}
