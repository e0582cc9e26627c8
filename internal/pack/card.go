package pack

import (
	"cmp"
	"math"
	"slices"
	"time"

	"gpuqueue/gpustate"
)

// A card is filled to at most 1/1.1, or 91%, of real use. The gap up to nearlyFull keeps a task that has given way from coming straight back.
const (
	marginPercent     = 10
	nearlyFullPercent = 95

	fullLoad  = 100
	leastLoad = 5 // so that a card gets at most twenty tasks, each of which needs cores and memory of the host too
)

func withMargin(bytes int64) int64 { return bytes + bytes*marginPercent/100 }

func percent(load float64) int { return int(math.Round(fullLoad * load)) }

// A Share is a part of one GPU.
type Share struct {
	Memory int64 // bytes
	Load   int   // percent
}

// Holds reports whether another share fits into this one.
func (s Share) Holds(other Share) bool { return other.Memory <= s.Memory && other.Load <= s.Load }

// Without returns what is left once another share is taken.
func (s Share) Without(other Share) Share {
	return Share{Memory: s.Memory - other.Memory, Load: s.Load - other.Load}
}

// Spent reports whether no task could fit.
func (s Share) Spent() bool { return !s.Holds(Share{Memory: 1, Load: leastLoad}) }

// Left says what a further task could have of a GPU. kinds has the kind of each of its claims.
// Nothing is known until they have all been measured.
func (b *Book) Left(g *gpustate.GPU, kinds []Kind) (left Share, known bool) {
	taken := Share{Memory: g.Outside}
	for i, kind := range kinds {
		need, known := b.Expect(kind, g)
		if !known {
			return Share{}, false
		}
		taken.Memory += max(need.Memory, withMargin(g.Claims[i].Used))
		taken.Load += need.Load
	}

	// The card's own figures cover what cannot be traced to a task.
	taken.Memory = max(taken.Memory, withMargin(g.Used))
	if len(kinds) > 0 {
		taken.Load = max(taken.Load, percent(g.Load))
	}
	return Share{Memory: g.Usable, Load: fullLoad}.Without(taken), true
}

// A Running is an attempt with vram=auto.
type Running struct {
	Task    int64
	Started time.Time
	Watch   *Watch
	Shared  bool // another task has been on its GPU
	Leaving bool // it is being stopped already
	Crowded bool // its task has given way on a full card before
}

// A GiveWay takes a task off a card that is nearly full.
type GiveWay struct {
	Task int64
	GPU  int // the card's index
	// Alone says that it must not share again. What it used could not be told, so that nothing
	// keeps it from coming back to the same card; or it has been sent away before.
	Alone bool
}

// MustGiveWay names the youngest task of each shared card that is nearly full. Their watches must have seen this reading.
// A card sheds one task at a time, and never its last.
func MustGiveWay(r Reading, running []Running) (all []GiveWay) {
	running = slices.Clone(running)
	for i := range r.GPUs {
		g := &r.GPUs[i]
		if !answers(g) || 100*g.Used <= nearlyFullPercent*g.Usable {
			continue
		}

		var on []*Running
		for n := range running {
			if r.claimOf(running[n].Task, g) != nil {
				on = append(on, &running[n])
			}
		}
		roomIsComing := func(t *Running) bool { return t.Leaving || r.lingers(t.Watch.leftAt) }
		if len(on) < 2 || slices.ContainsFunc(on, roomIsComing) {
			continue
		}

		youngest := slices.MaxFunc(on, compareAges)
		youngest.Leaving = true // it may be on another full card too
		all = append(all, GiveWay{Task: youngest.Task, GPU: g.Index, Alone: youngest.Crowded || r.tracedTo(youngest.Task, g) == 0})
	}
	return all
}

func compareAges(a, b *Running) int {
	return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Task, b.Task))
}

// PerCard says how many tasks of a kind an empty GPU takes.
func (b *Book) PerCard(kind Kind, g *gpustate.GPU) int {
	need, known := b.Expect(kind, g)
	if !known {
		return 1
	}
	return max(min(int(g.Usable/max(need.Memory, 1)), fullLoad/need.Load), 1)
}
