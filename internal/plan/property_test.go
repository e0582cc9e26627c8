package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/gpustate"
	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/text"
)

func drawScene(t *rapid.T) *scene {
	s := newScene(property.Between(t, 1, 6))
	s.Limits = Limits{
		MaxPerUser: property.Between(t, 0, 5), PerGPU: property.Between(t, 0, 2), LeaveFree: property.Between(t, 0, 3) / 3, ShareWithOthers: property.OneIn(t, 3),
		Order: rapid.SampledFrom([]string{"", "last", "random", "memory"}).Draw(t, "order"), Patience: time.Duration(property.Between(t, 0, 3)) * time.Hour,
	}
	for i := range s.Survey.GPUs {
		g := s.gpu(i)
		g.Exclusive, g.Slice = property.OneIn(t, 8), property.OneIn(t, 8)
		if property.OneIn(t, 5) {
			g.Name = "NVIDIA L4"
			g.Total = 23 * text.GiB
			g.Usable = 22 * text.GiB
		}
	}
	return s
}

// drawTask queues a task, unless it is impossible.
func (s *scene) drawTask(t *rapid.T) {
	o, need := opts{NoShare: property.OneIn(t, 8)}, 1
	if property.OneIn(t, 3) {
		need = property.Between(t, 2, 4)
	}
	if property.OneIn(t, 6) {
		o.MaxGPUs = need + 2
	}
	if property.OneIn(t, 2) {
		o.VRAM = int64(property.Between(t, 1, 8)) * 10 * text.GiB
	}
	if property.OneIn(t, 3) {
		o.Time = time.Duration(property.Between(t, 6, 30)) * 10 * time.Minute
	}
	if property.OneIn(t, 5) {
		o.Devices = []string{fmt.Sprint(property.Between(t, 0, 3)), fmt.Sprint(property.Between(t, 0, 3))}
	}
	if c := s.task(need, o); Impossible(c, s.Survey.GPUs, s.Limits) == nil {
		s.Waiting = append(s.Waiting, c)
	}
}

func (s *scene) apply(d Decision) {
	for _, c := range d.Fronts {
		c.Front = s.Now
	}
	for _, start := range d.Starts {
		s.put(start, s.Now)
		s.Waiting = slices.DeleteFunc(s.Waiting, func(c *Candidate) bool { return c == start.Task })
	}
}

// tick lets ten minutes pass. A task takes 10 to 60, by its id.
func (s *scene) tick() {
	s.Now = s.Now.Add(10 * time.Minute)
	s.Running = slices.DeleteFunc(s.Running, func(o Occupant) bool {
		took := s.Now.Sub(o.Started)
		if took < time.Duration(1+o.ID*7%6)*10*time.Minute {
			return false
		}
		s.History.Add(o.Kind, o.Need, took)
		for i := range s.Survey.GPUs {
			g := s.gpu(i)
			g.Claims = slices.DeleteFunc(g.Claims, func(c gpustate.Claim) bool { return c.Mine && c.Task == o.ID })
			g.Mine = slices.ContainsFunc(g.Claims, func(c gpustate.Claim) bool { return c.Mine })
		}
		return true
	})
}

func (s *scene) count(is func(*gpustate.GPU) bool) (n int) {
	for i := range s.Survey.GPUs {
		if is(s.gpu(i)) {
			n++
		}
	}
	return n
}

func (s *scene) held() int { return s.count(func(g *gpustate.GPU) bool { return g.Mine }) }

