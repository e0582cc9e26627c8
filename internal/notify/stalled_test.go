package notify

import (
	"slices"
	"testing"
	"time"

	"gpuqueue/dispatch"
)

func TestAStallIsToldByDefault(t *testing.T) {
	if on, _ := parseKinds(nil); !slices.Contains(on, "stalled") {
		t.Errorf("the default is %q", on)
	}
	task := &dispatch.TaskStatus{ID: new(int64(7)), State: dispatch.Running, GPUs: []int{2}}
	n := newNote(Event{Kind: "stalled", Task: task, Message: "stalled: silent with idle GPUs for 30m"}, time.Now())
	if got := n.summary(); got != "task 7 on GPU 2 has stalled: silent with idle GPUs for 30m" {
		t.Errorf("got %q", got)
	}
}
