package reason

import (
	"fmt"
	"time"

	"gpuqueue/internal/text"
)

// The codes of a task that is stopped for what it prints, or fails to.
const (
	CodeStalled     Code = "stalled"
	CodeLogTooLarge Code = "log_too_large"
)

// Stalled says that a task has printed nothing for a time, and has not used its GPUs either.
type Stalled struct {
	For   time.Duration
	NoGPU bool // it holds none
}

func (Stalled) Code() Code { return CodeStalled }

func (r Stalled) String() string {
	if r.NoGPU {
		return "stalled: silent for " + text.Limit(r.For)
	}
	return "stalled: silent with idle GPUs for " + text.Limit(r.For)
}

// LogTooLarge says that an attempt has printed more than --max-log.
type LogTooLarge struct {
	Limit int64
}

func (LogTooLarge) Code() Code { return CodeLogTooLarge }

func (r LogTooLarge) String() string {
	return fmt.Sprintf("its log passed --max-log %s", text.Size(r.Limit))
}

// CodeStallUnseen is the code of a task whose stall could not be told from quiet work.
const CodeStallUnseen Code = "stall_unseen"

// StallUnseen says that a task with GPUs has a stall option on a cluster.
type StallUnseen struct{}

func (StallUnseen) Code() Code { return CodeStallUnseen }

func (StallUnseen) String() string {
	return "stall needs to see whether the task's GPUs are idle, which Slurm does not show; take stall out, and bound the task with time"
}
