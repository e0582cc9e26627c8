package site

import (
	"cmp"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/proc"
	"gpuqueue/queue"
)

// A Job is one attempt at a task. It converts to dispatch.Job, which describes its fields.
type Job struct {
	Token   string
	Task    int64
	Attempt int
	GPUs    int

	Options queue.Options
	Program queue.Program
	Environ []string
	Grace   time.Duration
}

// An Update is news of a job, in a supervisor's terms wherever it runs.
type Update struct {
	proc.Status
	GPUs []int // where a cluster put it, if known
}

// JobOf is a task's attempt under way as a site knows it, without what only Start needs.
func JobOf(t *state.Task) Job {
	row := t.Stored()
	return Job{Token: row.Token, Task: t.ID, Attempt: row.Attempts, GPUs: row.Count, Options: queue.Options(*t.Options)}
}

// endingOf reads a job's last update as any site does. failure is the reason for proc.Failed, which each words its own way.
func endingOf(u Update, row ledger.Task, failure reason.Reason) state.Ending {
	e := state.Ending{State: state.Failed, Reason: failure, ExitCode: u.ExitCode, GPUs: u.GPUs, Began: u.Began, Ended: u.Ended}
	e.Files = new(logs.CloseParts(row.Files))
	e.OutOfMemory = func() bool { return logs.RanOutOfMemory(row.Log) || logs.RanOutOfMemory(row.ErrLog) }
	e.HardwareError = func() string { return cmp.Or(logs.HardwareError(row.ErrLog), logs.HardwareError(row.Log)) }

	switch {
	case u.Phase == proc.Cancelled:
		e.State = state.Cancelled
		e.Reason = reason.Cancelled{Why: u.Reason}
	case u.Phase == proc.Lost:
		e.State = state.Lost
		e.Reason = reason.NoResult{Why: u.Reason}
	case u.Phase == proc.Unbegun:
		e.State = state.Waiting
		e.Reason = nil
	case u.Phase == proc.Exited && u.ExitCode != nil:
		e.Reason = exitReason(*u.ExitCode, u.Reason, *e.Files)
		if *u.ExitCode == 0 {
			e.State = state.Done
		}
	}
	return e
}

// exitReason keeps a backend's own words, if it has any, and adds to a failure what the log gives as its cause.
func exitReason(status int, words string, files ledger.Files) reason.Reason {
	switch {
	case status != 0:
		return reason.ExitStatus{Status: status, Why: words, Cause: logreader.Cause(files)}
	case words != "":
		return reason.ExitStatus{Why: words}
	}
	return nil
}

// ranFor says how long a job ran, or 0 if it is not known to have begun.
func ranFor(u Update, now time.Time) time.Duration {
	if u.Began.IsZero() {
		return 0
	}
	return cmp.Or(u.Ended, now).Sub(u.Began)
}
