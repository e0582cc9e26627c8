package dispatch

import (
	"time"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/site"
	"gpuqueue/internal/state"
)

// makeWay marks the tasks that a plan takes off their GPUs. The next commit has them signalled.
func makeWay(q *state.Queue, decided []plan.GiveWay) {
	for _, g := range decided {
		if t := q.Task(g.Task.ID); t != nil {
			q.GiveWay(t, g.Why)
		}
	}
}

// tellAmended follows a commit, and passes on to the site what that has changed about attempts under way.
//
// The decision to give way is recorded first: after a crash the next owner sends the request
// again. In the other order, a task that was stopped for no recorded reason would be cancelled.
func tellAmended(q *state.Queue, s site.Follower) {
	for _, t := range q.TakeAmended() {
		crash.At("amendment-committed")
		site.Tell(s, t)
		crash.At("amendment-sent")
	}
}

// requeue makes the chosen tasks that run give way.
func requeue(q *state.Queue, chosen state.Selection) (result Result) {
	changed, leftAlone := q.Requeue(chosen, time.Now())
	for _, t := range changed {
		result.Tasks = append(result.Tasks, statusOfAttempt(t))
	}
	for _, t := range leftAlone {
		why := t.AttemptReason()
		if !t.MustStop() && !t.Whereabouts().OutOfReach {
			why = reason.TimedOut{Limit: t.Time}
		}
		result.notef("%s is left alone: %s", t.Label(), why)
	}
	return result
}

// statusOfAttempt shows a task that is under way, with what there is to say of its attempt.
func statusOfAttempt(t *state.Task) TaskStatus {
	view := t.View()
	view.Reason = t.AttemptReason()
	return statusOf(view)
}
