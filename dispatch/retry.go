package dispatch

import (
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// retry queues ended tasks again, with new commands where given, and revives those that they skipped.
func (e *engine) retry(s Selection, commands map[int64]string, now time.Time) (result Result, err error) {
	rows, err := e.finished(s, ledger.Query{WithSpec: true})
	if err == nil && len(rows) > 0 {
		rows, err = e.withSkipped(spareDone(rows, s))
	}
	if err != nil || len(rows) == 0 {
		return result, err
	}
	defs := make([]*queue.Task, len(rows))
	for i, row := range rows {
		if defs[i], err = e.definitionOf(row); err != nil {
			return result, err
		}
	}
	e.trimBumped(nil)
	tasks := make([]*task, len(rows))
	for i, row := range rows {
		tasks[i] = e.revive(row, defs[i], commands[row.ID])
	}
	e.autoPause, e.quickFails = "", 0
	// This skips again those that need some other task too, which stands failed.
	err = e.rebuild(now)
	var queued []*task
	for _, t := range tasks {
		switch {
		case t.row.State == string(Waiting):
			queued, result.Tasks = append(queued, t), append(result.Tasks, statusOfRow(t.row))
			if t.problem != "" {
				result.notef("%s is invalid: %s", t.label(), t.problem)
			}
		case len(result.Notes) < logEach:
			result.notef("%s stays skipped: %s", t.label(), t.row.Reason)
		}
	}
	if len(queued) > 0 {
		e.log.Info().Msgf("%s queued again: %s", text.Count(len(queued), "task"), idSpans(queued))
	}
	return result, err
}

// spareDone leaves out the tasks that succeeded, where a name or a filter also fits some that did not.
func spareDone(rows []*ledger.Task, s Selection) []*ledger.Task {
	done := func(row *ledger.Task) bool { return row.State == string(Done) }
	if len(s.States) > 0 || !slices.ContainsFunc(rows, func(row *ledger.Task) bool { return !done(row) }) {
		return rows
	}
	refs := newRefSet(s.Tasks)
	return slices.DeleteFunc(rows, func(row *ledger.Task) bool { return done(row) && !refs.has(row.ID, "") })
}

// withSkipped adds to rows the tasks that they have had skipped, at any remove.
func (e *engine) withSkipped(rows []*ledger.Task) ([]*ledger.Task, error) {
	skipped, err := e.query(ledger.Query{States: names(Skipped), WithSpec: true})
	chosen, byCause := map[int64]bool{}, map[int64][]*ledger.Task{}
	for _, row := range rows {
		chosen[row.ID] = true
	}
	for _, row := range skipped {
		if !chosen[row.ID] {
			byCause[row.Cause] = append(byCause[row.Cause], row)
		}
	}
	for i := 0; i < len(rows); i++ {
		rows = append(rows, byCause[rows[i].ID]...)
	}
	return rows, err
}

// revive makes an ended task wait again.
func (e *engine) revive(row *ledger.Task, def *queue.Task, command string) *task {
	if command != "" && command != row.Command {
		def = def.WithCommand(command)
		row.Name, row.Command = def.Name, def.Command
		storeDefinition(row, def)
	}
	t := e.restoreTask(row, def)
	if row.Run == e.memory.Run {
		e.count(State(row.State), -1)
	}
	row.State, row.Reason, row.Cause, row.Failures, row.WantGPUs = string(Waiting), "", 0, 0, t.Need
	row.ExitCode, row.GPUs, row.Started, row.Ended, row.Cleared = nil, nil, time.Time{}, time.Time{}, false
	e.batch.Save(row)
	return t
}
