package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

type opts = task.Options

// A scene builds an Input. Tasks are numbered from 1 in the order they are added.
type scene struct {
	Input
	lastID int64
}

func newScene(gpus int) *scene {
	s := &scene{Input: Input{Now: time.Unix(1e9, 0), Limits: Limits{Patience: 24 * time.Hour}, History: &durations.History{}, LightLimit: 2, User: "me"}}
	for i := range gpus {
		s.Survey.GPUs = append(s.Survey.GPUs, gpustate.GPU{
			Index: i, UUID: fmt.Sprintf("GPU-%02dab", i), Name: "NVIDIA H100 80GB HBM3", Total: 81559 * text.MiB, Usable: 81000 * text.MiB,
		})
	}
	return s
}

func (s *scene) gpu(i int) *gpustate.GPU { return &s.Survey.GPUs[i] }

func (s *scene) task(need int, o opts) *Candidate {
	s.lastID++
	return &Candidate{ID: s.lastID, Options: &o, Need: need}
}

func (s *scene) wait(need int, o opts) *Candidate {
	c := s.task(need, o)
	if need == 0 {
		s.Light = append(s.Light, c)
	} else {
		s.Waiting = append(s.Waiting, c)
	}
	return c
}

func (s *scene) run(ago time.Duration, o opts, gpus ...int) {
	s.put(Start{Task: s.task(len(gpus), o), GPUs: gpus, Shared: o.VRAM > 0}, s.Now.Add(-ago))
}

func (s *scene) put(start Start, at time.Time) {
	o := Occupant{Candidate: start.Task, Started: at}
	for _, i := range start.GPUs {
		g := s.gpu(i)
		g.Claims = append(g.Claims, gpustate.Claim{User: s.User, Mine: true, Task: o.ID, VRAM: o.VRAM, Shared: start.Shared, Since: at})
		g.Mine = true
		o.UUIDs = append(o.UUIDs, g.UUID)
	}
	s.Running = append(s.Running, o)
}

func (s *scene) occupy(i int, gib int64) {
	g := s.gpu(i)
	g.State = gpustate.Occupied
	g.Reason = "used by another user (pid 4242)"
	g.Outside = gib * text.GiB
	g.Used = g.Outside
	g.Processes = []gpustate.Process{{PID: 4242, User: "other", Memory: g.Used}}
}

func (s *scene) claim(i int) {
	s.gpu(i).Claims = []gpustate.Claim{{User: "other", Shared: true, VRAM: text.GiB, Since: s.Now.Add(-time.Hour)}}
}

// line adds a waiter who has waited a minute and wants any GPU.
func (s *scene) line(w gpustate.Waiter) {
	w.User, w.Since = "other", s.Now.Add(-time.Minute)
	if w.UUIDs == nil {
		for _, g := range s.Survey.GPUs {
			w.UUIDs = append(w.UUIDs, g.UUID)
		}
	}
	s.Survey.Waiters = append(s.Survey.Waiters, w)
}

func (s *scene) waitMany(n int, o opts) {
	for range n {
		s.wait(1, o)
	}
}

// startsOf writes starts as "3@0,1 4@2".
func startsOf(d Decision) string {
	var words []string
	for _, s := range d.Starts {
		words = append(words, fmt.Sprintf("%d@%s", s.Task.ID, text.Ints(s.GPUs)))
	}
	return strings.Join(words, " ")
}

func sized(gib int64) opts       { return opts{VRAM: gib * text.GiB} }
func timed(d time.Duration) opts { return opts{Time: d} }
func pinned(on ...string) opts   { return opts{Devices: on} }

// A planCase gives the starts to expect, and a part of the last task's reason.
type planCase struct {
	name   string
	gpus   int
	build  func(s *scene)
	starts string
	reason string
}

func checkPlans(t *testing.T, cases []planCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(c.gpus)
			s.Explain = true
			c.build(s)
			d := OnMachine(s.Input)
			if got := startsOf(d); got != c.starts {
				t.Errorf("starts %q, want %q; reasons %v", got, c.starts, slices.Collect(d.Reasons.Values()))
			}
			if got := reason.Text(d.Reasons.Get(s.lastID)); !strings.Contains(got, c.reason) {
				t.Errorf("reason %q, want %q", got, c.reason)
			}
		})
	}
}

