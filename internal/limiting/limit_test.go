package limiting

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
)

func TestWhoGivesWayToALimit(t *testing.T) {
	var gpus []gpustate.GPU
	for i := range 8 {
		gpus = append(gpus, gpustate.GPU{Index: i, UUID: fmt.Sprint(i)})
	}
	for _, c := range []struct {
		name      string
		running   string // each task's GPUs, from task 1, the oldest; ! marks one that is leaving
		limit     Limit
		elsewhere int
		want      []int64
	}{
		{"within it", "0 1", Limit{MaxPerUser: new(2)}, 0, nil},
		{"the youngest", "0 1 2 3", Limit{MaxPerUser: new(2)}, 0, []int64{3, 4}},
		{"the fewest", "01 2 3", Limit{MaxPerUser: new(2)}, 0, []int64{1}},
		{"the younger of two that suffice", "012 34 5", Limit{MaxPerUser: new(4)}, 0, []int64{2}},
		{"other work counts", "0 1", Limit{MaxPerUser: new(2)}, 1, []int64{2}},
		{"as near as it can", "0 1", Limit{MaxPerUser: new(1)}, 3, []int64{1, 2}},
		{"one that leaves counts as gone", "0 1! 2", Limit{MaxPerUser: new(2)}, 0, nil},
		{"half of a shared GPU frees nothing", "0 1 1", Limit{MaxPerUser: new(1)}, 0, []int64{1}},
		{"none without a GPU", "0 - 1 1", Limit{MaxPerUser: new(0)}, 0, []int64{1, 3, 4}},
		{"an excluded GPU first", "01 2 3", Limit{MaxPerUser: new(2), Exclude: []string{"1"}}, 0, []int64{1}},
	} {
		var running []plan.Occupant
		for i, word := range strings.Fields(c.running) {
			uuids := strings.Split(strings.Trim(word, "!-"), "")
			task := &plan.Candidate{ID: int64(i + 1), Options: &plan.Options{}, Need: len(uuids)}
			running = append(running, plan.Occupant{Candidate: task, UUIDs: uuids, Started: time.Unix(int64(i), 0), Leaving: strings.HasSuffix(word, "!")})
		}
		var got []int64
		for _, o := range c.limit.Beyond(running, gpus, c.elsewhere) {
			got = append(got, o.ID)
		}
		if slices.Sort(got); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v give way, want %v", c.name, got, c.want)
		}
	}
}
