package heap

import "testing"

func TestTheLimitAlwaysLeavesRoomToGrow(t *testing.T) {
	const overhead = 70 << 20
	if got := limitFor(100<<20, overhead); got != ceiling {
		t.Errorf("a short queue's limit is %d MiB", got>>20)
	}
	for live := int64(400 << 20); live < 4<<30; live += 10 << 20 {
		if room := limitFor(live, overhead)*97/100 - overhead - live; room < live/25 {
			t.Errorf("with %d MiB live there is room for %d more", live>>20, room>>20)
		}
	}
}

func TestASmallHeapGrowsMore(t *testing.T) {
	for live, want := range map[int64]int{0: smallHeapGrowth, 12 << 20: 100, 100 << 20: usualGrowth} {
		if got := growthFor(live); got != want {
			t.Errorf("with %d MiB live: got %d%%, want %d%%", live>>20, got, want)
		}
	}
}