func TestPlanLimits(t *testing.T) {
	checkPlans(t, []planCase{
		{"in order, past a held task", 2, func(s *scene) {
			s.wait(1, opts{}).Held = true
			s.waitMany(3, opts{})
		}, "2@0 3@1", "needs 1 GPU; 2 running your tasks"},
		{"each GPU is accounted for", 4, func(s *scene) {
			s.occupy(0, 1)
			s.gpu(3).State, s.gpu(3).Reason = gpustate.Settling, "settling for 40s"
			s.wait(4, opts{})
		}, "", "needs 4 GPUs; 2 idle, 1 used by another user (pid 4242), 1 settling for 40s"},
		{"hand-started work counts toward the cap", 4, func(s *scene) {
			s.Limits.MaxPerUser = 2
			s.occupy(0, 1)
			s.gpu(0).Mine = true
			s.waitMany(2, opts{})
		}, "1@1", "you hold 2 and --max-per-user is 2"},
		{"sharing is free under the cap", 4, func(s *scene) {
			s.Limits.MaxPerUser = 1
			s.waitMany(3, sized(30))
		}, "1@0 2@0", "--max-per-user is 1"},
		{"leave-free", 3, func(s *scene) {
			s.Limits.LeaveFree = 1
			s.wait(1, opts{MaxGPUs: 8})
			s.wait(1, opts{})
		}, "1@0,1", "--leave-free keeps 1 idle"},
		{"array limit", 4, func(s *scene) {
			s.run(0, opts{Group: "a", GroupLimit: 2}, 0)
			s.wait(1, opts{Group: "b", GroupLimit: 1})
			s.waitMany(2, opts{Group: "a", GroupLimit: 2})
		}, "2@1 3@2", "at most 2 tasks at once"},
		{"tasks without a GPU", 1, func(s *scene) {
			s.run(0, opts{})
			s.wait(0, opts{})
			s.wait(0, opts{})
		}, "2@", "at most 2 tasks without a GPU"},
		{"a problem stops GPU tasks only", 1, func(s *scene) {
			s.Survey.Problem = "no driver"
			s.wait(0, opts{})
			s.wait(1, opts{})
		}, "1@", "no driver"},
	})
}

func TestPlanSharing(t *testing.T) {
	checkPlans(t, []planCase{
		{"idle first, then while they fit", 2, func(s *scene) { s.waitMany(5, sized(30)) }, "1@0 2@1 3@0 4@1", "with 30G free; 2 shared, with 19.1G left"},
		{"real use counts if larger", 1, func(s *scene) {
			s.run(0, sized(10), 0)
			s.gpu(0).Claims[0].Used = 60 * text.GiB
			s.wait(1, sized(30))
		}, "", "19.1G left"},
		{"so does memory traced to no claim", 1, func(s *scene) {
			s.run(0, sized(10), 0)
			s.gpu(0).Used = 60 * text.GiB
			s.wait(1, sized(30))
		}, "", "19.1G left"},
		{"those who will not share", 1, func(s *scene) {
			s.run(0, sized(1), 0)
			s.wait(1, opts{})
			s.wait(1, opts{VRAM: 1, NoShare: true})
			s.wait(1, sized(1)).Alone = true
		}, "", "to itself after running out of memory"},
		{"the whole card", 1, func(s *scene) { s.wait(1, sized(80)); s.wait(1, sized(1)) }, "1@0", "0M left"},
		{"exclusive mode", 1, func(s *scene) { s.gpu(0).Exclusive = true; s.waitMany(2, sized(1)) }, "1@0", "running your tasks"},
		{"unknown memory", 1, func(s *scene) { s.gpu(0).Total, s.gpu(0).Usable = 0, 0; s.waitMany(2, sized(9)) }, "1@0", "running your tasks"},
		{"per-gpu", 1, func(s *scene) { s.Limits.PerGPU = 2; s.waitMany(3, opts{}) }, "1@0 2@0", "running your tasks"},
		{"not with outside work", 1, func(s *scene) { s.occupy(0, 1); s.wait(1, sized(1)) }, "", "pid 4242"},
		{"unless asked, and never with a claim", 2, func(s *scene) {
			s.Limits.ShareWithOthers = true
			s.claim(0)
			s.occupy(1, 40)
			s.wait(1, opts{})
			s.waitMany(2, sized(30))
		}, "2@1", "1 claimed by other, 1 shared, with 9.1G left"},
	})
}

