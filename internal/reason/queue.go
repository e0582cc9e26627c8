package reason

import (
	"fmt"
	"time"

	"gpuqueue/internal/text"
)

// The codes of a task that waits because the whole queue starts nothing.
const (
	CodePaused           Code = "paused"
	CodePausedByFailures Code = "paused_by_failures"
	CodeStateUnwritable  Code = "state_unwritable"
	CodeFileRefused      Code = "file_refused"
	CodeFileBeingSaved   Code = "file_being_saved"
	CodeNoRunner         Code = "no_runner"
	CodeRunnerUnreached  Code = "runner_unreached"
)

// Paused says that the user has paused the queue.
type Paused struct {
	Resume string // what to type to go on
	Until  string // when it ends by itself, if it does
}

func (Paused) Code() Code { return CodePaused }

func (r Paused) String() string {
	if r.Until == "" {
		return "paused; `" + r.Resume + "` goes on"
	}
	return "paused until " + r.Until + "; `" + r.Resume + "` goes on at once"
}

// PausedByFailures says that --pause-after has paused the queue.
type PausedByFailures struct {
	Failures int
	Within   time.Duration // of its start, for each
}

func (PausedByFailures) Code() Code { return CodePausedByFailures }

func (r PausedByFailures) String() string {
	return fmt.Sprintf("paused after %s in a row failed within %s; see `gpuqueue logs`, then mend the file or run `gpuqueue resume`",
		text.Count(r.Failures, "task"), text.Duration(r.Within))
}

// StateUnwritable says that a start could not be recorded.
type StateUnwritable struct {
	Cause string
}

func (StateUnwritable) Code() Code { return CodeStateUnwritable }

func (r StateUnwritable) String() string {
	return fmt.Sprintf("state cannot be written (%s); free some space or mend that, and the queue goes on by itself", r.Cause)
}

// FileRefused says that the task file as a whole cannot be run.
type FileRefused struct {
	Fault string // with its place and the next step
}

func (FileRefused) Code() Code { return CodeFileRefused }

func (r FileRefused) String() string { return r.Fault }

// FileBeingSaved says that an editor's save is not yet still.
type FileBeingSaved struct{}

func (FileBeingSaved) Code() Code { return CodeFileBeingSaved }

func (FileBeingSaved) String() string { return "the file is being saved" }

// NoRunner says that nobody runs the queue.
type NoRunner struct {
	Command   string // what starts one
	SiteFault string // why the command could not bring running tasks up to date, if so
}

func (NoRunner) Code() Code { return CodeNoRunner }

func (r NoRunner) String() string {
	advice := "no runner is up; start one with `" + r.Command + "`"
	if r.SiteFault == "" {
		return advice
	}
	return fmt.Sprintf("%s (%s)", advice, r.SiteFault)
}

// RunnerUnreached says that the queue's owner could not be asked why.
type RunnerUnreached struct {
	Why string // with the next step
}

func (RunnerUnreached) Code() Code { return CodeRunnerUnreached }

func (r RunnerUnreached) String() string { return r.Why }
