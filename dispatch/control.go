package dispatch

import (
	"encoding/json"
	"fmt"
	"os"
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
	tasks := e.unfinished(s)
	// All are recorded before any is passed on, so that none of them ends as skipped.
	var taken []*task
	for _, t := range tasks {
		switch {
		case t.running == nil:
			e.record(t, Cancelled, "cancelled while waiting", now)
			taken = append(taken, t)
		case t.running.elsewhere != "" && !force:
			result.notef("%s %s; --force gives it up as lost", t.label(), t.running.elsewhere)
			continue
		case t.running.elsewhere != "":
			delete(e.board.running, t.row.Token)
			e.record(t, Lost, "given up while it was on "+t.row.Host, now)
			taken = append(taken, t)
		default:
			t.row.Cancelled = true
			e.batch.Save(t.row)
			e.backend.Stop(t.row.Token)
			e.log.Info().Msgf("%s is being stopped", t.label())
		}
		result.Tasks = append(result.Tasks, statusOfRow(t.row))
	}
	for _, t := range taken {
		e.logEnd(t)
		e.passOn(t, State(t.row.State), now)
	}
	return result
}

// retry queues ended tasks again, with new commands where given, and revives those that they skipped.
func (e *engine) retry(s Selection, commands map[int64]string, now time.Time) (result Result, err error) {
	rows, err := e.finished(s, ledger.Query{WithSpec: true})
	if err != nil {
		return result, err
	}
	rows = spareDone(rows, s)
	for _, row := range rows {
		if err := e.revive(row, commands[row.ID]); err != nil {
			return result, err
		}
	}
	for i := 0; i < len(rows); i++ {
		skipped, err := e.ledger.Tasks(ledger.Query{States: names(Skipped), Cause: rows[i].ID, WithSpec: true})
		if err != nil {
			return result, e.explain(err)
		}
		for _, row := range skipped {
			if e.board.tasks[row.ID] != nil {
				continue
			}
			if other, err := e.otherFailure(row, rows[i]); err != nil {
				return result, err
			} else if other != nil {
				row.Cause, row.Reason = other.ID, skipReason(other.ID, State(other.State))
				e.batch.Save(row)
				result.notef("task %d stays skipped: %s", row.ID, row.Reason)
			} else if err := e.revive(row, ""); err != nil {
				return result, err
			} else {
				rows = append(rows, row)
			}
		}
	}
	if len(rows) > 0 {
		e.autoPause, e.quickFails = "", 0
	}
	err = e.rebuild(now, noneNew)
	for _, row := range rows {
		result.Tasks = append(result.Tasks, statusOfRow(row))
	}
	return result, err
}

// spareDone leaves out the tasks that succeeded, where a name or a filter also fits some that did not.
func spareDone(rows []*ledger.Task, s Selection) []*ledger.Task {
	done := func(row *ledger.Task) bool { return row.State == string(Done) }
	if len(s.States) > 0 || !slices.ContainsFunc(rows, func(row *ledger.Task) bool { return !done(row) }) {
		return rows
	}
	return slices.DeleteFunc(rows, func(row *ledger.Task) bool {
		return done(row) && !slices.ContainsFunc(s.Tasks, func(ref string) bool {
			from, to, _ := parseIDs(ref)
			return from <= row.ID && row.ID <= to
		})
	})
}

// otherFailure finds a task besides cause that would have had a skipped one skipped.
func (e *engine) otherFailure(skipped, cause *ledger.Task) (*ledger.Task, error) {
	def, err := e.definitionOf(skipped)
	if err != nil {
		return nil, err
	}
	rows, err := e.finished(Selection{Tasks: def.After, States: unsuccessful}, ledger.Query{})
	for _, row := range rows {
		if row.ID != skipped.ID && (row.Name == cause.Name && row.Batch == cause.Batch || !row.Ended.Before(skipped.Ended)) {
			return row, err
		}
	}
	return nil, err
}

// revive makes an ended task wait again.
func (e *engine) revive(row *ledger.Task, command string) error {
	if command != "" && command != row.Command {
		def, err := e.definitionOf(row)
		if err != nil {
			return err
		}
		def = def.WithCommand(command)
		row.Command = def.Command
		row.Spec, _ = json.Marshal(def) // strings and numbers always encode
	}
	t, err := e.restoreTask(row)
	if err != nil {
		return err
	}
	if row.Run == e.memory.Run {
		e.counts[State(row.State)]--
		e.put(countsKey, e.counts)
	}
	row.State, row.Reason, row.Cause, row.Failures, row.WantGPUs = string(Waiting), "", 0, 0, t.Need
	row.ExitCode, row.GPUs, row.Started, row.Ended = nil, nil, time.Time{}, time.Time{}
	e.batch.Save(row)
	e.log.Info().Msgf("%s is queued again", t.label())
	return nil
}

// bump makes the chosen tasks the next to start.
func (e *engine) bump(s Selection, now time.Time) (result Result, err error) {
	var ids []int64
	for _, t := range e.unfinished(s) {
		if t.running == nil && t.problem == "" {
			ids = append(ids, t.ID)
			result.Tasks = append(result.Tasks, TaskStatus{ID: &t.def.ID, Name: t.Name, Command: t.def.Command, State: Waiting})
		}
	}
	slices.Reverse(ids)
	chosen := map[int64]bool{}
	for _, id := range ids {
		chosen[id] = true
	}
	e.memory.Bumped = append(slices.DeleteFunc(e.memory.Bumped, func(id int64) bool { return chosen[id] || e.board.tasks[id] == nil }), ids...)
	e.put(memoryKey, &e.memory)
	return result, e.rebuild(now, noneNew)
}

func (e *engine) pause(on bool) {
	if e.memory.Paused = on; on {
		e.log.Info().Msg(e.paused())
	} else {
		e.autoPause, e.quickFails = "", 0
		e.log.Info().Msg("resumed")
	}
	e.put(memoryKey, &e.memory)
}

// prune drops the chosen tasks that ended before a time, and the logs that gpuqueue named for them.
func (e *engine) prune(s Selection, before time.Time) (result Result, err error) {
	rows, err := e.finished(s, ledger.Query{EndedBefore: before})
	if err != nil {
		return result, err
	}
	rows = slices.DeleteFunc(rows, func(row *ledger.Task) bool { return e.board.awaited(row.ID, row.Name) })
	for _, row := range rows {
		e.batch.Delete(row.ID)
		result.Tasks = append(result.Tasks, TaskStatus{ID: &row.ID, State: State(row.State)})
	}
	// Logs go first: on a full disk the commit needs their room.
	for _, row := range rows {
		if row.OwnLog {
			os.Remove(row.Log)
		}
	}
	if err := e.commit(); err != nil || len(rows) == 0 {
		return result, err
	}
	if err := e.ledger.Compact(); err != nil {
		result.notef("the ledger keeps its size for now: %v", err)
	}
	return result, nil
}