func TestPlanPlacement(t *testing.T) {
	checkPlans(t, []planCase{
		{"last", 3, func(s *scene) { s.Limits.Order = "last"; s.wait(2, opts{}) }, "1@1,2", ""},
		{"load", 2, func(s *scene) { s.Limits.Order, s.gpu(0).Load = "load", 0.05; s.wait(1, opts{}) }, "1@1", ""},
		{"memory", 2, func(s *scene) { s.Limits.Order, s.gpu(0).Used = "memory", 5; s.wait(1, opts{}) }, "1@1", ""},
		{"links", 4, func(s *scene) {
			for i, d := range [][]int{{0, 2, 2, 2}, {2, 0, 2, 0}, {2, 2, 0, 1}, {2, 0, 1, 0}} {
				s.gpu(i).Distance = d
			}
			s.wait(2, opts{})
		}, "1@1,3", ""},
		{"one model", 3, func(s *scene) { s.gpu(0).Name = "NVIDIA L4"; s.wait(2, opts{}) }, "1@1,2", ""},
		{"devices", 5, func(s *scene) {
			for i, name := range []string{"NVIDIA A100", "NVIDIA A10", "NVIDIA GeForce RTX 4090"} {
				s.gpu(i).Name = name
			}
			for _, word := range []string{"a10", "4090", "4", "gpu-03", "A10"} {
				s.wait(1, pinned(word))
			}
		}, "1@1 2@2 3@4 4@3", "needs 1 GPU of device=A10; 1 running your tasks"},
		{"a card that is too small", 2, func(s *scene) { s.gpu(0).Total = 24 * text.GiB; s.wait(1, sized(30)) }, "1@1", ""},
		{"slices", 4, func(s *scene) {
			s.gpu(0).Slice, s.gpu(1).Slice = true, true
			s.wait(2, opts{})
			s.wait(1, opts{MaxGPUs: 2})
		}, "1@2,3 2@0", ""},
	})
}

func TestPlanRandomOrderFollowsTheSeed(t *testing.T) {
	s, seen := newScene(4), map[string]bool{}
	s.Limits.Order = "random"
	s.wait(1, opts{})
	for s.Seed = range uint64(50) {
		seen[fmt.Sprint(startsOf(OnMachine(s.Input)), startsOf(OnMachine(s.Input)))] = true
	}
	if len(seen) != 4 {
		t.Errorf("saw %v, want each GPU, and the same for one seed", seen)
	}
}

func TestPlanReservations(t *testing.T) {
	checkPlans(t, []planCase{
		{"only what ends in time passes", 2, func(s *scene) {
			s.run(0, timed(time.Hour), 0)
			s.wait(2, opts{})
			s.wait(1, opts{})
			s.wait(1, timed(5*time.Hour))
			s.wait(1, timed(time.Minute))
		}, "5@1", ""},
		{"or what it will not need", 5, func(s *scene) {
			s.run(0, opts{}, 0, 1, 2)
			s.wait(4, opts{})
			s.waitMany(2, opts{})
		}, "3@3", "1 held for task 2"},
		{"a guess passes", 2, func(s *scene) {
			s.History.Add(0, 1, time.Minute)
			s.run(time.Hour, opts{}, 0)
			s.wait(2, opts{})
			s.wait(1, opts{})
		}, "3@1", ""},
		{"but not because a run of the same sweep is a little late", 2, func(s *scene) {
			s.History.Add(0, 1, time.Hour)
			s.run(61*time.Minute, opts{}, 0)
			s.wait(2, opts{})
			s.wait(1, opts{})
		}, "", "held for task 2"},
		{"nor after patience", 2, func(s *scene) {
			s.History.Add(0, 1, time.Minute)
			s.run(time.Hour, opts{}, 0)
			s.wait(2, opts{}).Front = s.Now.Add(-25 * time.Hour)
			s.wait(1, opts{})
			s.wait(1, timed(time.Minute))
		}, "4@1", ""},
		{"strict order", 2, func(s *scene) {
			s.Limits.Patience = 0
			s.run(0, timed(time.Hour), 0)
			s.wait(2, opts{})
			s.wait(1, timed(time.Minute))
		}, "", "behind task 2; --patience 0"},
		{"room under the cap is held too", 8, func(s *scene) {
			s.Limits.MaxPerUser = 2
			s.run(0, opts{}, 0)
			s.wait(2, opts{})
			s.wait(1, opts{})
		}, "", "held for task 2"},
		{"nothing is held against outside work", 2, func(s *scene) {
			s.occupy(0, 1)
			s.wait(2, opts{})
			s.wait(1, opts{})
		}, "2@1", ""},
		{"nor a GPU that does not suit", 3, func(s *scene) {
			s.run(0, opts{}, 0)
			s.wait(2, pinned("0", "1")).Front = s.Now.Add(-25 * time.Hour)
			s.wait(1, opts{})
		}, "3@2", ""},
		{"sharing stops for an overdue task", 1, func(s *scene) {
			s.run(0, sized(1), 0)
			s.wait(1, opts{}).Front = s.Now.Add(-25 * time.Hour)
			s.wait(1, sized(1))
		}, "", "held for task 2"},
	})
}

