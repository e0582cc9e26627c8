package testgpu

import (
	"slices"
	"testing"
)

func TestRecordsShowOverlapsAndPeak(t *testing.T) {
	m := New(t, 3)
	work := func(name, devices, seconds string) func() error {
		cmd := m.Command("gpuwork", name, seconds, "100")
		cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+devices)
		m.must(cmd.Start())
		m.Started(name)
		return cmd.Wait
	}
	m.Occupy(2, Work{})
	m.must(work("before", "0", "0")())
	work("long", "0", "600")
	m.must(work("beside", UUID(0)+",1", "0.01")())
	if got := m.Names(); !slices.Equal(got, []string{"before", "beside", "long"}) {
		t.Errorf("names: %q", got)
	}
	if got := Overlaps(m.Runs()); !slices.Equal(got, []string{"long and beside on GPU 0"}) {
		t.Errorf("overlaps: %q", got)
	}
	if got := Peak(m.Runs()); got != 2 {
		t.Errorf("peak: %d", got)
	}
}
