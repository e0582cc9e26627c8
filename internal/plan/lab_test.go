package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
)

// A lab is one machine with several runners, in virtual time. Each plans in turn
// with the real Plan, and sees the others' claims and places in line.
type lab struct {
	random  *rand.Rand
	machine *scene // its GPUs have no claims; they are made for each runner's view
	runners []*labRunner
	took    map[int64]time.Duration
}

const (
	labStep     = 5 * time.Minute
	longestTask = time.Hour
	longestTime = 2 * longestTask // the longest time limit
)

// A labRunner keeps between plans what a Runner keeps.
type labRunner struct {
	Input
	shared map[int64]bool
	place  *gpustate.Waiter
	// stream draws the next task of an endless queue; nil for a queue that ends.
	stream func() *Candidate
	// plain runners know only the order of the line, as the first release did.
	plain bool
}

func newLab(seed uint64) *lab {
	random := rand.New(rand.NewPCG(seed, 1))
	return &lab{random: random, machine: newScene(2 + random.IntN(7)), took: map[int64]time.Duration{}}
}

func (l *lab) gpus() int { return len(l.machine.Survey.GPUs) }

func (l *lab) addRunner(user string, limits Limits) *labRunner {
	r := &labRunner{Input: Input{User: user, Limits: limits, History: &durations.History{}}, shared: map[int64]bool{}}
	l.runners = append(l.runners, r)
	return r
}

// addOwnerWhoKeepsAGPU adds a runner with one task that never ends.
func (l *lab) addOwnerWhoKeepsAGPU(limits Limits) *labRunner {
	owner := l.addRunner("owner", limits)
	endless := l.task(1)
	l.took[endless.ID] = forever
	owner.Waiting = []*Candidate{endless}
	l.plan(owner)
	return owner
}

func (l *lab) task(need int) *Candidate {
	c := l.machine.task(need, opts{})
	l.took[c.ID] = labStep * time.Duration(1+l.random.IntN(int(longestTask/labStep)))
	return c
}

// smallTasks draws a kind of endless queue: none, some or all of its tasks have a time, and they may share.
func (l *lab) smallTasks() func() *Candidate {
	timedOfTwo := l.random.IntN(3)
	shares := l.random.IntN(3) == 0
	most := 1 + l.random.IntN(2)
	return func() *Candidate {
		c := l.task(1 + l.random.IntN(most))
		if shares {
			c.VRAM = sized(30).VRAM
		}
		if l.random.IntN(2) < timedOfTwo {
			c.Time = l.took[c.ID] * time.Duration(1+l.random.IntN(int(longestTime/longestTask)))
		}
		return c
	}
}

// survey is the machine as r sees it.
func (l *lab) survey(r *labRunner) gpustate.Survey {
	survey := gpustate.Survey{GPUs: slices.Clone(l.machine.Survey.GPUs)}
	holds := map[string]int{}
	for i := range survey.GPUs {
		g := &survey.GPUs[i]
		for _, other := range l.runners {
			for _, o := range other.Running {
				if !slices.Contains(o.UUIDs, g.UUID) {
					continue
				}
				claim := gpustate.Claim{User: other.User, Mine: other.User == r.User, Task: o.ID, VRAM: o.VRAM, Shared: other.shared[o.ID], Since: o.Started}
				if o.Time > 0 {
					claim.Until = o.Started.Add(o.Time)
				}
				g.Claims = append(g.Claims, claim)
				g.Mine = claim.Mine
			}
		}
		if len(g.Claims) > 0 {
			holds[g.Claims[0].User]++
		}
	}
	for _, other := range l.runners {
		if other == r || other.place == nil {
			continue
		}
		w := *other.place
		w.Mine = w.User == r.User
		w.Holds = holds[w.User]
		if r.plain {
			w.UUIDs = slices.DeleteFunc(slices.Clone(w.UUIDs), func(s string) bool { return s == overdueMark || s == urgentMark })
		}
		survey.Waiters = append(survey.Waiters, w)
	}
	return survey
}

