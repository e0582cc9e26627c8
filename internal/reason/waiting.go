package reason

import (
	"cmp"
	"fmt"

	"gpuqueue/internal/text"
)

// The codes of a task that waits for a limit, or for the place where it would run.
const (
	CodeAtCap         Code = "at_cap"
	CodeBehindInOrder Code = "behind_in_order"
	CodeArrayLimit    Code = "array_limit"
	CodeCPUTaskLimit  Code = "cpu_task_limit"
	CodeDriverProblem Code = "driver_problem"
	CodeClusterFull   Code = "cluster_full"
)

// AtCap says that the GPUs a task needs would take its user over --max-per-user.
type AtCap struct {
	Need, Held, Cap int
}

func (AtCap) Code() Code { return CodeAtCap }

func (r AtCap) String() string {
	return fmt.Sprintf("needs %s; you hold %d and --max-per-user is %d", text.Count(r.Need, "GPU"), r.Held, r.Cap)
}

// BehindInOrder says that --patience 0 lets nothing pass an earlier task.
type BehindInOrder struct {
	Task int64
}

func (BehindInOrder) Code() Code { return CodeBehindInOrder }

func (r BehindInOrder) String() string {
	return fmt.Sprintf("behind task %d; --patience 0 keeps strict order", r.Task)
}

// ArrayLimit says that as many tasks of an array run as it allows.
type ArrayLimit struct {
	Limit int
}

func (ArrayLimit) Code() Code { return CodeArrayLimit }

func (r ArrayLimit) String() string {
	return fmt.Sprintf("its array runs at most %s at once", text.Count(r.Limit, "task"))
}

// CPUTaskLimit says that as many tasks without a GPU run as may.
type CPUTaskLimit struct {
	Limit int
}

func (CPUTaskLimit) Code() Code { return CodeCPUTaskLimit }

func (r CPUTaskLimit) String() string {
	return fmt.Sprintf("at most %s without a GPU may run at once", text.Count(r.Limit, "task"))
}

// DriverProblem says that the driver or the lock directory cannot be used.
type DriverProblem struct {
	Problem string // as gpustate words it
}

func (DriverProblem) Code() Code { return CodeDriverProblem }

func (r DriverProblem) String() string {
	return r.Problem
}

// ClusterFull says that the cluster is to be given no more jobs now.
type ClusterFull struct {
	Why string // as the backend words it, if it does
}

func (ClusterFull) Code() Code { return CodeClusterFull }

func (r ClusterFull) String() string {
	return cmp.Or(r.Why, "the cluster takes no more of your jobs now")
}
