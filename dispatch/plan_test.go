package dispatch

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/queue"
)

func TestPlanAnswersWithTheCallersOwnTasks(t *testing.T) {
	now := time.Now()
	candidate := func(id int64, need int) *Candidate { return &Candidate{ID: id, Need: need, Options: &queue.Options{}} }
	big := candidate(2, 2)
	small := candidate(3, 1)
	light := candidate(4, 0)
	held := candidate(5, 1)
	held.Held = true
	var history History
	history.Add(0, 1, time.Minute)

	got := Plan(Input{
		Now:     now,
		Waiting: []*Candidate{held, big, small},
		Light:   []*Candidate{light},
		Running: []Occupant{{Candidate: candidate(1, 1), Started: now.Add(-time.Hour), UUIDs: []string{"GPU-a"}}},
		Survey: gpustate.Survey{GPUs: []gpustate.GPU{
			{Index: 0, UUID: "GPU-a", Mine: true, Claims: []gpustate.Claim{{Mine: true, Task: 1, Since: now}}},
			{Index: 1, UUID: "GPU-b"},
		}},
		Limits:     Limits{Patience: time.Hour},
		History:    &history,
		LightSlots: 1,
	})
	want := Decision{
		Starts: []Start{{Task: light}, {Task: small, GPUs: []int{1}}},
		Next:   big,
		Reason: "needs 2 GPUs; 2 running your tasks",
		Wanted: []string{"GPU-a", "GPU-b"},
		Fronts: []*Candidate{big},
	}
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	if got.Next != big || got.Fronts[0] != big || got.Starts[0].Task != light || got.Starts[1].Task != small {
		t.Error("the decision holds copies of the tasks")
	}
}

func TestLimitsKeepTheirStoredNames(t *testing.T) {
	const stored = `{"MaxPerUser":1,"PerGPU":2,"LeaveFree":3,"ShareWithOthers":true,"Order":"last","Patience":4}`
	var got Limits
	if err := json.Unmarshal([]byte(stored), &got); err != nil {
		t.Fatal(err)
	}
	if want := (Limits{MaxPerUser: 1, PerGPU: 2, LeaveFree: 3, ShareWithOthers: true, Order: "last", Patience: 4}); got != want {
		t.Errorf("got %+v", got)
	}
}