// plan is one step of a runner.
func (l *lab) plan(r *labRunner) []Start {
	for r.stream != nil && len(r.Waiting) < 12 {
		r.Waiting = append(r.Waiting, r.stream())
	}
	r.Now = l.machine.Now
	r.Survey = l.survey(r)
	d := OnMachine(r.Input)
	for _, c := range d.Fronts {
		c.Front = r.Now
	}
	for _, start := range d.Starts {
		o := Occupant{Candidate: start.Task, Started: r.Now}
		for _, i := range start.GPUs {
			o.UUIDs = append(o.UUIDs, r.Survey.GPUs[i].UUID)
		}
		r.Running = append(r.Running, o)
		r.shared[o.ID] = start.Shared
		r.Waiting = slices.DeleteFunc(r.Waiting, func(c *Candidate) bool { return c == start.Task })
	}

	if len(d.Starts) > 0 || r.Since.IsZero() {
		r.Since = r.Now
	}
	if !d.OverdueSince.IsZero() && d.OverdueSince.Before(r.Since) {
		r.Since = d.OverdueSince
	}
	r.place = d.Place(r.Since, r.Foreground)
	if r.place != nil {
		r.place.User = r.User
	}
	l.machine.Now = l.machine.Now.Add(time.Microsecond) // no two places are of one age
	return d.Starts
}

// step ends what is due, and lets every runner plan twice, in any order.
func (l *lab) step(onStart func(*labRunner, Start)) {
	l.machine.Now = l.machine.Now.Add(labStep)
	for _, r := range l.runners {
		r.Running = slices.DeleteFunc(r.Running, func(o Occupant) bool {
			ended := l.machine.Now.Sub(o.Started) >= l.took[o.ID]
			if ended {
				r.History.Add(o.Kind, o.Need, l.took[o.ID])
			}
			return ended
		})
	}
	for range 2 {
		for _, i := range l.random.Perm(len(l.runners)) {
			for _, start := range l.plan(l.runners[i]) {
				onStart(l.runners[i], start)
			}
		}
	}
}

func (l *lab) warmUp() {
	for range 6 + l.random.IntN(12) {
		l.step(func(*labRunner, Start) {})
	}
}

// await runs the lab until c starts, and fails if that takes longer than bound.
func (l *lab) await(t *testing.T, c *Candidate, bound time.Duration, passed func(*labRunner, Start)) {
	t.Helper()
	since := l.machine.Now
	for started := false; !started; {
		if l.machine.Now.Sub(since) > bound {
			t.Fatalf("a task for %d of %d GPUs has not started in %v", c.Need, l.gpus(), bound)
		}
		l.step(func(r *labRunner, start Start) {
			started = started || start.Task == c
			if !started {
				passed(r, start)
			}
		})
	}
}

func forSeeds(t *testing.T, test func(*testing.T, *lab)) {
	for seed := uint64(0); seed < 100 && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, newLab(seed)) })
	}
}

// After patience the owner's tasks drain, then each rival may have one more turn, and then theirs drain.
func (l *lab) bound(patience time.Duration) time.Duration {
	return patience + time.Duration(len(l.runners)+1)*longestTask + longestTime
}

func TestPatienceBoundsTheWaitAmongColleagues(t *testing.T) {
	forSeeds(t, func(t *testing.T, l *lab) {
		need := 2 + l.random.IntN(l.gpus()-1)
		limits := Limits{Patience: 2 * time.Hour, MaxPerUser: need * l.random.IntN(2)}
		owner := l.addRunner("owner", limits)
		owner.stream = l.smallTasks()
		if l.random.IntN(2) == 0 {
			l.addRunner("owner", limits).stream = l.smallTasks()
		}
		for i := range l.random.IntN(4) {
			colleague := l.addRunner(fmt.Sprint("colleague", i), Limits{Patience: 999 * time.Hour, MaxPerUser: 2 * l.random.IntN(2)})
			colleague.stream = l.smallTasks()
			if l.random.IntN(2) == 0 {
				// Without marks it passes on guesses until its own patience has run out.
				colleague.plain = true
				colleague.Limits.Patience = limits.Patience
			}
		}
		l.warmUp()

		big := l.task(need)
		owner.Waiting = slices.Insert(owner.Waiting, 0, big)
		l.await(t, big, l.bound(limits.Patience), func(*labRunner, Start) {})
	})
}

