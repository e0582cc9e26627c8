// Package durations remembers how long finished tasks took, so that the planner can guess how long others will.
package durations

import (
	"hash/fnv"
	"slices"
	"strings"
	"time"
)

// KindOf groups tasks that should take about as long: those whose names and
// commands differ only in numbers, as the runs of a sweep do.
func KindOf(name, command string) uint64 {
	dropNumbers := func(r rune) rune {
		if strings.ContainsRune("0123456789.- ", r) {
			return -1
		}
		return r
	}
	h := fnv.New64a()
	h.Write([]byte(strings.Map(dropNumbers, name+"\n"+command)))
	return h.Sum64()
}

// History remembers how long finished tasks took. The zero value is empty.
type History struct {
	kinds map[uint64]*sample
	all   sample
}

// maxKinds bounds the memory of a runner that is up for months.
const maxKinds = 10_000

// A sample is the latest durations of some tasks.
type sample struct {
	recent []time.Duration
	median time.Duration
}

const sampleSize = 32

func (s *sample) add(took time.Duration) {
	if len(s.recent) == sampleSize {
		s.recent = s.recent[1:]
	}
	s.recent = append(s.recent, took)
	sorted := slices.Clone(s.recent)
	slices.Sort(sorted)
	s.median = sorted[len(sorted)/2]
}

// Add records a task that succeeded.
func (h *History) Add(kind uint64, gpus int, took time.Duration) {
	took = max(took, time.Millisecond)
	key := kind + uint64(gpus)
	if h.kinds[key] == nil {
		if h.kinds == nil || len(h.kinds) == maxKinds {
			h.kinds = map[uint64]*sample{}
		}
		h.kinds[key] = &sample{}
	}
	h.kinds[key].add(took)
	h.all.add(took)
}

// Typical is the median of the tasks most like this one, or 0 if none has finished.
func (h *History) Typical(kind uint64, gpus int) time.Duration {
	if h == nil {
		return 0
	}
	if s := h.kinds[kind+uint64(gpus)]; s != nil {
		return s.median
	}
	return h.all.median
}
