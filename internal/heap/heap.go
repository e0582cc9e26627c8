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
	// Near the ceiling it may grow less, down to leastGrowth. Less still would cost much time for little room.
	ceiling     = 620 << 20
	leastGrowth = 15
)

// KeepSmall tunes the collector from now on, unless the user has.
func KeepSmall() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetGCPercent(usualGrowth)
	followLive()
}

// limitFor returns the memory that Go should keep within, while so many bytes are live.
func limitFor(live int64) int64 { return max(ceiling, live+live*leastGrowth/100) }

// followLive sets the limit now, and again after each collection. A fixed one would have the
// collector run without pause once a file needs more.
func followLive() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetMemoryLimit(limitFor(int64(live[0].Value.Uint64())))
	runtime.AddCleanup(new(*byte), func(struct{}) { followLive() }, struct{}{})
}
