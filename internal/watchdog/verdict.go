package watchdog

import (
	"time"

	"gpuqueue/internal/reason"
)

// The user is told of these, whatever the limits.
const (
	stalledAfter = 30 * time.Minute
	largeLog     = 1 << 30
)

// limits are a task's. Zero means none.
type limits struct {
	stall  time.Duration
	maxLog int64
}

// period says how often a task's logs must be measured. On a cluster they are many, and on a shared disk.
func (l limits) period(cluster bool) time.Duration {
	period := 10 * time.Second
	if l.stall > 0 {
		period = min(period, l.stall/10)
	}
	if l.maxLog > 0 {
		period = 0
	}
	if cluster {
		return max(period, 2*time.Second)
	}
	return max(period, 200*time.Millisecond)
}

// facts are what has been seen of an attempt.
type facts struct {
	bytes     int64
	silent    time.Duration
	holdsGPUs bool
	idle      time.Duration // its GPUs, if it holds any
}

// told is what the user has heard of an attempt.
type told struct {
	stalled bool // of the silence that lasts now
	large   bool
}

// A verdict is what to do about an attempt.
type verdict struct {
	stop    reason.Reason // nil to let it run
	stalled bool          // raise that event
	large   bool          // warn of its log
}

// judge returns what to do now, and what the user will then have heard.
func judge(seen facts, l limits, before told) (verdict, told) {
	still := seen.silent
	if seen.holdsGPUs {
		still = min(still, seen.idle)
	}
	switch {
	case l.maxLog > 0 && seen.bytes > l.maxLog:
		return verdict{stop: reason.LogTooLarge{Limit: l.maxLog}}, before
	case l.stall > 0 && still >= l.stall:
		return verdict{stop: reason.Stalled{For: l.stall, NoGPU: !seen.holdsGPUs}}, before
	}

	// A task without GPUs wastes none, and its work cannot be seen, so only its own stall option counts.
	after := told{
		stalled: seen.holdsGPUs && still >= stalledAfter || before.stalled && seen.silent >= stalledAfter,
		large:   l.maxLog == 0 && seen.bytes > largeLog || before.large,
	}
	return verdict{stalled: after.stalled && !before.stalled, large: after.large && !before.large}, after
}
