package dispatch

import (
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// This file is a queue's state as other programs see it, with its reasons put into words.

// A State is where a task stands.
type State string

// The states of a task.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
	Lost      State = "lost"
	Invalid   State = "invalid"
	Removed   State = "removed"
)

// A TaskStatus is a task as `status --json` prints it. Fields may be added, never changed.
type TaskStatus struct {
	ID          *int64     `json:"id"` // nil only from Preview
	Name        string     `json:"name"`
	Command     string     `json:"command"`
	Line        int        `json:"line"`
	State       State      `json:"state"`
	Reason      string     `json:"reason"`
	ReasonCode  string     `json:"reason_code"` // "" where there is no reason, or it was stored by the first release
	WantGPUs    int        `json:"want_gpus"`
	GPUs        []int      `json:"gpus"`
	ExitCode    *int       `json:"exit_code"`
	Attempts    int        `json:"attempts"`
	Dir         string     `json:"dir"`
	Log         string     `json:"log"`
	Started     *time.Time `json:"started"`
	Ended       *time.Time `json:"ended"`
	PeakVRAMMiB *int64     `json:"peak_vram_mib"`
	Commit      string     `json:"commit"`
	Code        string     `json:"code"`  // an id of the code's content; "" where it is not known
	Dirty       *bool      `json:"dirty"` // whether that differs from the commit; nil without Code
	Warnings    []string   `json:"warnings,omitempty"`
	Place       int        `json:"place,omitempty"` // among the waiting tasks shown; 1 is the next to start

	Params  task.ParamList `json:"params,omitempty"`  // the variables of its loop or matrix
	Learned string         `json:"learned,omitempty"` // with vram=auto, what tasks of its kind were seen to use

	// How a running task is going, by its log. Only Client.Status fills these in.
	Progress      *float64 `json:"progress"`                 // from 0 to 1
	WholeRun      bool     `json:"whole_run,omitempty"`      // else Progress may be that of a part, such as one epoch
	SecondsLeft   *int64   `json:"seconds_left,omitempty"`   // nil unless a bar covers the whole run, and still moves
	SilentSeconds *int64   `json:"silent_seconds,omitempty"` // since it last printed, or started
	LastLine      string   `json:"last_line,omitempty"`      // safe for a terminal
}

// An Attempt is one run of a task, for a timeline.
type Attempt struct {
	Task    int64
	Number  int // from 1
	State   State
	GPUs    []int // empty where a cluster did not say
	Count   int   // how many GPUs it held
	Started time.Time
	Ended   time.Time // zero while it runs
}

// A Status is a queue at one moment.
type Status struct {
	File    string
	Runner  string        // "pid 4242 on host"; "" if none is up
	Paused  string        // why nothing starts; "" if tasks may
	Reading bool          // some of the file is not yet whole, and may bring more tasks
	Counts  map[State]int // unfinished tasks, and those that ended in this run
	Left    time.Duration // expected until the queue is empty; 0 if unknown
	Tasks   []TaskStatus  // in id order, then file order

	SetAside []string          // a sentence for each bad card
	Waiters  []gpustate.Waiter // the colleagues in line on the runner's machine, without Holds and UUIDs
	Limited  []string          // one for --hours and one for `gpuqueue limit`, while they hold
}

// States returns every state, unfinished ones first.
func States() []State { return convert[State](state.States()) }

func convert[To, From ~string](from []From) []To {
	var to []To
	for _, s := range from {
		to = append(to, To(s))
	}
	return to
}

func countsOf(counts map[state.State]int) map[State]int {
	converted := make(map[State]int, len(counts))
	for s, n := range counts {
		converted[State(s)] = n
	}
	return converted
}

// Preview says how a new queue would take the tasks of queue.Check, as far as
// that can be told without GPUs or a ledger. dir is their default directory.
func Preview(defs []*queue.Task, defaultGPUs int, limits Limits, dir string) []TaskStatus {
	settings := state.Settings{DefaultGPUs: defaultGPUs, Limits: plan.Limits(limits)}
	statuses := statusesOf(state.Preview(defs, settings, dir))
	for i := range statuses {
		statuses[i].ID = nil
	}
	return statuses
}

// statusOfQueue leaves out the tasks: see reply.finish.
func statusOfQueue(file string, s state.Snapshot) Status {
	status := Status{File: file, Paused: reason.Text(s.Obstacle), Reading: s.Reading, Counts: countsOf(s.Counts), Left: s.Left}
	for _, why := range s.Limited {
		status.Limited = append(status.Limited, why.String())
	}
	for _, why := range s.SetAside {
		status.SetAside = append(status.SetAside, why.String())
	}
	return status
}

// A wording words each reason once, since thousands of tasks may share one.
type wording map[reason.Reason]string

func (w wording) of(why reason.Reason) string {
	if _, known := w[why]; !known {
		w[why] = reason.Text(why)
	}
	return w[why]
}

func statusesOf(views []state.TaskView) []TaskStatus {
	words := wording{}
	statuses := make([]TaskStatus, len(views))
	for i, view := range views {
		statuses[i] = statusWith(view, words.of(view.Reason))
	}
	return statuses
}

func statusOf(view state.TaskView) TaskStatus { return statusWith(view, reason.Text(view.Reason)) }

func statusWith(view state.TaskView, words string) TaskStatus {
	status := TaskStatus{
		ID:         new(view.ID),
		Name:       view.Name,
		Command:    view.Command,
		Line:       view.Line,
		State:      State(view.State),
		Reason:     words,
		ReasonCode: string(reason.CodeOf(view.Reason)),
		WantGPUs:   view.Need,
		GPUs:       []int{},
		Dir:        view.Dir,
		Warnings:   view.Warnings,
		Place:      view.Place,
		Params:     view.Params,
		Learned:    view.Learned,
	}
	status.Commit = view.Source.Commit
	status.Code = view.Source.Code
	if status.Code != "" {
		status.Dirty = new(view.Source.Dirty)
	}
	row := view.Stored
	if row == nil {
		return status
	}

	status.GPUs = append(status.GPUs, row.GPUs...)
	status.ExitCode = row.ExitCode
	status.Attempts = row.Attempts
	status.Log = row.Log
	if !row.Started.IsZero() && view.State != state.Waiting {
		status.Started = &row.Started
	}
	if !row.Ended.IsZero() {
		status.Ended = &row.Ended
	}
	if peak := row.PeakVRAM / text.MiB; peak > 0 {
		status.PeakVRAMMiB = &peak
	}
	return status
}
