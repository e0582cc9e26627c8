// Package heap keeps the garbage collector from doubling the memory of a long queue, nearly all of which is live.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// usualGrowth is by how many percent the heap may grow before it is collected.
	usualGrowth = 40
	// ceiling is what a million plain lines are to fit in. Near it the heap may grow only by leastGrowth.
	ceiling     = 620 << 20
	leastGrowth = 5
	// A queue that is past the ceiling in any case gets room, since to collect so often costs much time.
	growthBeyond = 25

	// A small heap may grow by so many bytes, or else a burst of tasks would have it collected all the time.
	smallHeapRoom   = 12 << 20
	smallHeapGrowth = 300
)

// KeepSmall tunes the collector from now on, unless the user has.
func KeepSmall() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		followLive()
	}
}

// growthFor returns the percent by which a heap may grow within its limit, of which so many bytes are live.
func growthFor(live int64) int {
	whileSmall := min(100*smallHeapRoom/max(live, 1), smallHeapGrowth)
	return int(max(usualGrowth, whileSmall))
}

// limitFor returns the memory for Go to keep within, given the bytes that are live and those that hold no object.
func limitFor(live, overhead int64) int64 {
	growth := int64(leastGrowth)
	if live > ceiling {
		growth = growthBeyond
	}
	needed := live + live*growth/100 + overhead
	return max(ceiling, needed*100/97) // Go stays 3% below the limit
}

// followLive sets the growth and the limit now, and again after each collection. Under a limit Go also gives free
// pages back at once. But a fixed one would have it collect without pause once a file needs more.
func followLive() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	debug.SetGCPercent(growthFor(bytes(0)))
	debug.SetMemoryLimit(limitFor(bytes(0), bytes(1)-bytes(2)-bytes(3)-bytes(4)))
	runtime.AddCleanup(new(*byte), func(struct{}) { followLive() }, struct{}{})
}
