package timeleft

import (
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/plan"
)

func tasks(n int) (list []*plan.Candidate) {
	for range n {
		list = append(list, &plan.Candidate{Options: &plan.Options{}, Need: 1})
	}
	return list
}

// oneRunning is a machine with two GPUs, on one of which a task has run for some time.
func oneRunning(ago time.Duration) plan.Input {
	in := plan.Input{Now: time.Unix(1e9, 0), History: &durations.History{}}
	in.Survey.GPUs = []gpustate.GPU{{UUID: "a", Claims: []gpustate.Claim{{Mine: true}}}, {Index: 1, UUID: "b"}}
	in.Running = []plan.Occupant{{Candidate: tasks(1)[0], UUIDs: []string{"a"}, Started: in.Now.Add(-ago)}}
	return in
}

func TestTimeLeft(t *testing.T) {
	in := oneRunning(20 * time.Minute)
	in.Waiting = tasks(3)
	check := func(what string, want time.Duration) {
		t.Helper()
		if got := Of(in); got != want {
			t.Errorf("%s: %v, want %v", what, got, want)
		}
	}
	check("nothing known", 0)
	in.History.Add(0, 1, time.Hour)
	check("two GPUs", 2*time.Hour)
	in.Survey = gpustate.Survey{}
	check("what runs", 220*time.Minute)
	in.Limits.MaxPerUser = 4
	check("the cap", time.Hour)
}

func TestNoTimeLeftRestsOnATaskThatIsLate(t *testing.T) {
	in := oneRunning(70 * time.Minute)
	in.History.Add(0, 1, time.Hour)
	if got := Of(in); got != 0 {
		t.Errorf("alone: %v", got)
	}
	in.Waiting = tasks(1)
	if got := Of(in); got != time.Hour {
		t.Errorf("beside longer work: %v", got)
	}
}