func TestPlanTurns(t *testing.T) {
	type waiter = gpustate.Waiter
	checkPlans(t, []planCase{
		{"only what the waiter needs", 3, func(s *scene) { s.line(waiter{Need: 1}); s.waitMany(3, opts{}) }, "1@1 2@2", "1 left for other"},
		{"only what it wants", 2, func(s *scene) {
			s.claim(0)
			s.line(waiter{Need: 1, UUIDs: []string{"GPU-00ab"}})
			s.wait(1, opts{})
		}, "1@1", ""},
		{"fewest held first, until even", 3, func(s *scene) {
			s.claim(0)
			s.line(waiter{Need: 1, Holds: 1})
			s.waitMany(2, opts{})
		}, "1@1", "left for other"},
		{"hand-started work is held", 2, func(s *scene) {
			s.Since = s.Now.Add(-time.Hour)
			s.occupy(0, 1)
			s.gpu(0).Processes[0].User = s.User
			s.line(waiter{Need: 1})
			s.wait(1, opts{})
		}, "", "left for other"},
		{"as is a small process on a card in exclusive mode", 2, func(s *scene) {
			s.Since = s.Now.Add(-time.Hour)
			s.occupy(0, 0)
			s.gpu(0).Exclusive = true
			s.gpu(0).Processes[0].User = s.User
			s.line(waiter{Need: 1})
			s.wait(1, opts{})
		}, "", "left for other"},
		{"then longest waiting", 1, func(s *scene) { s.Since = s.Now.Add(-time.Hour); s.line(waiter{Need: 1}); s.wait(1, opts{}) }, "1@0", ""},
		{"foreground first", 1, func(s *scene) {
			s.Since = s.Now.Add(-time.Hour)
			s.line(waiter{Need: 1, Mine: true, Foreground: true})
			s.wait(1, opts{})
		}, "", "left for your gpuqueue run"},
		{"foreground first under the cap", 4, func(s *scene) {
			s.Limits.MaxPerUser = 1
			s.line(waiter{Need: 1, Mine: true, Foreground: true, UUIDs: []string{"cap1-GPU-00ab"}})
			s.wait(1, opts{})
		}, "", "goes to a waiter of yours"},
		{"no turn for another user at their cap", 1, func(s *scene) {
			s.Limits.MaxPerUser = 1
			s.line(waiter{Need: 1, UUIDs: []string{"cap1-GPU-00ab"}})
			s.wait(1, opts{})
		}, "1@0", ""},
		{"a big waiter gathers GPUs", 2, func(s *scene) { s.run(0, opts{}, 0); s.line(waiter{Need: 2}); s.wait(1, opts{}) }, "", "held for other"},
		{"unless outside work blocks it", 2, func(s *scene) { s.occupy(0, 1); s.line(waiter{Need: 2}); s.wait(1, opts{}) }, "1@1", ""},
		{"or it would lose its turn on the way", 4, func(s *scene) {
			s.claim(0)
			s.run(0, opts{}, 1)
			s.line(waiter{Need: 3, Holds: 1})
			s.wait(1, opts{})
		}, "2@2", ""},
		{"sharing does not keep a GPU for ever", 1, func(s *scene) { s.run(0, sized(1), 0); s.line(waiter{Need: 1}); s.wait(1, sized(1)) }, "", "held for other"},
	})
}

