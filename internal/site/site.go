// Package site is where a queue's tasks run: this machine (local.go) or a cluster (cluster.go).
//
// A [Site] has two parts. Its [Follower] takes over the attempts that are under way, and passes
// their ends to the queue; a guest needs no more. Its [Placer] reads GPUs, asks the planner, and starts
// what a runner has committed. One goroutine at a time may use a site, and only Sync and Close wait for long.
package site

import (
	"os"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// A Site is this machine or a cluster. Its users need not know which.
type Site interface {
	Follower
	Placer
}

// A Follower is the part of a site that a guest uses too. It keeps the queue up to date with its attempts.
type Follower interface {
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

	// These are as in dispatch.Backend.
	Stop(token string)
	Forget(token string)
	Close() error
}

// A Placer is the part of a site that only a runner uses. It decides where tasks go, and starts them.
type Placer interface {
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
	Assign(s plan.Start) Assignment
	// Reserve takes what an attempt needs, before its start is committed. Start or Forget follows.
	// It returns gpustate.ErrConflict if a rival was first, and machine.ErrNoClaims if no GPU can be claimed for now.
	Reserve(s plan.Start, a Assignment, now time.Time) error
	// Expect lets the site get ready for a first attempt with a log of its own, while the start is committed. It begins nothing.
	Expect(job Job)
	Start(job Job)
}

// An Assignment is what a site gives one attempt.
type Assignment struct {
	Attempt      ledger.LastAttempt
	Env          []string
	Pending      reason.Reason // why the attempt will not begin at once, or nil
	Announcement string        // for the log, between the task's name and its command
}

// SeenFromAfar says where an attempt runs, for a command that only looks and opens no site.
func SeenFromAfar(row ledger.Task) state.Whereabouts {
	if row.Cluster || row.Host == thisHost() {
		return state.Whereabouts{}
	}
	return state.Whereabouts{Elsewhere: reason.OnAnotherHost{Host: row.Host}}
}

func thisHost() string {
	host, _ := os.Hostname() // it fails only where there is no kernel to ask
	return host
}

// Tell brings a site up to date with what the queue wants of an attempt. Telling it twice does no harm.
func Tell(s Follower, t *state.Task) {
	_ = s.Amend(t) // an attempt that cannot be told can still be stopped, with TERM
	if t.MustStop() {
		s.Stop(t.Stored().Token)
	}
}
