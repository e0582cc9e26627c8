package dispatch_test

import (
	"fmt"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/queue"
)

// A short task passes a big one that waits for a colleague's claim to end; a long one does not.
func ExamplePlan() {
	now := time.Now()
	decision := dispatch.Plan(dispatch.Input{
		Now: now,
		Survey: gpustate.Survey{GPUs: []gpustate.GPU{
			{Index: 0, UUID: "GPU-a", Claims: []gpustate.Claim{{User: "guest", Until: now.Add(time.Hour)}}},
			{Index: 1, UUID: "GPU-b"},
			{Index: 2, UUID: "GPU-c"},
		}},
		Waiting: []*dispatch.Candidate{
			{ID: 1, Need: 3, Options: &queue.Options{}},
			{ID: 2, Need: 1, Options: &queue.Options{Time: 5 * time.Hour}},
			{ID: 3, Need: 1, Options: &queue.Options{Time: time.Minute}},
		},
		Limits:  dispatch.Limits{Patience: 24 * time.Hour},
		Explain: true,
	})
	for _, start := range decision.Starts {
		fmt.Println("task", start.Task.ID, "starts on", start.GPUs)
	}
	fmt.Println("task 1", decision.Reasons[1])
	fmt.Println("task 2", decision.Reasons[2])
	// Output:
	// task 3 starts on [1]
	// task 1 needs 3 GPUs; 1 idle, 1 claimed by guest, 1 running your tasks
	// task 2 needs 1 GPU; 1 claimed by guest, 1 running your tasks, 1 held for task 1 (a task whose time= ends before its start may pass)
}