func TestReasonCodes(t *testing.T) {
	for code, build := range map[reason.Code]func(s *scene){
		"gpus_busy":       func(s *scene) { s.occupy(0, 1); s.claim(1) },
		"at_cap":          func(s *scene) { s.Limits.MaxPerUser = 1; s.run(0, opts{}, 0) },
		"reserved":        func(s *scene) { s.run(0, opts{}, 0); s.wait(2, opts{}) },
		"behind_in_line":  func(s *scene) { s.claim(0); s.line(gpustate.Waiter{Need: 1}) },
		"behind_in_order": func(s *scene) { s.Limits.Patience = 0; s.claim(0); s.wait(2, opts{}) },
		"leave_free":      func(s *scene) { s.Limits.LeaveFree = 1; s.claim(0) },
		"array_limit":     func(s *scene) { s.run(0, opts{Group: "a", GroupLimit: 1}, 0) },
		"driver_problem":  func(s *scene) { s.Survey.Problem = "no driver" },
	} {
		s := newScene(2)
		s.Explain = true
		build(s)
		c := s.wait(1, opts{Group: "a", GroupLimit: 1})
		d := OnMachine(s.Input)
		if got := d.Reasons.Get(c.ID); got == nil || got.Code() != code {
			t.Errorf("want %s, got %#v", code, got)
		}
	}
}

func TestPlanWanted(t *testing.T) {
	for name, c := range map[string]struct {
		build func(s *scene)
		want  string
	}{
		"claimed and busy GPUs": {func(s *scene) { s.claim(0); s.occupy(1, 1) }, "GPU-00ab GPU-01ab"},
		"not what only the caller avoids": {func(s *scene) {
			s.claim(0)
			s.gpu(1).State = gpustate.Reserved
		}, "GPU-00ab"},
		"for the first task with hope": {func(s *scene) { s.occupy(0, 1); s.claim(1); s.wait(1, pinned("0")); s.wait(1, pinned("1")) }, "GPU-01ab"},
		"none at the cap":              {func(s *scene) { s.Limits.MaxPerUser = 1; s.run(0, opts{}, 0) }, ""},
		"none under leave-free":        {func(s *scene) { s.Limits.LeaveFree = 1; s.claim(0) }, ""},
		"marked behind the user's own": {func(s *scene) {
			s.Limits.MaxPerUser = 1
			s.run(0, opts{}, 0)
			s.Running = nil
		}, "cap1-GPU-00ab cap1-GPU-01ab"},
	} {
		s := newScene(2)
		c.build(s)
		s.wait(1, opts{})
		if d := OnMachine(s.Input); strings.Join(d.Wanted, " ") != c.want || d.Next == nil || d.Reason == nil {
			t.Errorf("%s: got %+v, want %q", name, d, c.want)
		}
	}
}

func TestImpossible(t *testing.T) {
	s := newScene(5)
	s.gpu(2).Total = 24 * text.GiB
	s.gpu(3).Slice = true
	s.gpu(4).State = gpustate.Excluded
	for _, c := range []struct {
		need   int
		o      opts
		limits Limits
		want   string
	}{
		{2, sized(80), Limits{MaxPerUser: 2, LeaveFree: 2}, ""},
		{1, opts{MaxGPUs: 99}, Limits{}, ""},
		{0, sized(999), Limits{}, ""},
		{3, opts{}, Limits{MaxPerUser: 2}, "--max-per-user is 2"},
		{6, opts{}, Limits{}, "this machine has 5"},
		{5, opts{}, Limits{}, "leaves it 4"},
		{4, opts{}, Limits{}, "MIG slice"},
		{3, opts{}, Limits{LeaveFree: 2}, "--leave-free keeps 2 of 4"},
		{1, pinned("A100"), Limits{}, "matches no GPU here; give an index, a UUID or part of a model name (0,1,2,3,4: NVIDIA H100"},
		{1, pinned("80"), Limits{}, "matches no GPU"},
		{2, pinned("1"), Limits{}, "device=1 matches 1"},
		{1, sized(81), Limits{}, "has 79.6G"},
		{3, sized(30), Limits{}, "on only 2"},
	} {
		if got := reason.Text(Impossible(s.task(c.need, c.o), s.Survey.GPUs, c.limits)); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%d GPUs, %+v: got %q, want %q", c.need, c.o, got, c.want)
		}
	}
	silent := []gpustate.GPU{{State: gpustate.Unavailable}}
	if got := Impossible(s.task(1, opts{VRAM: 1 << 40, Devices: []string{"A100"}}), silent, Limits{}); got != nil {
		t.Errorf("a card that may come back: %q", got)
	}
}

