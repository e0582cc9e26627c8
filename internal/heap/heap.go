// Package heap keeps the garbage collector from doubling the memory of a long queue, nearly all of which is live.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// The heap may grow by so many percent before it is collected: the most, unless that takes it past
	// the ceiling. Less than the least would cost much time for little room.
	mostGrowth  = 40
	leastGrowth = 8
	ceiling     = 540 << 20

	// A small heap may grow by so many bytes, or else a burst of tasks would have it collected all the time.
	smallHeapRoom   = 12 << 20
	smallHeapGrowth = 300
)

// KeepSmall tunes the collector from now on, unless the user has.
func KeepSmall() {
	if os.Getenv("GOGC") == "" {
		followLive()
	}
}

// growthFor returns the percent by which a heap may grow, of which so many bytes are live.
func growthFor(live int64) int {
	toCeiling := 100 * (ceiling - live) / max(live, 1)
	whileSmall := min(100*smallHeapRoom/max(live, 1), smallHeapGrowth)
	return int(max(min(toCeiling, mostGrowth), leastGrowth, whileSmall))
}

// followLive sets the growth now, and again after each collection. Go's own memory
// limit would have the collector run without pause once a file needs more.
func followLive() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(growthFor(int64(live[0].Value.Uint64())))
	runtime.AddCleanup(new(*byte), func(struct{}) { followLive() }, struct{}{})
}
