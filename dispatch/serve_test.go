package dispatch

import (
	"sync/atomic"
	"testing"
	"time"

	"gpuqueue/internal/plan"
)

func TestScreensAndMetricsDoNotMakeTheLoopStep(t *testing.T) {
	d := newDesk(t, 1, "true #gq after=nobody").simulate()
	d.config.Keep = true // so that no rewrite wakes the loop
	d.config.Interval = time.Nanosecond
	var steps atomic.Int64
	d.config.OnProgress = func(Progress) { steps.Add(1) }

	r, err := Open(d.config)
	check(t, err)
	ended := make(chan error, 1)
	t.Cleanup(func() { check(t, <-ended); check(t, r.Close()) })
	go func() {
		_, err := r.Run(t.Context())
		ended <- err
	}()
	_, err = d.client().Status(Selection{}, View{})
	check(t, err)

	before := steps.Load()
	const looks = 100
	for range looks {
		status, err := d.client().Status(Selection{}, View{AsIs: true})
		check(t, err)
		gpus, counts, _ := r.Sample()
		if status.Tasks[0].ReasonCode != "after_unknown" || len(gpus) != 1 || counts[Waiting] != 1 {
			t.Fatalf("got %+v, %d GPUs and %v", status, len(gpus), counts)
		}
	}
	// A few steps may still follow the start.
	if got := steps.Load() - before; got > looks/10 {
		t.Errorf("%d looks made %d steps", looks, got)
	}
}

func TestThePlaceInLineIsNoYoungerThanAnOverdueTask(t *testing.T) {
	now := time.Now()
	earlier := now.Add(-time.Hour)
	waits := plan.Decision{Next: new(plan.Candidate)}
	overdue := plan.Decision{Next: waits.Next, OverdueSince: earlier}
	for name, c := range map[string]struct{ got, want time.Time }{
		"served, with nothing left": {waitingSince(earlier, plan.Decision{}, true, now), time.Time{}},
		"served, with more waiting": {waitingSince(earlier, waits, true, now), now},
		"not served":                {waitingSince(earlier, waits, false, now), earlier},
		"served past a big task":    {waitingSince(earlier, overdue, true, now), earlier},
	} {
		if !c.got.Equal(c.want) {
			t.Errorf("%s: got %v, want %v", name, c.got, c.want)
		}
	}
}
