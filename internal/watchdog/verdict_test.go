package watchdog

import (
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/reason"
)

func TestVerdicts(t *testing.T) {
	const long = time.Hour
	stall := limits{stall: time.Minute}
	for name, c := range map[string]struct {
		seen   facts
		limits limits
		want   verdict
	}{
		"hung":                 {facts{silent: long, idle: long, holdsGPUs: true}, limits{}, verdict{stalled: true}},
		"hung with a limit":    {facts{silent: long, idle: long, holdsGPUs: true}, stall, verdict{stop: reason.Stalled{For: time.Minute}}},
		"within a long limit":  {facts{silent: long, idle: long, holdsGPUs: true}, limits{stall: 2 * long}, verdict{stalled: true}},
		"quiet work":           {facts{silent: long, holdsGPUs: true}, stall, verdict{}},
		"talking":              {facts{idle: long, holdsGPUs: true}, stall, verdict{}},
		"no GPU":               {facts{silent: long}, limits{}, verdict{}},
		"no GPU, with a limit": {facts{silent: long}, stall, verdict{stop: reason.Stalled{For: time.Minute, NoGPU: true}}},
		"a large log":          {facts{bytes: 2 << 30}, limits{}, verdict{large: true}},
		"one that is allowed":  {facts{bytes: 2 << 30}, limits{maxLog: 2 << 30}, verdict{}},
		"one that is not":      {facts{bytes: 11}, limits{maxLog: 10}, verdict{stop: reason.LogTooLarge{Limit: 10}}},
	} {
		got, after := judge(c.seen, c.limits, told{})
		if got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
		if again, _ := judge(c.seen, c.limits, after); again.stalled || again.large {
			t.Errorf("%s is told twice", name)
		}
	}
}

func TestAStallIsToldAgainOnlyAfterOutput(t *testing.T) {
	hung := facts{silent: time.Hour, idle: time.Hour, holdsGPUs: true}
	for between, want := range map[facts]bool{{silent: time.Hour, holdsGPUs: true}: false, {holdsGPUs: true}: true} {
		_, heard := judge(between, limits{}, told{stalled: true})
		if got, _ := judge(hung, limits{}, heard); got.stalled != want {
			t.Errorf("after %+v: got %+v", between, got)
		}
	}
}

func TestUnknownIsNeitherSilentNorIdle(t *testing.T) {
	start := time.Now()
	for size, want := range map[logreader.Size]time.Duration{{}: 0, {Written: start}: time.Hour} {
		if got := (measurement{}).then(size, start).then(size, start.Add(time.Hour)).silent(); got != want {
			t.Errorf("%+v: silent for %v", size, got)
		}
	}

	gpus := []gpustate.GPU{{UUID: "idle"}, {UUID: "light", Load: 0.01}, {UUID: "slice", Load: -1}}
	for other, want := range map[string]bool{"idle": true, "light": false, "slice": false, "gone": false} {
		if got := allIdle(gpus, []string{"idle", other}); got != want {
			t.Errorf("%s: got %v", other, got)
		}
	}
}
