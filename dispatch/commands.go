package dispatch

import (
	"errors"
	"fmt"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/internal/tracker"
)

// answer carries out a request. A change is durable before the reply. look says where waiting tasks get their reasons.
func (e *engine) answer(q request, look state.Look) (reply, error) {
	a, err := e.beginAnswer(q, look)
	a.finish()
	return a, err
}

// beginAnswer does the part of answer that needs the queue.
func (e *engine) beginAnswer(q request, look state.Look) (reply, error) {
	if q.Protocol > protocol {
		return reply{}, errors.New("the runner is older than this command; restart the runner, which leaves its tasks running")
	}
	chosen := q.Selection.forState()
	if err := chosen.Check(e.queue); err != nil {
		return reply{}, err
	}
	if !q.changes() {
		look.Selection = chosen
		return e.show(q, look)
	}

	if err := e.queue.BeginWrite(); err != nil {
		return reply{}, err
	}
	result, err := e.change(q, chosen)
	e.queue.Replan = true
	unsaved := e.queue.Commit()
	isRunner := look.Plan != nil && !isLockLost(unsaved)
	switch {
	case unsaved == nil:
		tellAmended(e.queue, e.site)
	case err != nil:
	case isRunner && command.Verb(q.Verb).OnlyRestrains():
		result.notef("that holds while this runner lives; it is stored once the state can be written again (%v)", unsaved)
	case isRunner:
		err = fmt.Errorf("the change is not saved yet: %w; free some space or mend that, and the runner saves it and carries it out", unsaved)
	default:
		err = fmt.Errorf("the change is not saved: %w; free some space or mend that, then see `gpuqueue status`", unsaved)
	}
	return reply{Result: result, Answer: command.Answer{Limit: e.queue.Restraints().Limit()}}, err
}

func (e *engine) show(q request, look state.Look) (a reply, err error) {
	switch q.Verb {
	case string(command.Adding):
		return answerAdding(e.queue, q.Arguments.Adding, look)
	case "names":
		a.Names, err = state.Names(e.queue)
	case string(command.Results), string(command.Show):
		return describe(e.queue, command.Verb(q.Verb), look)
	case string(command.ShowLimit):
		a.Answer.Limit = e.queue.Restraints().Limit()
	case "attempts":
		a.Attempts, err = e.attempts()
	default:
		look.Waiting = q.View.Waiting
		look.Ended = q.View.Ended
		a.sketch, err = look.Sketch(e.queue, time.Now())
		a.Status = statusOfQueue(e.narrator.File, a.sketch.Snapshot)
		a.Status.Waiters = machine.Colleagues(e.queue.Settings())
	}
	return a, err
}

func (e *engine) attempts() ([]Attempt, error) {
	rows, err := state.Attempts(e.queue)
	var attempts []Attempt
	for _, a := range rows {
		attempts = append(attempts, Attempt{Task: a.Task, Number: a.Number, State: State(a.State), GPUs: a.GPUs, Count: a.Count, Started: a.Started, Ended: a.Ended})
	}
	return attempts, err
}

func (e *engine) change(q request, chosen state.Selection) (Result, error) {
	now := time.Now()
	switch q.Verb {
	case "cancel":
		return e.cancel(chosen, q.Force, now), nil
	case "retry":
		return e.retry(chosen, q.Commands, now)
	case string(command.Requeue):
		return requeue(e.queue, chosen), nil
	case "bump":
		return e.bump(chosen, now)
	case string(command.Set), string(command.Limit), string(command.PauseUntil):
		return steered(e, q, chosen, now)
	case string(command.BumpNow):
		return e.bumpNow(chosen, now)
	case "prune":
		return e.prune(chosen, q.Before)
	case "pause":
		e.queue.Pause(true)
		e.narrator.Infof("%s", e.queue.Obstacle())
	case "resume":
		e.queue.Pause(false)
		e.narrator.Infof("resumed")
	case "tidy": // a runner always does, and a guest does next
	default:
		return Result{}, fmt.Errorf("the runner does not know %q; restart it, which leaves its tasks running", q.Verb)
	}
	return Result{}, nil
}

func (e *engine) cancel(chosen state.Selection, force bool, now time.Time) (result Result) {
	changed, leftAlone := e.queue.Cancel(chosen, force, now)
	for _, t := range changed {
		if t.UnderWay() {
			e.site.Stop(t.Stored().Token)
			e.narrator.Infof("%s is %s", t.Label(), t.AttemptReason())
		}
		result.Tasks = append(result.Tasks, statusOf(t.View()))
	}
	for _, t := range leftAlone {
		result.notef("%s %s; --force gives it up as lost", t.Label(), t.Whereabouts().Elsewhere)
	}
	return result
}

func (e *engine) bump(chosen state.Selection, now time.Time) (result Result, err error) {
	bumped, leftAlone, err := e.queue.Bump(chosen, now)
	for _, t := range bumped {
		result.Tasks = append(result.Tasks, statusOf(t.View()))
	}
	for _, t := range leftAlone {
		if t.Pending().Code() == reason.CodeSubmitted && len(result.Notes) < narrator.MostListed {
			result.notef("%s is submitted already, and Slurm decides when it starts", t.Label())
		}
	}
	return result, err
}

func (e *engine) retry(chosen state.Selection, commands map[int64]string, now time.Time) (result Result, err error) {
	for _, t := range e.queue.RetryCancelled(chosen) {
		result.Tasks = append(result.Tasks, statusOfAttempt(t))
	}
	tasks, err := e.queue.Retry(chosen, commands, now)
	var queued []*state.Task
	for _, t := range tasks {
		if t.State() == state.Skipped {
			if len(result.Notes) < narrator.MostListed {
				result.notef("%s stays skipped: %s", t.Label(), t.Stored().Reason)
			}
			continue
		}
		queued = append(queued, t)
		result.Tasks = append(result.Tasks, statusOf(t.View()))
		if t.Problem() != nil {
			result.notef("%s is invalid: %s", t.Label(), t.Problem())
		}
	}
	if note := tracker.OldCodeNote(e.queue, queued); note != "" {
		result.notef("%s", note)
	}
	if len(queued) > 0 {
		e.narrator.Infof("%s queued again: %s", text.Count(len(queued), "task"), narrator.IDRanges(queued))
	}
	return result, err
}

// prune drops the chosen tasks that ended before a time, and the logs that gpuqueue named for them.
func (e *engine) prune(chosen state.Selection, before time.Time) (result Result, err error) {
	rows, err := e.queue.Prunable(chosen, before)
	if err != nil {
		return result, err
	}

	// Logs go first: on a full disk the commit needs their room.
	pruned, silent := removeLogs(rows)
	if silent != nil {
		result.notef("kept %s, since %v; prune again when it does", text.Count(len(rows)-len(pruned), "task"), silent)
	}
	for _, row := range pruned {
		result.Tasks = append(result.Tasks, statusOf(state.ViewOfRow(row)))
	}

	e.tracker.Prune()
	if err := e.queue.Prune(pruned); err != nil || len(pruned) == 0 {
		return result, err
	}
	if err := e.queue.Compact(); err != nil {
		result.notef("the ledger keeps its size for now: %v", err)
	}
	return result, nil
}

// removeLogs returns the tasks that can go. One whose log does not answer stays, for a later prune.
func removeLogs(rows []*ledger.Task) (removed []*ledger.Task, silent error) {
	for _, row := range rows {
		if row.OwnLog {
			if err := logs.Remove(row.Log); err != nil {
				silent = err
				continue
			}
		}
		removed = append(removed, row)
	}
	return removed, silent
}
