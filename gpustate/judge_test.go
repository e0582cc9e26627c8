package gpustate

import (
	"testing"
	"time"
)

const (
	mib = 1 << 20
	me  = 1000
)

var (
	testRules = rules{maxLoad: 0.1, maxMemory: 0.1, settle: time.Minute, accounts: []int{me}}
	epoch     = time.Unix(1e9, 0)
)

func proc(pid, uid int, mibs int64) process {
	return process{Process: Process{PID: pid, Memory: mibs * mib}, uid: uid}
}

func graphics(p process) process { p.Graphics = true; return p }

// use is a 16 GiB card with these processes and so much memory beside theirs.
func use(unlisted int64, load float64, processes ...process) reading {
	used := unlisted*mib + memoryOf(processes)
	return reading{total: 16 << 30, usable: 16 << 30, used: used, inUse: used >= smallMemory, load: load, processes: processes}
}

func TestIdleRule(t *testing.T) {
	exclusive := use(0, 0, proc(1, colleague, 25))
	exclusive.exclusive = true
	for name, c := range map[string]struct {
		reading
		ignore bool
		want   string
	}{
		"empty at full load":     {use(0, 1), false, ""},
		"small process":          {use(0, 0, proc(1, colleague, 99)), false, ""},
		"small, exclusive mode":  {exclusive, false, "used by another user (pid 1)"},
		"process":                {use(0, 0, proc(1, colleague, 100)), false, "used by another user (pid 1)"},
		"process of no size":     {use(0, 0, proc(1, nobody, -1)), false, "used by an unknown process (pid 1)"},
		"own process":            {use(0, 0, proc(1, me, 100)), false, "used by your own process (pid 1)"},
		"ignored process":        {use(0, 0, proc(1, colleague, 600)), true, ""},
		"ignored process, load":  {use(0, 0.5, proc(1, colleague, 600)), true, "at 50% load (over --max-load)"},
		"load at the threshold":  {use(600, 0.1), false, ""},
		"unlisted memory":        {use(2048, 0), false, "with 2G of memory in use (over --max-memory)"},
		"desktop":                {use(1000, 0, graphics(proc(1, 0, 2048))), false, ""},
		"more than a desktop":    {use(0, 0, graphics(proc(1, 0, 4096))), false, "with 4G of memory in use (over --max-memory)"},
		"no memory figure, load": {reading{inUse: true, load: 0.9}, false, "at 90% load (over --max-load)"},
	} {
		r := testRules
		r.ignoreProcesses = c.ignore
		g, _, _ := r.judge(evidence{reading: c.reading, now: epoch, at: epoch}, history{})
		if g.Reason != c.want || g.Idle() != (c.want == "") {
			t.Errorf("%s: state %d, %q; want %q", name, g.State, g.Reason, c.want)
		}
	}
}

func TestHistory(t *testing.T) {
	type step struct {
		second float64
		reading
		owner int     // of a claim, if any
		ended float64 // when the lock directory says that a colleague's claim ended, if not 0
		want  string
	}
	theirs := use(0, 1, proc(7, colleague, 9000))
	hostPID := use(0, 1, proc(7, nobody, 9000))
	empty := use(0, 0)
	for name, steps := range map[string][]step{
		"outside work settles":        {{0, theirs, 0, 0, "occupied"}, {1, empty, 0, 0, "settling"}, {60, empty, 0, 0, "idle"}},
		"work seen long ago does not": {{0, theirs, 0, 0, "occupied"}, {3600, empty, 0, 0, "idle"}},
		"a colleague's task does not": {{0, theirs, colleague, 0, "claimed"}, {1, theirs, 0, 0, "occupied"}, {2, empty, 0, 0, "idle"}},
		"nor one with host pids":      {{0, hostPID, me, 0, "claimed"}, {1, use(9000, 1), 0, 0, "occupied"}, {2, empty, 0, 0, "idle"}},
		"nor one that was never seen": {{5, theirs, 0, 4, "occupied"}, {6, empty, 0, 4, "idle"}},
		"what stays is outside work":  {{5, theirs, 0, 4, "occupied"}, {15, theirs, 0, 4, "occupied"}, {16, empty, 0, 4, "settling"}},
		"as is what comes after":      {{5, empty, 0, 4, "idle"}, {6, hostPID, 0, 4, "occupied"}, {7, empty, 0, 4, "settling"}},
		"a stranger on a claimed GPU": {{0, theirs, me, 0, "occupied"}, {1, empty, 0, 0, "settling"}},
		"work from before the claim":  {{0, hostPID, 0, 0, "occupied"}, {1, hostPID, me, 0, "occupied"}},
		"memory from before it":       {{0, use(9000, 0), 0, 0, "occupied"}, {1, use(12000, 0), me, 0, "occupied"}},
		"load outlasts a task":        {{5, use(600, 1), 0, 4, "idle"}, {6.1, use(600, 1), 0, 4, "occupied"}},
		"but not one seen long ago":   {{0, empty, me, 0, "claimed"}, {3600, use(600, 1), 0, 0, "occupied"}},
	} {
		var h history
		at := func(second float64) time.Time { return epoch.Add(time.Duration(second * float64(time.Second))) }
		for i, s := range steps {
			e := evidence{reading: s.reading, now: at(s.second), at: at(s.second)}
			if s.owner != 0 {
				e.claims = []claim{{uid: s.owner, Claim: Claim{Mine: s.owner == me}}}
			}
			if s.ended != 0 {
				e.endings = []ending{{colleague, at(s.ended)}}
			}
			var g GPU
			g, h, _ = testRules.judge(e, h)
			if got := states(Survey{GPUs: []GPU{g}}); got != s.want {
				t.Errorf("%s, step %d: %s (%s), want %s", name, i, got, g.Reason, s.want)
			}
		}
	}
}

func TestOutsideIsARecentPeak(t *testing.T) {
	var h history
	for i, s := range []struct{ second, mibs, want int64 }{{0, 8000, 8000}, {30, 3000, 8000}, {50, 2000, 8000}, {70, 2000, 3000}} {
		now := epoch.Add(time.Duration(s.second) * time.Second)
		var g GPU
		g, h, _ = testRules.judge(evidence{reading: use(0, 1, proc(7, colleague, s.mibs)), now: now, at: now}, h)
		if g.Outside != s.want*mib {
			t.Errorf("step %d: %d MiB, want %d", i, g.Outside/mib, s.want)
		}
	}
}
