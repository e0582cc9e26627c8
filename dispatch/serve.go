package dispatch

import (
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// This file is how other goroutines reach a runner: commands, and metrics.

// A call is work for the loop's goroutine.
type call struct {
	run       func(*loop)
	onlyLooks bool // no step need follow
}

// call has the loop do some work, and reports false if the runner has ended.
func (r *Runner) call(onlyLooks bool, work func(*loop)) bool {
	finished := make(chan struct{})
	c := call{onlyLooks: onlyLooks, run: func(l *loop) {
		work(l)
		close(finished)
	}}
	select {
	case r.calls <- c:
		<-finished
		return true
	case <-r.done:
		return false
	}
}

// A handler passes the requests of commands to a runner.
type handler struct{ r *Runner }

func (h handler) Ready() bool { return h.r.call(true, func(*loop) {}) }

func (h handler) Answer(data json.RawMessage) control.Reply {
	var q request
	if err := json.Unmarshal(data, &q); err != nil {
		return &control.Outcome{Error: fmt.Sprintf("the runner cannot read this command (%v); restart it, which leaves its tasks running", err)}
	}

	a, unsettled := h.ask(q)
	if unsettled == nil {
		return a
	}
	patience := settleToLook
	if q.changes() {
		patience = settleToChange
	}
	select {
	case <-unsettled:
	case <-h.r.done:
	case <-time.After(patience):
	}
	if q.changes() {
		return a
	}
	if again, _ := h.ask(q); again != nil {
		return again
	}
	return a
}

// ask has the loop answer a request. unsettled is as in settled.
func (h handler) ask(q request) (_ control.Reply, unsettled <-chan struct{}) {
	var a reply
	var err error
	begun := false
	served := h.r.call(!q.needsStep(), func(l *loop) {
		err = l.catchUp(q)
		if err == nil {
			begun = true
			a, err = l.serve(q)
			unsettled = settled(l.engine, q, a)
		}
	})
	if !served || isLockLost(err) && (!begun || q.repeatable()) {
		return nil, nil // the command asks again, whoever owns the queue by then
	}

	a.Status.Runner = h.r.server.Card.String()
	if err != nil {
		a.Error = err.Error()
	}
	return &a, unsettled
}

// catchUp takes a step before a request that needs one.
func (l *loop) catchUp(q request) error {
	if !q.needsStep() {
		return l.owner.Check()
	}
	l.readDue = true
	err := l.step(time.Now())
	if err != nil {
		l.readDue = true // so that the loop meets the same error
	}
	return err
}

func (l *loop) serve(q request) (reply, error) {
	reasons := func() reason.ByID { return l.scheduler.reasons(!q.View.AsIs) }
	a, err := l.beginAnswer(q, state.Look{Plan: reasons})
	a.Answer.Adding.Variables = q.Arguments.Adding.Among(l.config.Environ)
	return a, err
}

// Sample returns the GPUs and counts the tasks, as they were after the runner's last step. It has the GPUs
// read only if they have not been for two intervals, as in an idle queue, and then waits for Run to begin.
// It may be called from any goroutine, and returns nothing after Close.
func (r *Runner) Sample() (gpus []gpustate.GPU, counts map[State]int, paused bool) {
	if time.Since(r.summary.Load().readAt) > 2*r.config.Interval {
		r.call(true, func(l *loop) {
			l.site.Outdate()
			l.site.ReadGPUs(true)
			l.reporter.publish()
		})
	}
	select {
	case <-r.done:
		return nil, nil, false
	default:
		s := r.summary.Load()
		return s.gpus, maps.Clone(s.counts), s.paused
	}
}
