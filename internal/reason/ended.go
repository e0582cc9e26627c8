package reason

import (
	"cmp"
	"time"

	"gpuqueue/internal/text"
)

// The codes of a task or an attempt that has ended. One that succeeded has none.
const (
	CodeExitStatus  Code = "exit_status"
	CodeTimedOut    Code = "timed_out"
	CodeOutOfMemory Code = "out_of_memory"
	CodeCannotStart Code = "cannot_start"
	CodeJobFailed   Code = "job_failed"
	CodeCancelled   Code = "cancelled"
	CodeDeleted     Code = "deleted"
	CodeRebooted    Code = "rebooted"
	CodeNoResult    Code = "no_result"
	CodeGivenUp     Code = "given_up"
)

// TimedOut says that a task was stopped at its time limit.
type TimedOut struct {
	Limit time.Duration
	Why   string // as the backend words it, if it does
}

func (TimedOut) Code() Code { return CodeTimedOut }

func (r TimedOut) String() string {
	return cmp.Or(r.Why, "timed out: it reached its time limit of "+text.Limit(r.Limit))
}

// OutOfMemory says that an attempt ran out of memory while other work was on its GPU.
type OutOfMemory struct{}

func (OutOfMemory) Code() Code { return CodeOutOfMemory }

func (OutOfMemory) String() string { return "out of memory on a shared GPU" }

// CannotStart says that a task failed before its command ran, as when its directory is missing.
type CannotStart struct {
	Why string
}

func (CannotStart) Code() Code { return CodeCannotStart }

func (r CannotStart) String() string { return r.Why }

// JobFailed says that a cluster refused or ended a task.
type JobFailed struct {
	Why string // as the backend words it
}

func (JobFailed) Code() Code { return CodeJobFailed }

func (r JobFailed) String() string { return r.Why }

// Cancelled says that a task was stopped or taken out on request.
type Cancelled struct {
	Waiting bool   // it had not started
	Why     string // as the backend words it, if it does
}

func (Cancelled) Code() Code { return CodeCancelled }

func (r Cancelled) String() string {
	if r.Waiting {
		return "cancelled while waiting"
	}
	return cmp.Or(r.Why, "cancelled")
}

// Deleted says that the user deleted a task's line.
type Deleted struct{}

func (Deleted) Code() Code { return CodeDeleted }

func (Deleted) String() string { return "deleted from the file" }

// Rebooted says that a task's host went down under it.
type Rebooted struct {
	Host string
}

func (Rebooted) Code() Code { return CodeRebooted }

func (r Rebooted) String() string { return r.Host + " rebooted while it ran" }

// NoResult says that a task is gone, and nobody saw how it ended.
type NoResult struct {
	Why string // as the backend words it, if it does
}

func (NoResult) Code() Code { return CodeNoResult }

func (r NoResult) String() string { return cmp.Or(r.Why, "it is gone and left no result") }

// GivenUp says that `cancel --force` gave up a task that was out of reach.
type GivenUp struct {
	Host string
}

func (GivenUp) Code() Code { return CodeGivenUp }

func (r GivenUp) String() string { return "given up while it was on " + r.Host }

// Stored is a reason as the ledger keeps it. One from format 1 has words and no code.
type Stored struct {
	Kind  Code
	Words string
}

func (r Stored) Code() Code { return r.Kind }

func (r Stored) String() string { return r.Words }
