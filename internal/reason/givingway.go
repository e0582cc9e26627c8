package reason

import "fmt"

// The codes of a task that is giving way, and of an attempt that has.
const (
	CodeGivingWay Code = "giving_way"
	CodeGaveWay   Code = "gave_way"
)

// GivingWay says that a task has been told to save and end, and will then wait again.
type GivingWay struct {
	Task int64
	Why  string
	Host string // if it runs on another
}

func (GivingWay) Code() Code { return CodeGivingWay }

func (r GivingWay) String() string {
	if r.Host == "" {
		return "giving way: " + r.Why
	}
	return fmt.Sprintf("giving way on %s: %s; if that host never answers, `gpuqueue cancel --force %d` gives it up as lost", r.Host, r.Why, r.Task)
}

// GaveWay says why an attempt was stopped for another to follow.
type GaveWay struct {
	Why string
}

func (GaveWay) Code() Code { return CodeGaveWay }

func (r GaveWay) String() string { return r.Why }

// Requeued is why a task gives way that the user has named.
var Requeued = GaveWay{Why: "`gpuqueue requeue` asked for it"}

// RetriedEarly is why a task gives way that was cancelled, and retried before it had ended.
var RetriedEarly = GaveWay{Why: "it was cancelled, and then retried"}

// RunnerGone is why a task on borrowed GPUs gives way by itself.
var RunnerGone = GaveWay{Why: "its GPUs were borrowed, and its runner was gone"}

// WaitsAgain is the reason of a waiting task whose last attempt gave way. Its code is that of what it waits for now.
type WaitsAgain struct {
	Now     Reason
	GaveWay string // why it did
}

func (r WaitsAgain) Code() Code { return r.Now.Code() }

func (r WaitsAgain) String() string { return fmt.Sprintf("%s (it gave way: %s)", r.Now, r.GaveWay) }

// CodeSignalUnsent is the code of a task whose signal could not be sent.
const CodeSignalUnsent Code = "signal_unsent"

// SignalUnsent says that a task has a signal other than TERM on a cluster.
type SignalUnsent struct {
	Signal string
}

func (SignalUnsent) Code() Code { return CodeSignalUnsent }

func (r SignalUnsent) String() string {
	return fmt.Sprintf("Slurm stops a job with TERM; take signal=%[1]s out, and for a warning before the time limit give sbatch=--signal=B:%[1]s@300", r.Signal)
}
