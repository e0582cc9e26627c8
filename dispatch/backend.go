package dispatch

import (
	"context"
	"time"

	"gpuqueue/queue"
)

// A Backend runs jobs somewhere. The runner records each job before it calls
// Start, and calls every method from one goroutine; none may block for long.
type Backend interface {
	// Start begins a job. What becomes of it, a refusal too, comes from Poll.
	Start(job Job)
	// Adopt takes over a job that an earlier runner recorded, and which may or
	// may not have begun. It never begins the job again.
	Adopt(job Job)
	// Poll returns what has changed since the last call.
	Poll() []Update
	// Stop ends a job. It outlasts the caller: Close waits until it is sent.
	Stop(token string)
	// Forget drops what is kept about a job, whose end is now in the ledger.
	Forget(token string)
	// Changed is signalled when Poll, or a Cluster's Room, has news.
	Changed() <-chan struct{}
	// Close lets go of all jobs, which keep running.
	Close() error
}

// A Cluster is a Backend that picks GPUs itself.
type Cluster interface {
	Backend
	// Room says what more the cluster should be given now.
	Room() Room
	// Sync brings Poll and Room up to date, for a command that runs without a runner.
	Sync(ctx context.Context) error
}

// Room is a cluster's capacity for this user, counting every job passed to Start so far.
type Room struct {
	Held   int    // GPUs of the user's pending and running jobs, gpuqueue's or not
	Jobs   int    // how many more jobs may be submitted now
	Reason string // why Jobs is 0
}

// A Job is one attempt at a task. An adopted one has only Token, Task, Attempt, GPUs and Options.
type Job struct {
	Token   string // unique to this attempt, and safe as a file name
	Task    int64
	Attempt int // from 1
	GPUs    int

	Options queue.Options
	Program queue.Program // its Log is set, and its Env holds all that the runner adds
	Environ []string      // the runner's environment, without secrets
	Grace   time.Duration
}

// An Update is news of a job.
type Update struct {
	Token    string
	Phase    Phase
	Reason   string // why it is pending, or how it ended where the exit code does not say
	ExitCode *int   // nil if nobody saw one; 128+n for a signal
	GPUs     []int  // where a cluster put it, if known
	Began    time.Time
	Ended    time.Time
}

// A Phase is where a job stands.
type Phase uint8

// The phases of a job. All but the first two are final.
const (
	JobPending   Phase = iota // accepted, not yet running
	JobRunning                // its script has begun
	JobExited                 // it ended by itself; ExitCode says how
	JobFailed                 // refused, timed out or pre-empted: a failure whatever the exit code
	JobCancelled              // stopped on request
	JobLost                   // it began, and is gone with no result
	JobUnbegun                // it never began and never will, so the task may start anew
)
