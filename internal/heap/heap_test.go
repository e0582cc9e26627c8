package heap

import "testing"

func TestTheHeapGrowsLessNearTheCeiling(t *testing.T) {
	for live, want := range map[int64]int{0: smallHeapGrowth, 12 << 20: 100, 100 << 20: mostGrowth, 450 << 20: 20, ceiling: leastGrowth, 4 << 30: leastGrowth} {
		if got := growthFor(live); got != want {
			t.Errorf("with %d MiB live: got %d%%, want %d%%", live>>20, got, want)
		}
	}
}
