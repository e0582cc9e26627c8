// Package show gathers everything that is known of one task, for `gpuqueue show`.
package show

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/params"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/results"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// A Task is what `show --json` prints: the task's status, and more. Fields may be added, never changed.
type Task struct {
	dispatch.TaskStatus
	AsRun       string              `json:"command_as_run"` // "" until it has started
	Setup       []string            `json:"setup"`
	Options     task.ParamList      `json:"options"` // those in force as one would type them, env aside
	Env         []string            `json:"env"`     // its env options
	Python      string              `json:"python"`  // the environment that it got, before its set-up ran; "" if unknown
	Params      task.ParamList      `json:"params"`
	Metrics     map[string]*float64 `json:"metrics"`
	MetricLines map[string]string   `json:"metric_lines"`
	History     []Attempt           `json:"history"`
	Diff        *string             `json:"diff,omitempty"` // after LoadDiff

	ownPython bool // it came with the task's env options, as from `add`, and not from the runner
	metrics   []reading.Metric
	stored    ledger.Details
	stateDir  string
}

// An Attempt is one run of a task. Of one that ended under the first release, less is known.
type Attempt struct {
	Number      int        `json:"attempt"`
	State       string     `json:"state"`
	Host        string     `json:"host"`
	GPUs        []int      `json:"gpus"`
	Models      []string   `json:"gpu_models"`
	Started     time.Time  `json:"started"`
	Ended       *time.Time `json:"ended"`
	ExitCode    *int       `json:"exit_code"`
	Reason      string     `json:"reason"`
	ReasonCode  string     `json:"reason_code"`
	PeakVRAMMiB *int64     `json:"peak_vram_mib"`
	Python      string     `json:"python"` // the runner's
	Commit      string     `json:"commit"`
	Code        string     `json:"code"`
}

// Load asks a queue about the one task chosen, and reads its log.
func Load(client dispatch.Client, chosen dispatch.Selection) (*Task, error) {
	result, answer, err := client.Ask(command.Show, chosen, command.Arguments{})
	if err != nil {
		return nil, err
	}
	if answer.Details == nil {
		return nil, notOne(result.Tasks)
	}
	t, err := describe(result.Tasks[0], *answer.Details)
	if err != nil {
		return nil, err
	}

	at, err := control.Locate(client.File)
	if err != nil {
		return nil, err
	}
	t.stateDir = at.State
	t.readLog()
	return t, nil
}

func notOne(tasks []dispatch.TaskStatus) error {
	if len(tasks) == 0 {
		return errors.New("no task fits; status --all lists them")
	}
	var ids []int64
	for _, t := range tasks {
		ids = append(ids, *t.ID)
	}
	return fmt.Errorf("show takes one task, and %d fit (%s); give one id, or compare them with results", len(ids), text.Clip(text.Ranges(ids), 60))
}

func describe(status dispatch.TaskStatus, details command.Details) (*Task, error) {
	var def task.Task
	if err := json.Unmarshal(details.Definition, &def); err != nil {
		return nil, err
	}

	t := &Task{
		TaskStatus: status,
		Setup:      append([]string{}, def.Setup.Statements()...),
		Env:        append([]string{}, def.Env...),
		Params:     params.Of(params.Task{Command: status.Command, Variables: status.Params}),
		History:    historyOf(details),
		stored:     details.Stored,
	}
	for _, key := range task.OptionNames {
		if value := def.Typed(key); value != "" && key != "env" {
			t.Options = append(t.Options, task.Param{Name: key, Value: value})
		}
	}

	if n := len(details.History); n > 0 {
		last := details.History[n-1]
		t.AsRun = task.AsRun(&def, task.Launch{GPUs: givenGPUs(last, details.Stored), Append: last.Append})
		t.Python = last.Python
	}
	if own := pythonIn(def.Env); own != "" {
		t.Python = own
		t.ownPython = true
	}
	return t, nil
}

// givenGPUs leaves out those that an attempt strayed to, which {gpu} never named.
func givenGPUs(last ledger.Attempt, stored ledger.Details) []int {
	return last.GPUs[:max(0, len(last.GPUs)-len(stored.Taken))]
}

// pythonIn names the Python environment that a task's own variables choose, or is "".
func pythonIn(env []string) string {
	values := map[string]string{}
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	if prefix := cmp.Or(values["VIRTUAL_ENV"], values["CONDA_PREFIX"]); prefix != "" || values["PATH"] == "" {
		return prefix
	}
	return "the first on its PATH"
}

func historyOf(details command.Details) []Attempt {
	history := []Attempt{}
	for _, a := range details.History {
		// The first release kept these facts only of a task's last attempt, and with the task.
		if stored := details.Stored; a.Host == "" && a.Number == stored.Attempts {
			a.Facts = ledger.Facts{Host: stored.Host, ExitCode: stored.ExitCode, Reason: stored.Reason, PeakVRAM: stored.PeakVRAM, Source: stored.Source}
		}

		attempt := Attempt{
			Number: a.Number, State: a.State, Host: a.Host, GPUs: append([]int{}, a.GPUs...), Models: append([]string{}, a.Models...),
			Started: a.Started, ExitCode: a.ExitCode, Reason: a.Reason, ReasonCode: a.ReasonCode, Python: a.Python, Commit: a.Commit, Code: a.Code,
		}
		if !a.Ended.IsZero() {
			attempt.Ended = &a.Ended
		}
		if peak := a.PeakVRAM / text.MiB; peak > 0 {
			attempt.PeakVRAMMiB = &peak
		}
		history = append(history, attempt)
	}
	return history
}

func (t *Task) readLog() {
	summary, err := logreader.Read(t.stateDir, logreader.Task{ID: *t.ID, Files: t.stored.Files, Running: t.State == dispatch.Running})
	if err != nil {
		t.Warnings = append(slices.Clip(t.Warnings), "its metrics are missing: "+err.Error())
	}

	t.metrics = summary.Metrics
	t.Metrics = map[string]*float64{}
	t.MetricLines = map[string]string{}
	for _, m := range summary.Metrics {
		t.Metrics[m.Name] = results.Finite(m.Value)
		t.MetricLines[m.Name] = m.Line
	}
}
