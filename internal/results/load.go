// Package results joins the parameters of tasks with the metrics in their logs.
//
// Load reads the runs from a queue, and is all the I/O there is. Build makes a Table of them, which
// can be written as CSV, Markdown, LaTeX or JSON. Package screen draws it for a terminal.
package results

import (
	"fmt"
	"slices"
	"strings"

	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/params"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/reason"
)

// A Run is a task that has started. Its Params are as package params gives them among the tasks chosen.
type Run struct {
	dispatch.TaskStatus
	Metrics []reading.Metric
}

// A Source is a queue whose runs can be read.
type Source struct {
	Client dispatch.Client
	Curves int // how many runs, the newest, keep their metrics' curves, which take much memory
}

// logsAtOnce bounds the curves that are in memory only to be dropped.
const logsAtOnce = 256

// Load returns the chosen tasks that have started, by id. A log that cannot be read costs its metrics, and a note.
func (s Source) Load(chosen dispatch.Selection) (runs []Run, notes []string, err error) {
	result, answer, err := s.Client.Ask(command.Results, chosen, command.Arguments{})
	if err != nil {
		return nil, nil, err
	}
	at, err := control.Locate(s.Client.File)
	if err != nil {
		return nil, nil, err
	}

	runs = started(result.Tasks)
	withoutCurves := len(runs) - s.Curves
	for some := range slices.Chunk(runs, logsAtOnce) {
		err := readMetrics(at.State, some, answer)
		dropCurves(some[:min(max(withoutCurves, 0), len(some))])
		withoutCurves -= len(some)
		if err != nil && notes == nil {
			first, _, _ := strings.Cut(err.Error(), "\n")
			notes = []string{fmt.Sprintf("some metrics are missing, since a log cannot be read: %s", first)}
		}
	}
	return runs, notes, nil
}

// started gives the tasks that have started their parameters. Those that wait are
// compared too, or a sweep's columns would come one by one as it goes on.
func started(tasks []dispatch.TaskStatus) (runs []Run) {
	tasks = slices.DeleteFunc(tasks, func(t dispatch.TaskStatus) bool { return !hasStarted(t) && t.State != dispatch.Waiting })
	compared := make([]params.Task, len(tasks))
	for i, t := range tasks {
		compared[i] = params.Task{Command: t.Command, Variables: t.Params}
	}

	for i, list := range params.Among(compared) {
		if t := tasks[i]; hasStarted(t) {
			t.Params = list
			runs = append(runs, Run{TaskStatus: t})
		}
	}
	return runs
}

// hasStarted is false for a first attempt that a cluster has yet to begin.
func hasStarted(t dispatch.TaskStatus) bool {
	submitted := t.State == dispatch.Waiting && t.ReasonCode == string(reason.CodeSubmitted)
	return t.Attempts > 1 || t.Attempts == 1 && !submitted
}

func readMetrics(stateDir string, runs []Run, answer command.Answer) error {
	tasks := make([]logreader.Task, len(runs))
	for i, r := range runs {
		tasks[i] = logreader.Task{ID: *r.ID, Files: answer.Files[*r.ID], Running: r.State == dispatch.Running}
	}

	summaries, err := logreader.ReadAll(stateDir, tasks)
	for i, summary := range summaries {
		runs[i].Metrics = summary.Metrics
	}
	return err
}

func dropCurves(runs []Run) {
	for _, run := range runs {
		for i := range run.Metrics {
			run.Metrics[i].Curve = nil
		}
	}
}

// Table is Load and then Build, with the notes of both.
func (s Source) Table(chosen dispatch.Selection, o Options) (Table, error) {
	runs, notes, err := s.Load(chosen)
	if err != nil {
		return Table{}, err
	}
	table, err := Build(runs, o)
	table.Notes = append(notes, table.Notes...)
	return table, err
}
