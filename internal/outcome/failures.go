package outcome

import (
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/reason"
)

// quickFailure is the time after its start within which a failure counts toward --pause-after.
const quickFailure = 10 * time.Second

// Failures pauses a queue when its tasks fail at once, one after another: a typo would burn a whole sweep.
type Failures struct {
	Limit int // 0 never pauses

	inARow int
	pause  reason.Reason // nil unless it holds the queue
}

// Count takes note of a task's end, and reports whether that has just paused the queue.
func (f *Failures) Count(state board.State, took time.Duration, moreWait bool) bool {
	if state != board.Failed || took > quickFailure {
		f.inARow = 0
		return false
	}
	f.inARow++
	if f.Limit == 0 || f.inARow < f.Limit || f.pause != nil || !moreWait {
		return false
	}
	f.pause = reason.PausedByFailures{Failures: f.inARow, Within: quickFailure}
	return true
}

// Reset ends the pause, and starts the count afresh.
func (f *Failures) Reset() {
	f.inARow = 0
	f.pause = nil
}

// Pause says why the queue is paused, or is nil.
func (f *Failures) Pause() reason.Reason { return f.pause }