// checkStart holds a start, before it is made, against the rules.
func (s *scene) checkStart(t *rapid.T, start Start) {
	c, n := start.Task, len(start.GPUs)
	if n < c.Need || n > max(c.Need, c.MaxGPUs) || len(slices.Compact(slices.Clone(start.GPUs))) != n || !slices.IsSorted(start.GPUs) {
		t.Fatalf("task %d needs %d and got %v", c.ID, c.Need, start.GPUs)
	}
	held := s.held()
	idle := s.count((*gpustate.GPU).Idle)
	joins := false
	for _, i := range start.GPUs {
		g := s.gpu(i)
		if !g.Mine {
			held++
		}
		if g.Slice && n > 1 || c.VRAM > g.Total+text.GiB || c.Devices != nil && !slices.Contains(c.Devices, fmt.Sprint(i)) {
			t.Fatalf("GPU %d does not suit task %d", i, c.ID)
		}
		if g.Idle() {
			idle--
			if idle < s.Limits.LeaveFree {
				t.Fatalf("task %d leaves %d idle", c.ID, idle)
			}
			continue
		}
		joins = true
		booked := c.VRAM + g.Outside
		for _, other := range g.Claims {
			booked += other.VRAM
			if !other.Mine || !other.Shared {
				t.Fatalf("task %d lands on %+v", c.ID, other)
			}
		}
		crowded := s.Limits.PerGPU > 1 && len(g.Claims) >= s.Limits.PerGPU || s.Limits.PerGPU <= 1 && c.VRAM == 0
		if booked > g.Usable || c.NoShare || g.Exclusive || crowded || g.State != gpustate.Quiet && (!s.Limits.ShareWithOthers || c.VRAM == 0) {
			t.Fatalf("task %d %+v may not join %+v", c.ID, c.Options, g)
		}
	}
	if s.Limits.MaxPerUser > 0 && held > s.Limits.MaxPerUser || joins != start.Joins {
		t.Fatalf("%+v makes %d held", start, held)
	}
}

func TestPlanKeepsItsRules(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := drawScene(t)
		s.Explain = true
		for i := range s.Survey.GPUs {
			if property.OneIn(t, 6) {
				s.occupy(i, int64(property.Between(t, 1, 70)))
			} else if property.OneIn(t, 8) {
				s.claim(i)
			}
		}
		for range 12 {
			for range property.Between(t, 0, 4) {
				s.drawTask(t)
			}
			s.Survey.Waiters = nil
			if property.OneIn(t, 4) {
				s.line(gpustate.Waiter{Need: property.Between(t, 1, 3), Holds: property.Between(t, 0, 2), Mine: property.OneIn(t, 3)})
			}
			before, _ := json.Marshal(s.Input)
			d, brief := OnMachine(s.Input), s.Input
			brief.Explain = false
			if after, _ := json.Marshal(s.Input); string(after) != string(before) || len(before) == 0 {
				t.Fatalf("Plan changed its input")
			}
			if b := OnMachine(brief); startsOf(b) != startsOf(d) || len(d.Starts)+d.Reasons.Len() != len(s.Waiting) || (d.Next == nil) != (d.Reasons.Len() == 0) {
				t.Fatalf("%+v, but without Explain %+v", d, b)
			}
			for _, start := range d.Starts {
				s.checkStart(t, start)
				s.apply(Decision{Starts: []Start{start}})
			}
			s.apply(Decision{Fronts: d.Fronts})
			s.checkNothingIdles(t)
			s.tick()
		}
	})
}

// checkNothingIdles fails if a task would start were it alone in the queue,
// and has nothing before it that could hold a reservation.
func (s *scene) checkNothingIdles(t *rapid.T) {
	if len(s.Survey.Waiters) > 0 {
		return
	}
	for _, c := range s.Waiting {
		idle := s.count(func(g *gpustate.GPU) bool {
			return g.Idle() && (!g.Slice || c.Need == 1) && c.VRAM <= g.Total && (c.Devices == nil || slices.Contains(c.Devices, fmt.Sprint(g.Index)))
		})
		if idle >= c.Need && s.count((*gpustate.GPU).Idle)-s.Limits.LeaveFree >= c.Need && (s.Limits.MaxPerUser == 0 || s.held()+c.Need <= s.Limits.MaxPerUser) {
			t.Fatalf("task %d waits beside %d idle GPUs", c.ID, idle)
		}
		if c.Need > 1 || s.Limits.Patience == 0 || !c.Front.IsZero() && s.Now.Sub(c.Front) >= s.Limits.Patience {
			return
		}
	}
}

