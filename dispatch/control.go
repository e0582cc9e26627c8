package dispatch

import (
	"fmt"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
)

// A Result is what a command did.
type Result struct {
	Tasks []TaskStatus // those that it changed
	Notes []string     // why it left others alone
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// cancel stops the chosen tasks that run, and takes the others out.
func (e *engine) cancel(s Selection, force bool, now time.Time) (result Result) {
	// All are recorded before any is passed on, so that none of them ends as skipped.
	var taken, lost []*task
	for _, t := range e.unfinished(s) {
		switch {
		case t.running == nil:
			e.record(t, Cancelled, "cancelled while waiting", now)
			taken = append(taken, t)
		case t.running.elsewhere != "" && !t.running.remote && !force:
			result.notef("%s %s; --force gives it up as lost", t.label(), t.running.elsewhere)
			continue
		case t.running.elsewhere != "" && force:
			if t.running.remote {
				e.ended = append(e.ended, t.row.Token)
			}
			e.closeAttempt(t, Lost, now)
			e.record(t, Lost, "given up while it was on "+t.row.Host, now)
			e.logEnd(t)
			lost = append(lost, t)
		default:
			t.row.Cancelled = true
			e.batch.Save(t.row)
			e.backend.Stop(t.row.Token)
			e.log.Info().Msgf("%s is %s", t.label(), t.stopping())
		}
		result.Tasks = append(result.Tasks, statusOfRow(t.row))
	}
	e.logEnds(taken)
	e.logEnds(e.passOn(append(taken, lost...), now))
	return result
}

// bump makes the chosen tasks the next to start.
func (e *engine) bump(s Selection, now time.Time) (result Result, err error) {
	var ids []int64
	for _, t := range e.unfinished(s) {
		if t.running == nil && t.problem == "" {
			ids = append(ids, t.ID)
			result.Tasks = append(result.Tasks, TaskStatus{ID: &t.def.ID, Name: t.Name, Command: t.def.Command, State: Waiting})
		} else if t.state() == Waiting && t.row.Cluster && len(result.Notes) < logEach {
			result.notef("%s is submitted already, and Slurm decides when it starts", t.label())
		}
	}
	if len(ids) == 0 {
		return result, nil
	}
	e.trimBumped(ids)
	slices.Reverse(ids)
	e.memory.Bumped = append(e.memory.Bumped, ids...)
	return result, e.rebuild(now)
}

// trimBumped forgets the bumps of some tasks, and of those that have ended.
func (e *engine) trimBumped(ids []int64) {
	ids = slices.Sorted(slices.Values(ids))
	e.memory.Bumped = slices.DeleteFunc(e.memory.Bumped, func(id int64) bool {
		_, chosen := slices.BinarySearch(ids, id)
		return chosen || e.board.tasks[id] == nil
	})
	e.remember()
}

func (e *engine) pause(on bool) {
	if e.memory.Paused = on; on {
		e.log.Info().Msg(e.paused())
	} else {
		e.autoPause, e.quickFails = "", 0
		e.log.Info().Msg("resumed")
	}
	e.remember()
}

// prune drops the chosen tasks that ended before a time, and the logs that gpuqueue named for them.
func (e *engine) prune(s Selection, before time.Time) (result Result, err error) {
	rows, err := e.finished(s, ledger.Query{EndedBefore: before})
	if err != nil {
		return result, err
	}
	rows = slices.DeleteFunc(rows, e.board.awaited())
	rows = removeLogs(rows, &result) // first, since on a full disk the commit needs their room
	for _, row := range rows {
		e.batch.Delete(row.ID)
		result.Tasks = append(result.Tasks, TaskStatus{ID: &row.ID, State: State(row.State)})
	}
	if err := e.commit(); err != nil || len(rows) == 0 {
		return result, err
	}
	if err := e.ledger.Compact(); err != nil {
		result.notef("the ledger keeps its size for now: %v", err)
	}
	return result, nil
}