func TestPatienceBoundsTheWaitOfAUserWhoKeepsAGPU(t *testing.T) {
	forSeeds(t, func(t *testing.T, l *lab) {
		l.machine = newScene(l.gpus() + 1)
		limits := Limits{Patience: 2 * time.Hour}
		owner := l.addOwnerWhoKeepsAGPU(limits)
		owner.stream = l.smallTasks()
		for i := range 1 + l.random.IntN(3) {
			l.addRunner(fmt.Sprint("colleague", i), limits).stream = l.smallTasks()
		}
		l.warmUp()

		big := l.task(2 + l.random.IntN(l.gpus()-2))
		owner.Waiting = slices.Insert(owner.Waiting, 0, big)
		l.await(t, big, l.bound(limits.Patience), func(*labRunner, Start) {})
	})
}

func TestNobodyStandsBackForEver(t *testing.T) {
	forSeeds(t, func(t *testing.T, l *lab) {
		l.machine = newScene(l.gpus() + 1)
		limits := Limits{Patience: 2 * time.Hour}
		owner := l.addOwnerWhoKeepsAGPU(limits)
		l.addRunner("stubborn", Limits{Patience: 999 * time.Hour, MaxPerUser: 2 * l.random.IntN(2)}).stream = l.smallTasks()
		l.warmUp()
		owner.Waiting = []*Candidate{l.task(l.gpus() - 1)}
		l.plan(owner)

		polite := l.addRunner("polite", limits)
		for range 5 {
			small := l.task(1)
			polite.Waiting = []*Candidate{small}
			l.await(t, small, l.bound(limits.Patience), func(*labRunner, Start) {})
			l.warmUp()
		}
	})
}

func TestOnlyATimeThatFitsPassesAnUrgentTask(t *testing.T) {
	passes := 0
	forSeeds(t, func(t *testing.T, l *lab) {
		limits := Limits{Patience: 999 * time.Hour}
		owner := l.addRunner("owner", limits)
		owner.stream = l.smallTasks()
		if l.random.IntN(2) == 0 {
			l.addRunner("owner", limits).stream = l.smallTasks()
		}
		l.warmUp()

		urgent := l.task(1 + l.random.IntN(l.gpus()))
		waitsIn := owner
		switch l.random.IntN(3) {
		case 0:
			owner.Bumped = []int64{urgent.ID}
		case 1:
			urgent.Priority = 1
		case 2:
			waitsIn = l.addRunner("owner", limits)
			waitsIn.Foreground = true
		}
		waitsIn.Waiting = slices.Insert(waitsIn.Waiting, 0, urgent)
		if len(l.plan(waitsIn)) > 0 && !slices.Contains(waitsIn.Waiting, urgent) {
			return
		}

		l.await(t, urgent, 999*time.Hour, func(r *labRunner, start Start) {
			if r != waitsIn && !waitsIn.Foreground {
				return // the user's queues take turns
			}
			if left := (&scene{Input: Input{Survey: l.survey(r)}}).count((*gpustate.GPU).Idle); r != waitsIn && left >= urgent.Need {
				return // enough was left for it
			}
			passes++
			// The gap is made by the limit of a task that ran before.
			ends := r.Now.Add(start.Task.Time)
			fits := false
			for _, other := range l.runners {
				for _, o := range other.Running {
					fits = fits || o.Time > 0 && o.Started.Before(r.Now) && !o.Started.Add(o.Time).Before(ends)
				}
			}
			if start.Task.Time == 0 || !fits {
				t.Fatalf("task %d, with time=%v, passed on a guess", start.Task.ID, start.Task.Time)
			}
		})
	})
	if passes == 0 {
		t.Error("no task filled a gap")
	}
}