func TestPlanStarvesNoTask(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := drawScene(t)
		var head *Candidate
		var since time.Time
		for range 100 {
			for i := 0; i < 10 && len(s.Waiting) < 15; i++ {
				s.drawTask(t)
			}
			s.apply(OnMachine(s.Input))
			if len(s.Waiting) == 0 || s.Waiting[0] != head {
				head, since = nil, s.Now
				if len(s.Waiting) > 0 {
					head = s.Waiting[0]
				}
			}
			// Patience starts within one task's time; then come what runs and the longest time limit.
			if s.Now.Sub(since) > s.Limits.Patience+7*time.Hour {
				t.Fatalf("task %d %+v has led the queue for %v under %+v", head.ID, head.Options, s.Now.Sub(since), s.Limits)
			}
			s.tick()
		}
	})
}

func TestPlanSomeoneInLineAlwaysGoes(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		s := newScene(1)
		line := make([]gpustate.Waiter, property.Between(t, 2, 5))
		for i := range line {
			line[i] = gpustate.Waiter{
				User: fmt.Sprint(property.Between(t, 0, 2)), Foreground: property.OneIn(t, 2), Need: 1, UUIDs: []string{s.gpu(0).UUID},
				Since: s.Now.Add(-time.Duration(property.Between(t, 0, 99)*10+i) * time.Second),
			}
		}
		s.wait(1, opts{})
		var went []gpustate.Waiter
		for i, me := range line {
			s.Since = me.Since
			s.Foreground = me.Foreground
			s.Survey.Waiters = slices.Delete(slices.Clone(line), i, i+1)
			for j := range s.Survey.Waiters {
				s.Survey.Waiters[j].Mine = s.Survey.Waiters[j].User == me.User
			}
			if len(OnMachine(s.Input).Starts) > 0 {
				went = append(went, me)
			}
		}
		if len(went) != 1 || !went[0].Foreground && slices.ContainsFunc(line, func(w gpustate.Waiter) bool { return w.Foreground && w.User == went[0].User }) {
			t.Fatalf("of %+v, these went: %+v", line, went)
		}
	})
}

// Two users with endless queues plan in turn, each seeing the other's claims and place.
func TestPlanStarvesNoUser(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		gpus := property.Between(t, 1, 4)
		users := []*scene{newScene(gpus), newScene(gpus)}
		places := make([][]gpustate.Waiter, 2)
		for _, s := range users {
			s.Since, s.Limits.Patience = s.Now, time.Hour
		}
		users[1].User = "other"
		shapes := []opts{{}, sized(20)}
		needs, shape := []int{property.Between(t, 1, gpus), property.Between(t, 1, gpus)}, []int{property.Between(t, 0, 1), property.Between(t, 0, 1)}
		for step := range 400 {
			s, other := users[step%2], users[1-step%2]
			for len(s.Waiting) < 20 {
				s.wait(needs[step%2], shapes[shape[step%2]])
			}
			for i := range gpus {
				g := s.gpu(i)
				g.Claims = slices.DeleteFunc(g.Claims, func(c gpustate.Claim) bool { return !c.Mine })
				for _, c := range other.gpu(i).Claims {
					if c.Mine {
						c.Mine = false
						g.Claims = append(g.Claims, c)
					}
				}
			}
			s.Survey.Waiters = places[1-step%2]
			if s.Survey.Waiters != nil {
				s.Survey.Waiters[0].Holds = other.held()
			}
			d := OnMachine(s.Input)
			s.apply(d)
			if len(d.Starts) > 0 {
				s.Since = s.Now.Add(time.Duration(step % 2))
			}
			places[step%2] = []gpustate.Waiter{{User: s.User, Since: s.Since, Need: d.Next.Need, UUIDs: d.Wanted}}
			if s.Now.Sub(s.Since) > 4*time.Hour {
				t.Fatalf("user %d got nothing for four hours; needs %v, shapes %v, %d GPUs: %s", step%2, needs, shape, gpus, d.Reason)
			}
			if step%4 == 3 {
				s.tick()
				other.tick()
			}
		}
	})
}
