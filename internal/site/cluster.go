package site

import (
	"context"
	"errors"
	"fmt"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/proc"
)

// A Cluster is a scheduler. It is dispatch.Cluster, which has the rules of each method, in this package's types.
type Cluster interface {
	Start(job Job)
	Adopt(job Job)
	Poll() []Update
	Stop(token string)
	Forget(token string)
	Changed() <-chan struct{}
	Close() error
	Room() plan.Room
	Sync(ctx context.Context) error
}

// A clusterSite hands tasks to a scheduler that picks their GPUs and their time by itself.
type clusterSite struct {
	Cluster
	queue *state.Queue
}

// OnCluster returns the site of a queue whose tasks go to a cluster.
func OnCluster(cluster Cluster, q *state.Queue) Site { return &clusterSite{Cluster: cluster, queue: q} }

func (s *clusterSite) Adopt(t *state.Task) state.Whereabouts {
	if row := t.Stored(); !row.Cluster {
		return state.Whereabouts{Elsewhere: reason.AtAnotherSite{Host: row.Host}, OutOfReach: true}
	}
	s.Cluster.Adopt(JobOf(t))
	return state.Whereabouts{}
}

func (s *clusterSite) Sync() error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := s.Cluster.Sync(ctx); err != nil {
		return fmt.Errorf("Slurm: %w", err) //nolint:staticcheck // a name
	}
	return nil
}

func (s *clusterSite) Collect(now time.Time) {
	for _, u := range s.Poll() {
		t := s.queue.Attempt(u.Token)
		switch {
		case t == nil:
		case u.Phase == proc.Pending:
			s.queue.SetPending(t, reason.Submitted{Why: u.Reason})
		case u.Phase == proc.Running:
			s.queue.SetPending(t, nil)
			s.queue.SetPlacement(t, u.GPUs, u.Began)
		default:
			s.queue.EndAttempt(t, endingOf(u, t.Stored(), clusterFailure(u, t.Time, now)), now)
		}
	}
}

// clusterFailure tells a job that ran out of time from any other that the cluster failed. A cluster counts whole seconds.
func clusterFailure(u Update, limit time.Duration, now time.Time) reason.Reason {
	if limit > 0 && !u.Began.IsZero() && ranFor(u, now) >= limit-time.Second {
		return reason.TimedOut{Limit: limit, Why: u.Reason}
	}
	return reason.JobFailed{Why: u.Reason}
}

func (s *clusterSite) Amend(*state.Task) error {
	return errors.New("it is submitted to Slurm, which keeps its limits")
}

func (s *clusterSite) HeldElsewhere() int {
	held := s.Room().Held
	for _, t := range s.queue.UnderWay() {
		held -= t.Stored().Count
	}
	return max(held, 0)
}

func (s *clusterSite) Describe() string { return "through Slurm" }

func (s *clusterSite) Changed() (attempts, claims <-chan struct{}) { return s.Cluster.Changed(), nil }

func (s *clusterSite) Decide(in plan.Input, _ bool) plan.Decision {
	return plan.OnCluster(in, s.Room())
}

func (s *clusterSite) Assign(start plan.Start) Assignment {
	return Assignment{
		Attempt:      ledger.LastAttempt{Cluster: true, Host: thisHost(), Count: len(start.GPUs)},
		Env:          []string{machine.Unbuffered}, // the cluster sets the GPUs and the port
		Pending:      reason.Submitted{},
		Announcement: "submitted for " + text.Count(len(start.GPUs), "GPU") + ":",
	}
}

// A cluster's programs and GPUs cannot be seen from here, and it has its own line.

func (s *clusterSite) Expect(Job) {}

func (s *clusterSite) RunsHere() bool                                  { return false }
func (s *clusterSite) ReadGPUs(bool)                                   {}
func (s *clusterSite) Outdate()                                        {}
func (s *clusterSite) LastReading() ([]gpustate.GPU, time.Time)        { return nil, time.Now() }
func (s *clusterSite) Observe(time.Time)                               {}
func (s *clusterSite) StandInLine(*gpustate.Waiter)                    {}
func (s *clusterSite) RetryAt() time.Time                              { return time.Time{} }
func (s *clusterSite) Reserve(plan.Start, Assignment, time.Time) error { return nil }
