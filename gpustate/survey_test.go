package gpustate

import (
	"encoding/json"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
	"gpuqueue/internal/text"
)

func TestCardsAsTheyReallyRead(t *testing.T) {
	w := newWorld(t, 8)
	w.SetGPU(0, func(g *testgpu.GPU) { g.Util, g.Used = 100, 0 })
	w.SetGPU(1, func(g *testgpu.GPU) { g.Total, g.Reserved = 8192, 408 })
	w.Occupy(1, testgpu.Work{MiB: 1100, Idle: true, Graphics: true})
	w.Occupy(1, testgpu.Work{MiB: 25, Idle: true})
	w.SetGPU(2, func(g *testgpu.GPU) { g.NoMemory, g.NoUtil = true, true })
	w.SetGPU(3, func(g *testgpu.GPU) { g.Used = 39000 })
	w.SetGPU(4, func(g *testgpu.GPU) { g.HostPIDs = true })
	w.Occupy(4, testgpu.Work{MiB: 900, Idle: true})
	w.SetGPU(5, func(g *testgpu.GPU) { g.ComputeMode = 2 })
	w.SetGPU(6, func(g *testgpu.GPU) { g.ComputeMode, g.Bridge = 3, 7 })
	w.SetGPU(7, func(g *testgpu.GPU) { g.Bridge = 6 })
	m := w.open()
	const want = "idle idle idle occupied occupied unavailable idle idle"
	w.expect(m.Glance, want)
	s := w.expect(m.Survey, want)
	g := s.GPUs[6]
	if g.Total != 81920*mib || g.Usable != (81920-764)*mib || g.Used != 4*mib || !g.Exclusive || g.Visible != "6" || g.UUID != testgpu.UUID(6) {
		t.Errorf("%+v", g)
	}
	if !slices.Equal(g.Distance, []int{50, 50, 50, 50, 40, 40, 0, 0}) {
		t.Errorf("distances: %v", g.Distance)
	}
	if slices.ContainsFunc(s.GPUs, func(g GPU) bool { return g.Mine }) || m.Driver() != "550.54.15" {
		t.Errorf("driver %s: %+v", m.Driver(), s)
	}
	data, err := json.Marshal(s)
	var back Survey
	if err := errors.Join(err, json.Unmarshal(data, &back)); err != nil || states(back) != want {
		t.Errorf("%v: %s", err, data)
	}
}

func TestGlanceSeesNewWork(t *testing.T) {
	w := newWorld(t, 2)
	m := w.open()
	w.expect(m.Glance, "idle idle")
	work := w.Occupy(1, testgpu.Work{MiB: 100, Idle: true})
	if s := w.expect(m.Glance, "idle occupied"); !s.GPUs[1].Mine {
		t.Error("work started by hand is not Mine")
	}
	work.Stop()
	w.expect(m.Glance, "idle settling")
}

func TestOldDriver(t *testing.T) {
	if !alone(t, "GPUSTATE_DRIVER", "old") {
		return
	}
	w := newWorld(t, 3)
	w.SetGPU(0, func(g *testgpu.GPU) { g.Total = 4096 })
	w.Occupy(1, testgpu.Work{MiB: 200, Idle: true})
	m := w.open()
	w.expect(m.Survey, "idle occupied idle")

	// The reserve makes load count, so only the lock directory can excuse that of a task never seen.
	w.claim(w.open(), Request{}, 2).Release()
	w.SetGPU(2, func(g *testgpu.GPU) { g.Util = 90 })
	w.expect(m.Glance, "idle occupied idle")
	w.eventually(m.Glance, "idle occupied occupied")
}

func TestNoDriver(t *testing.T) {
	if !alone(t, "GPUSTATE_CHILD", "bare") {
		return
	}
	if hasRealGPUs() {
		t.Skip("this computer has a driver")
	}
	_, err := Open(Config{LockDir: t.TempDir()})
	wantError(t, err, "--simulate")
	m, err := Open(Config{LockDir: t.TempDir(), Simulate: 2, Visible: new("")})
	check(t, err)
	defer m.Close()
	if s := m.Survey(); states(s) != "idle idle" || s.GPUs[1].Total != 80<<30 || m.HidesRealGPUs() {
		t.Errorf("%+v", s)
	}
}

func TestSimulationHidesRealGPUs(t *testing.T) {
	w := newWorld(t, 1)
	if !w.open(func(c *Config) { c.Simulate = 2 }).HidesRealGPUs() || w.open().HidesRealGPUs() {
		t.Error("only a simulation hides them")
	}
}

