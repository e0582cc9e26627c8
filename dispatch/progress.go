package dispatch

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"gpuqueue/internal/plan"
)

// Progress sums up a queue for one line of a terminal.
type Progress struct {
	Counts map[State]int
	Left   time.Duration // 0 if unknown
	Reason string        // why the next task waits
	Since  time.Time     // since when none has started
}

// An estimate is a time left, which costs too much to work out at every step.
type estimate struct {
	left time.Duration
	at   time.Time
}

// report tells of an empty queue, and of progress.
func (r *Runner) report(now time.Time, ticked bool) {
	active := len(r.board.running) > 0 || r.board.ready()
	emptied := r.busy && !active
	if r.busy = active; emptied {
		summary := "the queue is empty: " + Summary(r.countAll())
		if len(r.board.tasks) > 0 {
			summary = "nothing more can start: " + Summary(r.countAll())
		}
		r.log.Info().Msg(summary)
		r.emit("empty", nil, summary)
	}
	if r.config.OnProgress == nil {
		return
	}
	if ticked && now.Sub(r.left.at) > time.Duration(len(r.board.tasks))*200*time.Microsecond {
		r.left = estimate{plan.TimeLeft(r.input(now)), now}
	}
	p := Progress{Counts: r.countAll(), Reason: r.paused(), Since: r.since}
	if active && r.left.left > 0 {
		p.Left = max(r.left.left-now.Sub(r.left.at), time.Second)
	}
	if p.Reason == "" && r.decision.Next != nil {
		p.Reason = fmt.Sprintf("task %d %s", r.decision.Next.ID, r.decision.Reason)
	}
	r.config.OnProgress(p)
}

func (e *engine) countAll() map[State]int {
	counts := maps.Clone(e.counts)
	for _, t := range e.board.running {
		if t.running.pending == "" {
			counts[Running]++
		}
	}
	counts[Invalid] = e.board.invalid
	counts[Waiting] = len(e.board.tasks) - counts[Running] - counts[Invalid]
	return counts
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
