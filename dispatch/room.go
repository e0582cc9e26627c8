package dispatch

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// watchLine is the longest that a runner with preemptible tasks goes without a look at the line, whatever its --interval.
const watchLine = 2 * time.Second

// mayStart reports whether nothing keeps all of a queue's tasks waiting.
func mayStart(q *state.Queue) bool {
	saving, _ := q.File().Unsettled()
	return !saving && q.Obstacle() == nil
}

// runsPreemptible reports whether a plan could have a task give way, even if none may start.
func runsPreemptible(q *state.Queue) bool {
	mayGo := func(t *state.Task) bool { return t.Preemptible || t.Stored().Borrowed }
	return !q.Settings().Cluster && slices.ContainsFunc(q.UnderWay(), mayGo)
}

// bumpNow bumps the chosen tasks, and has as many others give way as they need.
// Its result has the bumped tasks, each with the reason why it waits, and then those that give way.
func (e *engine) bumpNow(chosen state.Selection, now time.Time) (result Result, err error) {
	q := e.queue
	switch {
	case q.Settings().Cluster:
		return result, errors.New("only Slurm decides which job runs, so --now cannot make room; use `gpuqueue bump`, and `gpuqueue requeue` for the jobs that should give way")
	case e.scheduler == nil:
		return result, errors.New("no runner is up to start the task, so nothing was stopped or bumped; start one with `gpuqueue`, and try again")
	}
	bumped, _, err := q.Bump(chosen, now)
	if err != nil || len(bumped) == 0 {
		return result, err
	}

	in := e.scheduler.input(now)
	var ids state.Selection
	for _, t := range bumped {
		ids.Tasks = append(ids.Tasks, strconv.FormatInt(t.ID, 10))
		in.Insisting = append(in.Insisting, t.ID)
	}
	decision := e.site.Decide(in, true)
	makeWay(q, decision.GiveWay)

	look := state.Look{Selection: ids, Ended: -1, Plan: func() reason.ByID { return decision.Reasons }}
	snapshot, err := look.At(q, now)
	result.Tasks = statusesOf(snapshot.Tasks)
	for _, g := range decision.GiveWay {
		view := q.Task(g.Task.ID).View()
		view.Reason = q.Task(g.Task.ID).AttemptReason()
		result.Tasks = append(result.Tasks, statusOf(view))
	}
	return result, err
}