func TestWideProcessRecords(t *testing.T) {
	w := newWorld(t, 1)
	var want []int
	for range 20 { // more than the first buffer holds
		want = append(want, w.Occupy(0, testgpu.Work{MiB: 150}).PID)
	}
	slices.Sort(want)
	m := w.open()
	for _, driver := range []string{"sound", "535"} {
		var got []int
		for _, p := range w.expect(m.Survey, "occupied").GPUs[0].Processes {
			if p.Memory == 150*mib {
				got = append(got, p.PID)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("%s driver: %v, want %v", driver, got, want)
		}
		w.WidenRecords()
	}
}

func TestSlices(t *testing.T) {
	w := newWorld(t, 2)
	w.SetGPU(0, func(g *testgpu.GPU) { g.MIG = 3 })
	m := w.open()
	g := w.expect(m.Survey, "idle idle idle idle").GPUs[1]
	if !g.Slice || g.Index != 0 || !strings.HasPrefix(g.Visible, "MIG-") {
		t.Errorf("%+v", g)
	}
	w.claim(m, Request{UUIDs: []string{g.UUID}})
	w.expect(m.Glance, "idle claimed idle idle")
	w.expect(w.open(func(c *Config) { c.Exclude = []string{"0"} }).Survey, "excluded excluded excluded idle")
	w.expect(w.open(func(c *Config) { c.Only = []string{g.UUID} }).Survey, "excluded claimed excluded excluded")
}

func TestCardsComeAndGo(t *testing.T) {
	w := newWorld(t, 2)
	w.SetGPU(0, func(g *testgpu.GPU) { g.Lost = true })
	m := w.open()
	if s := w.expect(m.Survey, "unavailable idle"); s.GPUs[1].Visible != testgpu.UUID(1) {
		t.Errorf("while a card is lost: %q", s.GPUs[1].Visible)
	}
	w.SetGPU(0, func(g *testgpu.GPU) { g.Lost = false })
	w.SetGPU(2, func(*testgpu.GPU) {})
	if s := w.expect(m.Survey, "idle idle idle"); s.GPUs[1].Visible != "1" || s.GPUs[2].Distance[0] != 40 {
		t.Errorf("%+v", s)
	}
	work := w.Occupy(2, testgpu.Work{})
	w.expect(m.Survey, "idle idle occupied")
	w.RemoveGPU()
	work.Stop()
	if s := w.expect(m.Survey, "idle idle unavailable"); s.GPUs[2].Mine {
		t.Error("dead work on a card that has gone counts toward the cap")
	}
}

func TestHungCard(t *testing.T) {
	w := newWorld(t, 2)
	m := w.open()
	w.SetGPU(0, func(g *testgpu.GPU) { g.Hang = true })
	w.expect(m.Glance, "unavailable idle")
	before := runtime.NumGoroutine()
	for range 100 {
		w.expect(m.Survey, "unavailable idle")
	}
	w.Until("no more goroutines than before", func() bool { return runtime.NumGoroutine() <= before })
	w.SetGPU(0, func(g *testgpu.GPU) { g.Hang = false })
	w.changed(m)
	w.expect(m.Glance, "idle idle")
}

func TestSlowCardBecomesUsable(t *testing.T) {
	w := newWorld(t, 1)
	w.SetGPU(0, func(g *testgpu.GPU) { g.Slow = surveyWait + 100*time.Millisecond })
	m := w.open()
	w.eventually(m.Survey, "idle")
	w.expect(m.Glance, "unavailable")
	w.changed(m)
	w.expect(m.Glance, "idle")
}

func TestDriverFailsAndRecovers(t *testing.T) {
	w := newWorld(t, 1)
	m := w.open()
	w.BreakDriver(true)
	w.expect(m.Survey, "unavailable")
	w.Until("the cause", func() bool { return strings.Contains(m.Glance().Problem, "mismatch") })
	_, err := Open(w.config())
	wantError(t, err, "reboot")
	w.BreakDriver(false)
	if s := w.eventually(m.Glance, "idle"); s.Problem != "" {
		t.Error(s.Problem)
	}
}

func TestSessionEndsWhenUnused(t *testing.T) {
	w := newWorld(t, 1)
	m := w.open()
	if w.Sessions() != 1 {
		t.Fatalf("%d sessions", w.Sessions())
	}
	m.rest.Reset(0)
	w.Until("the session to end", func() bool { return w.Sessions() == 0 })
	w.expect(m.Glance, "idle")
}

func TestChoosingGPUs(t *testing.T) {
	w := newWorld(t, 3)
	for visible, want := range map[string]string{
		"2, 0":           "idle excluded idle",
		"":               "excluded excluded excluded",
		"1,-1,2":         "excluded idle excluded",
		"0,7,1":          "idle excluded excluded",
		"0,GPU-00000000": "excluded excluded excluded",
		"GPU-00000002":   "excluded excluded idle",
		"GPU-0":          "excluded excluded excluded",
	} {
		w.expect(w.open(func(c *Config) { c.Visible = &visible }).Survey, want)
	}
	w.Occupy(2, testgpu.Work{})
	m := w.open(func(c *Config) {
		c.Visible = new("0")
		c.Only = []string{"1,2"}
		c.Exclude = []string{"gpu-00000002"}
	})
	if !w.expect(m.Survey, "excluded idle excluded").GPUs[2].Mine {
		t.Error("work on an excluded GPU does not count")
	}
}

func TestBadSettings(t *testing.T) {
	w := newWorld(t, 2)
	check(t, os.WriteFile(w.Dir+"/file", nil, 0o600))
	for want, change := range map[string]func(*Config){
		"an index from 0 to 1": func(c *Config) { c.Only = []string{"2"} },
		"more of the UUID":     func(c *Config) { c.Exclude = []string{"GPU-"} },
		"no such account":      func(c *Config) { c.Users = []string{"no-such-user"} },
		"not a directory":      func(c *Config) { c.LockDir = w.Dir + "/file" },
		"needs {n}":            func(c *Config) { c.LockFiles = "lock" },
		"must exist":           func(c *Config) { c.LockFiles = w.Dir + "/none/{n}" },
		"from 1 to":            func(c *Config) { c.Simulate = -1 },
	} {
		c := w.config()
		change(&c)
		_, err := Open(c)
		wantError(t, err, want)
	}
}

func TestProcessesBelongToClaims(t *testing.T) {
	w := newWorld(t, 2)
	m := w.open()
	first := w.claim(m, Request{Task: 1, VRAM: 1 << 30, Shared: true}, 0)
	second := w.claim(m, Request{Task: 2, VRAM: 1 << 30, Shared: true}, 0)
	// The second task's process is in a new session, with an environment of its own making.
	cmd := w.Command("bash", "-c", "env -u GPUQUEUE_TASK_ID -u GPUQUEUE_QUEUE setsid gpuwork two 600 700; true")
	cmd.Env = append(cmd.Env, "GPUQUEUE_QUEUE=q", "GPUQUEUE_TASK_ID=2", "CUDA_VISIBLE_DEVICES=0")
	check(t, cmd.Start())
	work := w.Occupy(0, testgpu.Work{MiB: 300, Env: []string{"GPUQUEUE_QUEUE=q", "GPUQUEUE_TASK_ID=1"}})
	stray := w.Occupy(1, testgpu.Work{Env: []string{"GPUQUEUE_QUEUE=q", "GPUQUEUE_TASK_ID=1"}})
	w.Until("both tasks", func() bool { return len(m.Survey().GPUs[0].Processes) == 2 })
	s := w.expect(m.Survey, "claimed occupied")
	for _, c := range s.GPUs[0].Claims {
		if want := map[int64]int64{1: 300 * mib, 2: 700 * mib}[c.Task]; c.Used != want {
			t.Errorf("task %d uses %d, want %d", c.Task, c.Used, want)
		}
	}
	if p := s.GPUs[1].Processes[0]; p.PID != stray.PID || p.Task != 1 || p.Queue != "q" {
		t.Errorf("a task on a GPU that is not its own: %+v", p)
	}
	first.Release()
	second.Release()
	w.expect(m.Glance, "occupied occupied")
	work.Stop()
	two, _ := os.FindProcess(w.Started("two").PID)
	check(t, two.Kill())
	check(t, cmd.Wait())
	w.expect(m.Glance, "idle occupied")
}

func TestAnotherUsersWork(t *testing.T) {
	w := newWorld(t, 1)
	m, lenient := w.open(), w.open(func(c *Config) { c.Users = []string{"60001"} })
	w.claim(m, Request{}, 0)
	w.Occupy(0, testgpu.Work{UID: colleague})
	if g := w.expect(m.Survey, "occupied").GPUs[0]; g.Processes[0].User != text.User(colleague) || g.Outside < 20000*mib {
		t.Errorf("%+v", g)
	}
	w.expect(lenient.Survey, "claimed")
}

func TestUsing(t *testing.T) {
	w := newWorld(t, 2)
	work := w.Occupy(1, testgpu.Work{})
	expect := func(pid int, want usage) {
		t.Helper()
		if using, known := Using([]int{1, pid}); (usage{using, known}) != want {
			t.Errorf("using %v, known %v; want %+v", using, known, want)
		}
	}
	expect(work.PID, usage{true, true})
	expect(os.Getpid(), usage{false, true})
	for _, blind := range []testgpu.GPU{{HostPIDs: true}, {NoProcs: true}, {Lost: true}} {
		w.SetGPU(1, func(g *testgpu.GPU) {
			g.HostPIDs = blind.HostPIDs
			g.NoProcs = blind.NoProcs
			g.Lost = blind.Lost
		})
		expect(work.PID, usage{false, false})
	}
}

func BenchmarkLook(b *testing.B) {
	for _, c := range []struct {
		name    string
		claimed int
		look    func(*Machine) Survey
	}{{"Glance/7claimed", 7, (*Machine).Glance}, {"Glance/0claimed", 0, (*Machine).Glance}, {"Survey", 7, (*Machine).Survey}} {
		b.Run(c.name, func(b *testing.B) {
			w := newWorld(b, 8)
			m := w.open()
			for i := range c.claimed {
				w.claim(m, Request{}, i)
			}
			for b.Loop() {
				c.look(m)
			}
		})
	}
}