func TestPlanCluster(t *testing.T) {
	s := newScene(0)
	s.Explain, s.Limits.MaxPerUser = true, 4
	s.Running = []Occupant{{Candidate: s.task(2, timed(time.Hour)), Started: s.Now}}
	s.wait(4, opts{})
	s.wait(1, opts{})
	s.waitMany(2, timed(time.Minute))
	for _, c := range []struct {
		room           Room
		starts, reason string
	}{
		{Room{Held: 2, Jobs: 1, Reason: "submit limit"}, "4@0", "submit limit"},
		{Room{Held: 2, Jobs: 9}, "4@0 5@0", "you hold 4 and --max-per-user is 4"},
		{Room{Held: 3, Jobs: 9}, "3@0", ""}, // a job from elsewhere blocks the big task
		{Room{Held: 0, Jobs: 9}, "2@0,0,0,0", "you hold 4"},
	} {
		if d := OnCluster(s.Input, c.room); startsOf(d) != c.starts || !strings.Contains(reason.Text(d.Reasons.Get(3)), c.reason) {
			t.Errorf("%+v: got %q and %v", c.room, startsOf(d), slices.Collect(d.Reasons.Values()))
		}
	}
	s.Waiting = s.Waiting[:2]
	if d := OnCluster(s.Input, Room{Held: 2, Jobs: 9}); !strings.Contains(reason.Text(d.Reasons.Get(3)), "held for task 2") || !slices.Equal(d.Fronts, s.Waiting[:1]) {
		t.Errorf("got %+v", d)
	}
}

func BenchmarkPlan(b *testing.B) {
	busy := func(s *scene, gpus int, o opts) {
		for i := range gpus {
			s.run(time.Hour, o, i)
		}
	}
	for _, c := range []struct {
		name  string
		build func(s *scene)
		task  func(i int) opts
	}{
		{"full", func(s *scene) { busy(s, 16, opts{}) }, nil},
		{"head-starts", func(s *scene) { busy(s, 15, opts{}) }, nil},
		{"at-cap", func(s *scene) { busy(s, 8, opts{}); s.Limits.MaxPerUser = 8 }, nil},
		{"reserved", func(s *scene) { busy(s, 1, opts{}); s.wait(16, opts{}) }, nil},
		{"explained", func(s *scene) { busy(s, 1, opts{}); s.wait(16, opts{}); s.Explain = true }, nil},
		{"no-room", func(s *scene) { busy(s, 16, sized(70)) }, func(i int) opts { return opts{VRAM: 50*text.GiB - int64(i)} }},
		{"pinned", func(s *scene) { busy(s, 15, opts{}) }, func(i int) opts { return pinned(fmt.Sprint(i%15), fmt.Sprint(i%7)) }},
	} {
		for _, waiting := range []int{10_000, 100_000} {
			b.Run(fmt.Sprint(c.name, "/", waiting), func(b *testing.B) {
				s := newScene(16)
				c.build(s)
				for i := range waiting {
					var o opts
					if c.task != nil {
						o = c.task(i)
					}
					s.wait(1, o).Kind = uint64(i % 100)
				}
				for kind := range uint64(100) {
					s.History.Add(kind, 1, 9*time.Hour)
				}
				for b.Loop() {
					OnMachine(s.Input)
				}
			})
		}
	}
}
