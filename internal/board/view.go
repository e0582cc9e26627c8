package board

import (
	"fmt"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
	"gpuqueue/queue"
)

// A TaskView is one task at one moment.
type TaskView struct {
	ID       int64
	Name     string
	Command  string
	Line     int
	State    State
	Reason   reason.Reason // why it waits or how it ended, or nil
	Need     int
	Dir      string
	Warnings []string
	Place    int           // among the waiting tasks shown; 1 is the next to start
	Stored   *ledger.Task  // nil while it is only in the file
	Source   ledger.Source // the code of its last attempt, or of its snapshot
	Params   task.ParamList
	Learned  string // of its kind, if it has vram=auto
}

// ViewOfRow shows a task as the ledger has it. The row must not change afterwards.
func ViewOfRow(row *ledger.Task) TaskView {
	view := TaskView{ID: row.ID, Name: row.Name, Command: row.Command, Line: row.Line, State: State(row.State), Need: row.WantGPUs, Dir: row.Dir, Stored: row}
	view.Source = row.Source
	view.Params = row.Params
	view.Warnings = slices.Concat(row.Warnings, row.Notes, strayWarnings(row))
	if row.Reason != "" {
		view.Reason = reason.Stored{Kind: reason.Code(row.ReasonCode), Words: row.Reason}
	}
	return view
}

// strayWarnings tells of the GPUs that a task's last attempt took without being given them. row may be nil.
func strayWarnings(row *ledger.Task) (warnings []string) {
	if row == nil {
		return nil
	}
	for _, gpu := range row.GPUs[len(row.GPUs)-len(row.Taken):] {
		warnings = append(warnings, fmt.Sprintf("it used GPU %d, which was idle but not its own; look for where it sets CUDA_VISIBLE_DEVICES", gpu))
	}
	return warnings
}

// View shows a task without saying why it waits, which only a Snapshot can.
func (t *Task) View() TaskView {
	if t.row != nil {
		return ViewOfRow(new(*t.row))
	}
	return TaskView{ID: t.ID, Name: t.Name, Command: t.Def.Command, Line: t.Def.Line, State: t.State(), Reason: t.problem, Need: t.Need, Params: task.ParamsOf(t.Def)}
}

// ViewIn shows an unfinished task. base is the directory of the runner that first read it, or "".
func (t *Task) ViewIn(base string, why reason.Reason) TaskView {
	view := t.View()
	view.State = t.State()
	view.Reason = why
	view.Warnings = slices.Clip(t.Def.Warnings)
	if t.row != nil {
		view.Warnings = slices.Concat(view.Warnings, t.row.Notes, strayWarnings(t.row))
	}
	t.showSnapshot(&view)
	if view.Dir == "" && base != "" {
		view.Dir = t.InForce().WorkDir(base)
	}
	return view
}

// showSnapshot adds to the view of a waiting task the code that it will run.
func (t *Task) showSnapshot(view *TaskView) {
	if t.frozen == nil || t.live != nil {
		return
	}
	view.Source = t.frozen.Source
	for _, warning := range t.frozen.Warnings {
		if !slices.Contains(view.Warnings, warning) {
			view.Warnings = append(view.Warnings, warning)
		}
	}
}

// Preview says how a new queue would take the tasks of queue.Check, as far as that can
// be told without GPUs or a ledger. dir is their default directory.
func Preview(defs []*queue.Task, j Judge, dir string) []TaskView {
	b := New(nil)
	b.clear()
	all := b.placeFile(nil, defs, j, time.Time{})
	b.gates.link(all, &b.tasks, func(string) bool { return false })
	b.breakCycles()

	views := make([]TaskView, len(all))
	for i, t := range all {
		view := t.View()
		view.Warnings = slices.Clone(t.Def.Warnings)
		if t.problem == nil {
			view.Dir = t.InForce().WorkDir(dir)
			if missing := t.InForce().Missing(dir); missing != "" {
				view.Warnings = append(view.Warnings, missing)
			}
		}
		for _, g := range t.gates() {
			if !g.byID() && g.pending == 0 {
				view.Warnings = append(view.Warnings, "no task in this file is named "+g.ref+"; unless one has run before, "+reason.AfterOption(g.ref, g.anyEnd)+" waits for it")
			}
		}
		views[i] = view
	}
	return views
}
