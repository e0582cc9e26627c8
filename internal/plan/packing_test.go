package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/text"
)

// packedMachine has one GPU with task 1, which was measured at 10G and 30% load. Tasks 2 to 5 are of its kind, and wait.
func packedMachine() Input {
	auto := func(id int64) *Candidate {
		return &Candidate{ID: id, Options: &Options{AutoVRAM: true}, Need: 1, PackKind: 7}
	}
	began := time.Unix(1e9, 0)
	g := gpustate.GPU{UUID: "a", Name: "A100", Total: 80 * text.GiB, Usable: 80 * text.GiB, Used: 10 * text.GiB, Load: 0.3, Mine: true}
	g.Claims = []gpustate.Claim{{Mine: true, Task: 1, Used: g.Used, Packed: true, Since: began}}

	in := Input{Now: began.Add(time.Minute), Survey: gpustate.Survey{GPUs: []gpustate.GPU{g}}, Limits: Limits{Patience: time.Hour}, Learned: new(pack.Book), Explain: true}
	in.Running = []Occupant{{Candidate: auto(1), Started: began, UUIDs: []string{"a"}}}
	in.Waiting = []*Candidate{auto(2), auto(3), auto(4), auto(5)}
	watched := pack.Running{Task: 1, Watch: new(pack.Watch)}
	for _, at := range []time.Time{began, in.Now} {
		in.Learned.Learn(7, watched, pack.Reading{GPUs: in.Survey.GPUs, At: at, WarmUp: time.Minute})
	}
	return in
}

func TestWhoJoinsAPackedTask(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Input)
		starts []int64
		why    string // of task 5
	}{
		"as many as the load allows": {func(*Input) {}, []int64{2, 3}, "with 11G and 30% of its time free; 1 shared, with 10% of its time left"},
		"--per-gpu":                  {func(in *Input) { in.Limits.PerGPU = 2 }, []int64{2}, "running your tasks"},
		"nothing is learned":         {func(in *Input) { in.Learned = nil }, nil, "until its kind has been measured"},
		"another model":              {func(in *Input) { in.Survey.GPUs[0].Name = "H100" }, nil, "until its kind has been measured"},
		"a first of its kind":        {func(in *Input) { in.Running[0].PackKind = 8 }, nil, "being measured"},
		"another queue's task":       {func(in *Input) { in.Running = nil }, nil, "running your tasks"},
		"a task that does not pack":  {func(in *Input) { in.Survey.GPUs[0].Claims[0].Packed = false }, nil, "running your tasks"},
		"a rerun is first":           {func(in *Input) { in.Waiting[0].Alone = true }, nil, "held for task 2"},
		"outside work": {func(in *Input) {
			in.Limits.ShareWithOthers = true
			in.Survey.GPUs[0].State = gpustate.Occupied
			in.Survey.GPUs[0].Reason = "used by another user"
		}, nil, "used by another user"},
		"a colleague waits": {func(in *Input) {
			in.Survey.Waiters = []gpustate.Waiter{{User: "b", Since: in.Now.Add(-time.Second), Need: 1, UUIDs: []string{"a"}}}
		}, nil, "ahead in line"},
	} {
		in := packedMachine()
		c.change(&in)
		d := OnMachine(in)
		var started []int64
		for _, s := range d.Starts {
			started = append(started, s.Task.ID)
		}
		if !slices.Equal(started, c.starts) || !strings.Contains(d.Reasons.Get(5).String(), c.why) {
			t.Errorf("%s: starts %v, and task 5 %s", name, started, d.Reasons.Get(5))
		}
	}
}

func TestAnIdleGPUComesBeforePacking(t *testing.T) {
	in := packedMachine()
	in.Survey.GPUs = append(in.Survey.GPUs, gpustate.GPU{Index: 1, UUID: "b", Name: "A100", Total: 80 * text.GiB, Usable: 80 * text.GiB})
	if d := OnMachine(in); len(d.Starts) != 4 || d.Starts[0].Joins {
		t.Errorf("starts: %+v", d.Starts)
	}
}

func TestPreemptiblePackedTasksDoNotStarveAnEarlierTask(t *testing.T) {
	in := packedMachine()
	in.Running[0].Preemptible = true
	in.Waiting = []*Candidate{{ID: 0, Options: &Options{}, Need: 1}}
	if d := OnMachine(in); len(d.GiveWay) != 1 {
		t.Errorf("give way: %+v", d.GiveWay)
	}
}
