package dispatch

import (
	"encoding/json"
	"fmt"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
)

// A handler passes the requests of commands to a runner's goroutine.
type handler struct{ r *Runner }

func (h handler) Ready() bool { return h.r.call(func() {}) }

func (h handler) Answer(data json.RawMessage) control.Reply {
	var q request
	if err := json.Unmarshal(data, &q); err != nil {
		return &control.Outcome{Error: fmt.Sprintf("the runner cannot read this command (%v); restart it, which leaves its tasks running", err)}
	}

	r := h.r
	var a reply
	var err error
	begun := false
	served := r.call(func() {
		// The command may follow an append that no event has told of yet.
		r.readDue = true
		err = r.step(time.Now())
		if err != nil {
			r.readDue = true // the loop meets the same error
			return
		}
		begun = true
		a, err = r.answer(q, r.reasons)
	})
	if !served || isLockLost(err) && (!begun || q.repeatable()) {
		return nil // the command asks again, whoever owns the queue by then
	}

	a.Status.Runner = r.server.Card.String()
	if err != nil {
		a.Error = err.Error()
	}
	return &a
}

// call runs f on the runner's goroutine, unless the runner has ended.
func (r *Runner) call(f func()) bool {
	finished := make(chan struct{})
	select {
	case r.calls <- func() { f(); close(finished) }:
		<-finished
		return true
	case <-r.done:
		return false
	}
}

// Sample reads the GPUs and counts the tasks. It may be called from any
// goroutine, waits for Run to begin, and returns nothing after Close.
func (r *Runner) Sample() (gpus []gpustate.GPU, counts map[State]int, paused bool) {
	r.call(func() {
		r.surveyed = false
		r.look(true)
		gpus = r.survey.GPUs
		counts = r.countAll()
		paused = r.paused() != ""
	})
	return gpus, counts, paused
}
