package reason

import "testing"

func TestForeseeable(t *testing.T) {
	ownAndOutside := []GPU{{Use: OwnTasks}, {Use: Outside}, {Use: Idle}}
	for _, c := range []struct {
		why  Reason
		want bool
	}{
		{AfterPending{}, true},
		{&NoGPUs{Need: 2, GPUs: ownAndOutside}, true},
		{&NoGPUs{Need: 3, GPUs: ownAndOutside}, false},
		{&NoGPUs{Need: 2, GPUs: ownAndOutside, LeaveFree: 1}, false},
		{&NoGPUs{Need: 1, GPUs: []GPU{{Use: Claimed}, {Use: Left, For: Holder{Waiter: true}}}}, false},
		{WaitsAgain{Now: &NoGPUs{Need: 1, GPUs: ownAndOutside}}, true},
		{AfterUnknown{}, false},
		{NoRunner{}, false},
		{Paused{}, false},
	} {
		if got := Foreseeable(c.why); got != c.want {
			t.Errorf("%v: got %v", c.why, got)
		}
	}
}
