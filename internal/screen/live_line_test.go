package screen

import (
	"testing"
	"time"

	"gpuqueue/dispatch"
)

func TestLiveLine(t *testing.T) {
	now := time.Now()
	busy := dispatch.Progress{
		Counts: map[dispatch.State]int{dispatch.Running: 4, dispatch.Waiting: 150, dispatch.Done: 44, dispatch.Failed: 2, dispatch.Removed: 194},
		Left:   3 * time.Hour, Reason: "task 51 needs 1 GPU; 4 running your tasks", Since: now.Add(-90 * time.Second),
		Next: &dispatch.TaskStatus{Reason: "needs 1 GPU; 4 running your tasks"},
	}
	for _, c := range []struct {
		progress dispatch.Progress
		width    int
		want     string
	}{
		{dispatch.Progress{}, 77, "no tasks | append a line to the file to start a task"},
		{dispatch.Progress{Counts: map[dispatch.State]int{dispatch.Waiting: 2}, Reason: "paused", Since: now}, 77, "2 waiting | paused"},
		{busy, 77, "46/200, 2 failed, 3h left | waited 1m30s: needs 1 GPU; 4 running your tasks"},
		{busy, 200, "4 running, 150 waiting, 44 done, 2 failed, 194 removed, about 3h left | waited 1m30s: task 51 needs 1 GPU; 4 running your tasks"},
	} {
		if got := LiveLine(c.progress, now, c.width); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}
