package plan

import (
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"gpuqueue/gpustate"
)

// An expectation says how long from now something should take.
type expectation struct {
	in    time.Duration
	basis basis
}

type basis uint8

const (
	unknown basis = iota
	guessed       // from finished tasks, or from how long it has run
	certain       // a time limit enforces it
)

const forever = time.Duration(math.MaxInt64)

// later is the expectation that both will have ended.
func (e expectation) later(other expectation) expectation {
	return expectation{max(e.in, other.in), min(e.basis, other.basis)}
}

// An ending reads from an expectation how long something will go on.
type ending func(expectation) time.Duration

// expectedEnd believes guesses.
func expectedEnd(e expectation) time.Duration { return e.in }

// limitedEnd believes time limits only: whatever has none may end now.
func limitedEnd(e expectation) time.Duration {
	if e.basis == certain {
		return e.in
	}
	return 0
}

// expect says how long a task should take once started.
func expect(c *Candidate, h *History) expectation {
	if c.Time > 0 {
		return expectation{c.Time, certain}
	}
	if typical := h.typical(c.Kind, c.Need); typical > 0 {
		return expectation{typical, guessed}
	}
	return expectation{}
}

// expectEnd says how much longer a running task should take. One that is late
// should be as late again. Half of a sweep's runs outlast their median, and a whole
// further run expected of each would let the sweep pass a reservation for ever.
func expectEnd(o Occupant, in *Input) expectation {
	e, ran := expect(o.Candidate, in.History), max(in.Now.Sub(o.Started), 0)
	if e.basis == certain || e.in > ran {
		return expectation{max(e.in-ran, 0), e.basis}
	}
	return expectation{ran - e.in, guessed}
}

// expectFree says when a GPU's claims should have ended and it has settled.
func expectFree(g *gpustate.GPU, in *Input) expectation {
	free := expectation{g.Settles, certain}
	for _, c := range g.Claims {
		own := occupantOf(c, g, in)
		switch {
		case own >= 0:
			free = free.later(expectEnd(in.Running[own], in))
		case !c.Until.IsZero():
			free = free.later(expectation{max(c.Until.Sub(in.Now), 0), certain})
		default:
			free = free.later(expectation{in.Now.Sub(c.Since), guessed})
		}
	}
	return free
}

// occupantOf finds the task in Running that a claim on g belongs to, or -1.
func occupantOf(c gpustate.Claim, g *gpustate.GPU, in *Input) int {
	return slices.IndexFunc(in.Running, func(o Occupant) bool { return c.Mine && o.ID == c.Task && slices.Contains(o.UUIDs, g.UUID) })
}

// KindOf groups tasks that should take about as long: those whose names and
// commands differ only in numbers, as the runs of a sweep do.
func KindOf(name, command string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789.- ", r) {
			return -1
		}
		return r
	}, name+"\n"+command)))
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
	recent  []time.Duration
	typical time.Duration
}

const sampleSize = 32

func (s *sample) add(took time.Duration) {
	s.recent = append(s.recent[max(len(s.recent)+1-sampleSize, 0):], took)
	sorted := slices.Clone(s.recent)
	slices.Sort(sorted)
	s.typical = sorted[len(sorted)/2]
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

// typical is the median of the tasks most like this one, or 0 if none has finished.
func (h *History) typical(kind uint64, gpus int) time.Duration {
	if h == nil {
		return 0
	}
	if s := h.kinds[kind+uint64(gpus)]; s != nil {
		return s.typical
	}
	return h.all.typical
}
