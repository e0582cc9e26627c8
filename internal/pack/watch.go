package pack

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
)

// DefaultWarmUp is how long a task's memory must be steady, unless --warm-up says.
const DefaultWarmUp = 2 * time.Minute

// steadyPercent is how far a task's memory may grow and still be steady.
const steadyPercent = 2

// A Reading is all GPUs at one moment, for one queue.
type Reading struct {
	GPUs   []gpustate.GPU
	At     time.Time
	Queue  string // its tag in claims and processes
	WarmUp time.Duration
}

func answers(g *gpustate.GPU) bool { return g.State != gpustate.Unavailable && g.Total > 0 }

func (r Reading) claimOf(task int64, g *gpustate.GPU) *gpustate.Claim {
	i := slices.IndexFunc(g.Claims, func(c gpustate.Claim) bool { return c.Mine && c.Queue == r.Queue && c.Task == task })
	if i < 0 {
		return nil
	}
	return &g.Claims[i]
}

// tracedTo is the memory of the processes that are known to be a task's.
func (r Reading) tracedTo(task int64, g *gpustate.GPU) (bytes int64) {
	for _, p := range g.Processes {
		if p.Queue == r.Queue && p.Task == task {
			bytes += max(p.Memory, 0)
		}
	}
	return bytes
}

// lingersFor is how long a card may still show work that has ended. Its load is an average over up to a second.
const lingersFor = 1200 * time.Millisecond

func (r Reading) lingers(ended time.Time) bool { return r.At.Sub(ended) < lingersFor }

// A sight is what a reading shows of one attempt. Memory and load are the most on any of its GPUs.
type sight struct {
	models     []model
	memory     int64
	load       float64 // of the whole card; negative if that does not say
	neighbours int     // other tasks, and outside work
}

func (r Reading) sightOf(t Running) (s sight, seen bool) {
	s.load = -1
	for i := range r.GPUs {
		g := &r.GPUs[i]
		claim := r.claimOf(t.Task, g)
		if claim == nil {
			continue
		}
		if !answers(g) {
			return s, false
		}

		// The only claim on a card is given all that cannot be traced, which may be what a neighbour has left behind.
		memory := claim.Used
		if t.Shared {
			memory = r.tracedTo(t.Task, g)
		}
		s.memory = max(s.memory, memory)
		s.load = max(s.load, g.Load)
		s.neighbours += len(g.Claims) - 1
		if g.State != gpustate.Quiet {
			s.neighbours++
		}
		if !slices.Contains(s.models, modelOf(g)) {
			s.models = append(s.models, modelOf(g))
		}
	}
	return s, len(s.models) > 0
}

// A stretch is time for which a task had its GPUs to itself, and its memory did not grow.
type stretch struct {
	Lasted   time.Duration `json:"lasted"`
	Readings int           `json:"readings"`
	Loads    float64       `json:"loads"` // their sum
	NoLoad   bool          `json:"no_load,omitzero"`
}

func (s *stretch) add(other stretch) {
	s.Lasted += other.Lasted
	s.Readings += other.Readings
	s.Loads += other.Loads
	s.NoLoad = s.NoLoad || other.NoLoad
}

func (s stretch) meanLoad() int { return percent(s.Loads / float64(max(s.Readings, 1))) }

// A Watch follows one attempt. The zero value has seen nothing.
type Watch struct {
	last   sight
	lastAt time.Time
	warmUp time.Duration
	leftAt time.Time // when a neighbour last left
	busyAt time.Time // when the card's load last may have been another's

	level  int64 // its memory when it last grew
	steady stretch
}

// Learn takes in what a reading shows of an attempt of a kind.
//
// Its memory always counts toward the kind's peak. The driver gives only a whole card's load, so
// the rest is learned while the attempt is alone, and only from the time since its memory last grew.
func (b *Book) Learn(kind Kind, t Running, r Reading) {
	s, seen := r.sightOf(t)
	if !seen {
		return
	}
	w := t.Watch
	w.see(s, r)
	if s.memory == 0 {
		return
	}
	for _, m := range s.models {
		l := b.open(kind, m, r.At)
		b.notePeak(l, s.memory)
		if w.hasWorked() && w.steady.Lasted >= r.WarmUp {
			b.noteLoad(l, w.steady)
		}
	}
}

func (w *Watch) see(s sight, r Reading) {
	if s.neighbours < w.last.neighbours {
		w.leftAt = r.At
	}
	if s.neighbours > 0 || w.last.neighbours > 0 || w.lastAt.IsZero() {
		w.busyAt = r.At
		w.steady = stretch{}
	}

	counts := func(s sight) bool { return s.memory > 0 && s.neighbours == 0 }
	switch {
	case 100*s.memory > (100+steadyPercent)*w.level:
		w.level = s.memory
		w.steady = stretch{}
	case counts(w.last) && counts(s):
		w.steady.Lasted += r.At.Sub(w.lastAt)
		if !r.lingers(w.busyAt) {
			w.steady.add(stretch{Readings: 1, Loads: max(s.load, 0), NoLoad: s.load < 0})
		}
	}
	w.last = s
	w.lastAt = r.At
	w.warmUp = r.WarmUp
}

// hasWorked is false for a task that has only opened its GPU, as one does that loads its data first.
func (w *Watch) hasWorked() bool {
	return w.steady.Readings > 0 && (w.level >= gpurule.LargeMemory || w.steady.Loads > 0 || w.steady.NoLoad)
}

// Succeeded takes note of an attempt that has run to its end. Those that were too
// short for the warm-up count together, or a sweep of short tasks would never be packed.
func (b *Book) Succeeded(kind Kind, w *Watch) {
	for _, m := range w.last.models {
		l := b.find(kind, m)
		if l == nil || l.Measured || !w.hasWorked() {
			continue
		}
		l.Brief.add(w.steady)
		b.changed = true
		if l.Brief.Lasted >= w.warmUp {
			b.noteLoad(l, l.Brief)
		}
	}
}
