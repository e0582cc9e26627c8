package dispatch

import (
	"cmp"
	"os"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logreader"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/tracker"
	"gpuqueue/queue"
)

// A site is where a queue's tasks run: this machine (site_local.go) or a cluster (site_cluster.go).
type site interface {
	follower
	placer
}

// A follower is the part of a site that a guest uses too. It keeps the queue up to date with its attempts.
type follower interface {
	// Adopt takes over an attempt that an earlier owner of the queue started, if it can.
	Adopt(t *state.Task) state.Whereabouts
	// Sync brings the site's news up to date, for a guest that will not wait for more.
	Sync() error
	// Collect passes the site's news to the queue.
	Collect(now time.Time)

	// Amend tells an attempt its time limit, whether its GPUs are borrowed, and whether a Stop means giving way.
	// Queue.Amend has it called. Its error says why the attempt cannot be told, so a call before a change is the test for that.
	Amend(t *state.Task) error
	// HeldElsewhere counts the GPUs that the user holds apart from this queue's tasks. A guest on a machine sees none.
	HeldElsewhere() int

	// These are as in Backend.
	Stop(token string)
	Forget(token string)
	Close() error
}

// A placer is the part of a site that only a runner uses. It decides where tasks go, and starts them.
type placer interface {
	// Describe says what tasks will run on, as in "on 4 GPUs".
	Describe() string
	// Changed has the channels that tell of news of attempts, and of other users' claims. Either may be nil.
	Changed() (attempts, claims <-chan struct{})
	// RunsHere reports whether tasks find their programs as this process does.
	RunsHere() bool

	// ReadGPUs reads the GPUs: all, or those that a start could use. It does nothing if the last reading still counts.
	ReadGPUs(all bool)
	// Outdate says that the last reading counts no more.
	Outdate()
	// LastReading returns the last reading and its time. A site that picks GPUs by itself has none.
	LastReading() ([]gpustate.GPU, time.Time)
	// Observe notes what the last reading shows of the attempts under way, and condemns those that are on others' GPUs.
	Observe(now time.Time)

	// Decide makes a plan. Unless fresh is set, it goes by the last reading however old, and must start nothing.
	Decide(in plan.Input, fresh bool) plan.Decision
	// StandInLine posts or renews the runner's place among those who wait for GPUs. nil gives it up.
	StandInLine(place *gpustate.Waiter)
	// RetryAt says when to plan again even if nothing happens; zero for never.
	RetryAt() time.Time

	// Assign works out what one of a plan's starts means here. It takes nothing yet.
	Assign(s plan.Start) assignment
	// Reserve takes what an attempt needs, before its start is committed. Start or Forget follows.
	// It returns gpustate.ErrConflict if a rival was first, and machine.ErrNoClaims if no GPU can be claimed for now.
	Reserve(s plan.Start, a assignment, now time.Time) error
	// Expect lets the site get ready for a first attempt with a log of its own, while the start is committed. It begins nothing.
	Expect(job Job)
	Start(job Job)
}

// An assignment is what a site gives one attempt.
type assignment struct {
	attempt      ledger.LastAttempt
	env          []string
	pending      reason.Reason // why the attempt will not begin at once, or nil
	announcement string        // for the log, between the task's name and its command
}

// A siteChoice says which site a queue has, and opens it.
type siteChoice struct {
	at         control.Queue
	newCluster func(dir string) (Cluster, error) // nil for this machine
	runner     *Config                           // nil for a guest
	gpus       *gpustate.Machine                 // a runner's on this machine, else nil
}

// chooseSite is for a runner. It opens the machine's GPUs if it needs them, and they stay open until close.
func chooseSite(at control.Queue, config *Config) (siteChoice, error) {
	choice := siteChoice{at: at, newCluster: config.NewCluster, runner: config}
	if choice.isCluster() {
		return choice, nil
	}

	gpus := config.Machine
	gpus.Queue = at.Tag()
	if gpus.Simulate > 0 {
		if err := makeState(at, config.Trust); err != nil {
			return choice, err
		}
		gpus.LockDir = at.SimulatedClaims()
	}
	var err error
	choice.gpus, err = gpustate.Open(gpus)
	return choice, err
}

// lastSite is for a guest, who follows tasks where the last runner put them.
func (c Client) lastSite(at control.Queue, q *state.Queue) (siteChoice, error) {
	if !q.Settings().Cluster {
		return siteChoice{at: at}, nil
	}
	if c.NewCluster == nil {
		return siteChoice{}, errNoCluster
	}
	return siteChoice{at: at, newCluster: c.NewCluster}, nil
}

func (c siteChoice) isCluster() bool { return c.newCluster != nil }

func (c siteChoice) open(q *state.Queue, n *narrator.Narrator, code *tracker.Tracker) (site, error) {
	if c.isCluster() {
		return openClusterSite(c, q)
	}
	return openLocalSite(c, q, n, code)
}

func (c siteChoice) close() {
	if c.gpus != nil {
		c.gpus.Close()
	}
}

// seenFromAfar says where an attempt runs, for a command that only looks and opens no site.
func seenFromAfar(row ledger.Task) state.Whereabouts {
	if row.Cluster || row.Host == thisHost() {
		return state.Whereabouts{}
	}
	return state.Whereabouts{Elsewhere: reason.OnAnotherHost{Host: row.Host}}
}

func thisHost() string {
	host, _ := os.Hostname() // it fails only where there is no kernel to ask
	return host
}

// jobOf is a task's attempt under way as a Backend knows it, without what only Start needs.
func jobOf(t *state.Task) Job {
	row := t.Stored()
	return Job{Token: row.Token, Task: t.ID, Attempt: row.Attempts, GPUs: row.Count, Options: queue.Options(*t.Options)}
}

// endingOf reads a job's last update as any site does. failure is the reason for JobFailed, which each words its own way.
func endingOf(u Update, row ledger.Task, failure reason.Reason) state.Ending {
	e := state.Ending{State: state.Failed, Reason: failure, ExitCode: u.ExitCode, GPUs: u.GPUs, Began: u.Began, Ended: u.Ended}
	e.Files = new(logs.CloseParts(row.Files))
	e.OutOfMemory = func() bool { return logs.RanOutOfMemory(row.Log) || logs.RanOutOfMemory(row.ErrLog) }
	e.HardwareError = func() string { return cmp.Or(logs.HardwareError(row.ErrLog), logs.HardwareError(row.Log)) }

	switch {
	case u.Phase == JobCancelled:
		e.State = state.Cancelled
		e.Reason = reason.Cancelled{Why: u.Reason}
	case u.Phase == JobLost:
		e.State = state.Lost
		e.Reason = reason.NoResult{Why: u.Reason}
	case u.Phase == JobUnbegun:
		e.State = state.Waiting
		e.Reason = nil
	case u.Phase == JobExited && u.ExitCode != nil:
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
