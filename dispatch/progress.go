package dispatch

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// Progress sums up a queue for one line of a terminal.
type Progress struct {
	Counts map[State]int
	Left   time.Duration // 0 if unknown
	Reason string        // why the next task waits
	Next   *TaskStatus   // that task, unless the whole queue is paused
	Since  time.Time     // since when none has started
}

// A summary is a queue and its GPUs after some step. It is never changed, so any goroutine may read it.
type summary struct {
	counts map[State]int
	paused bool
	gpus   []gpustate.GPU
	readAt time.Time // of the GPUs
}

// A reporter tells, after each step, how the queue as a whole is doing.
type reporter struct {
	*engine
	onProgress func(Progress) // may be nil
	published  *atomic.Pointer[summary]

	busy bool // something has run or waited since the queue was last empty

	// The time left costs too much to work out at every step.
	left   time.Duration
	leftAt time.Time
}

func (r *reporter) report(s *scheduler, now time.Time, ticked bool) {
	counts := r.publish().counts
	wasBusy := r.busy || s.starter.failedToStart
	s.starter.failedToStart = false
	r.busy = r.queue.Busy()
	if wasBusy && !r.busy && !r.queue.Restraints().DelaySome() {
		r.tellEmpty(counts)
	}
	if r.onProgress == nil {
		return
	}

	unfinished := counts[Running] + counts[Waiting] + counts[Invalid]
	if ticked && now.Sub(r.leftAt) > time.Duration(unfinished)*200*time.Microsecond {
		r.left = r.queue.TimeLeft(now)
		r.leftAt = now
	}
	r.onProgress(r.progress(s, now))
}

// publish makes the queue as it is now what readers of the summary see.
func (r *reporter) publish() *summary {
	s := &summary{counts: countsOf(r.queue.Counts()), paused: r.queue.Obstacle() != nil}
	s.gpus, s.readAt = r.site.LastReading()
	r.published.Store(s)
	return s
}

func (r *reporter) tellEmpty(counts map[State]int) {
	message := "the queue is empty: " + Summary(counts)
	if counts[Waiting]+counts[Invalid] > 0 {
		message = "nothing more can start: " + Summary(counts)
	}
	r.narrator.Infof("%s", message)
	r.narrator.Emit("empty", nil, message)
}

func (r *reporter) progress(s *scheduler, now time.Time) Progress {
	p := Progress{Counts: countsOf(r.queue.Counts()), Reason: reason.Text(cmp.Or(r.queue.Obstacle(), r.queue.Restraints().OfHours())), Since: s.since}
	if r.busy && r.left > 0 && reason.Foreseeable(s.decision.Reason) {
		p.Left = max(r.left-now.Sub(r.leftAt), time.Second)
	}
	if next := s.decision.Next; p.Reason == "" && next != nil {
		p.Next = new(statusOf(state.TaskView{ID: next.ID, Name: next.Name, State: state.Waiting, Need: next.Need, Reason: s.decision.Reason}))
		p.Reason = fmt.Sprintf("task %d %s", next.ID, p.Next.Reason)
	}
	return p
}

// Summary writes counts as "2 running, 5 waiting, 1 failed".
func Summary(counts map[State]int) string {
	var parts []string
	for _, state := range States() {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}
	if len(parts) == 0 {
		return "no tasks"
	}
	return strings.Join(parts, ", ")
}