func TestPlanUrgentAndOverdue(t *testing.T) {
	type waiter = gpustate.Waiter
	// guessable has a task that has run for an hour, where others took a minute.
	guessable := func(s *scene, o opts) {
		s.History.Add(0, 1, time.Minute)
		s.run(time.Hour, o, 0)
	}
	both := func(mark string) []string { return []string{"GPU-00ab", "GPU-01ab", mark} }
	checkPlans(t, []planCase{
		{"a guess passes an equal priority only", 3, func(s *scene) {
			guessable(s, opts{})
			s.wait(3, opts{Priority: 1})
			s.wait(1, opts{Priority: 1})
			s.wait(1, opts{})
		}, "3@1", "held for task 2"},
		{"a time fits a gap that limits make", 2, func(s *scene) {
			guessable(s, timed(2*time.Hour))
			s.Bumped = []int64{s.wait(2, opts{}).ID}
			s.wait(1, opts{})
			s.wait(1, timed(time.Minute))
		}, "4@1", ""},
		{"a pinned urgent task holds no more of the cap than it needs", 2, func(s *scene) {
			s.Limits.MaxPerUser = 2
			guessable(s, opts{})
			s.wait(1, opts{Priority: 1, Devices: []string{"0"}})
			s.wait(1, opts{})
		}, "3@1", ""},
		{"no guess passes a colleague's run", 2, func(s *scene) {
			guessable(s, opts{})
			s.line(waiter{Need: 2, Foreground: true})
			s.wait(1, opts{})
		}, "", "held for other"},
		{"nor a colleague's bumped task", 2, func(s *scene) {
			guessable(s, opts{})
			s.line(waiter{Need: 2, UUIDs: both(urgentMark)})
			s.wait(1, opts{})
		}, "", "held for other"},
		{"nor a task that is overdue by its owner's patience", 2, func(s *scene) {
			guessable(s, opts{})
			s.line(waiter{Need: 2, UUIDs: both(overdueMark)})
			s.wait(1, opts{})
		}, "", "held for other"},
		{"nothing passes an overdue task of the user's other queue", 2, func(s *scene) {
			guessable(s, timed(2*time.Hour))
			s.line(waiter{Need: 2, Mine: true, UUIDs: both(overdueMark)})
			s.wait(1, timed(time.Minute))
		}, "", "held for another queue of yours"},
		{"a claim past its limit leaves no gap", 2, func(s *scene) {
			s.claim(0)
			s.gpu(0).Claims[0].Until = s.Now.Add(-time.Second)
			s.wait(2, opts{})
			s.wait(1, timed(time.Minute))
		}, "", "held for task 1"},
		{"among colleagues nothing of the user's passes an overdue task", 2, func(s *scene) {
			s.claim(0)
			s.wait(2, opts{}).Front = s.Now.Add(-25 * time.Hour)
			s.wait(1, timed(time.Minute))
		}, "", "held for task 1 (it has waited beyond --patience)"},
		{"a short patience gains no place in line", 3, func(s *scene) {
			s.claim(2)
			s.line(waiter{Need: 2, Holds: 1, UUIDs: both(overdueMark)})
			s.wait(1, opts{})
		}, "1@0", ""},
		{"nobody stands back for a task that waits for its owner's", 2, func(s *scene) {
			s.Limits.Patience = time.Second
			s.claim(0)
			s.line(waiter{Need: 2, Holds: 1})
			s.wait(1, opts{})
		}, "1@1", ""},
	})
}

func TestPlanClusterPassesNoUrgentTaskOnAGuess(t *testing.T) {
	for _, c := range []struct {
		name            string
		running, urgent opts
		bumped          bool
		starts          string
	}{
		{name: "neither", starts: "3@0 4@0"},
		{name: "bumped", bumped: true},
		{name: "priority", urgent: opts{Priority: 1}},
		{name: "a gap by limits", running: timed(2 * time.Hour), bumped: true, starts: "4@0"},
	} {
		s := newScene(0)
		s.Limits.MaxPerUser = 4
		s.History.Add(0, 1, time.Minute)
		s.Running = []Occupant{{Candidate: s.task(1, c.running), Started: s.Now.Add(-time.Hour)}}
		big := s.wait(4, c.urgent)
		if c.bumped {
			s.Bumped = []int64{big.ID}
		}
		s.wait(1, opts{})
		s.wait(1, timed(time.Minute))
		if got := startsOf(OnCluster(s.Input, Room{Held: 1, Jobs: 9})); got != c.starts {
			t.Errorf("%s: starts %q, want %q", c.name, got, c.starts)
		}
	}
}
