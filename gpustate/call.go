package gpustate

import (
	"sync/atomic"
	"time"
)

// A call is a function that runs on a goroutine of its own and may never return.
// It cannot be cancelled, so its owner starts no second one until it has finished.
type call[T any] struct {
	began  time.Time
	done   chan struct{}
	missed atomic.Bool // someone gave up waiting

	ended time.Time // these two may be read once done is closed
	value T
}

// ask runs f, and then late if the asker has stopped waiting.
func ask[T any](late func(), f func() T) *call[T] {
	c := &call[T]{began: time.Now(), done: make(chan struct{})}
	go func() {
		c.value = f()
		c.ended = time.Now()
		close(c.done)
		if c.missed.Load() {
			late()
		}
	}()
	return c
}

// running is false for a nil call.
func (c *call[T]) running() bool {
	if c == nil {
		return false
	}
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

// wait reports whether the call has finished, giving it until patience after
// its start. A call that has once been given up on is not waited for again.
func (c *call[T]) wait(patience time.Duration) bool {
	if c.running() && !c.missed.Load() {
		timer := time.NewTimer(patience - time.Since(c.began))
		defer timer.Stop()
		select {
		case <-c.done:
		case <-timer.C:
			c.missed.Store(true)
		}
	}
	return !c.running()
}
