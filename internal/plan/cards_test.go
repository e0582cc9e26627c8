package plan

import (
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

func TestACardIsAsBigAsItIsSold(t *testing.T) {
	for mib, sold := range map[int64]int64{
		15360: 16, 15109: 16, 23028: 24, 22731: 24, 46068: 48, 45634: 48, 11441: 12, 30712: 32, // with ECC
		11264: 11, 11019: 11, 10240: 10, 24564: 24, 40960: 40, 81559: 80, 95830: 94, 97871: 96, 143771: 141,
	} {
		if got := nominalSize(&gpustate.GPU{Total: mib * text.MiB}) / text.GiB; got != sold {
			t.Errorf("%d MiB: %d GiB, want %d", mib, got, sold)
		}
	}
}

func TestAReservationOutlastsWhatPassesInMoments(t *testing.T) {
	for _, state := range []gpustate.State{gpustate.Occupied, gpustate.Unavailable} {
		for settles, passes := range map[time.Duration]bool{0: true, 100 * time.Millisecond: false} {
			d := OnMachine(Input{
				Now:     time.Now(),
				Waiting: []*Candidate{{ID: 1, Options: &Options{}, Need: 2}, {ID: 2, Options: &Options{}, Need: 1}},
				Survey:  gpustate.Survey{GPUs: []gpustate.GPU{{UUID: "a"}, {Index: 1, UUID: "b", State: state, Settles: settles}}},
				Limits:  Limits{Patience: time.Hour},
			})
			if passed := len(d.Starts) > 0; passed != passes {
				t.Errorf("state %d for %s: the small task passed: %v", state, settles, passed)
			}
		}
	}
}
