package dispatch

import (
	"errors"
	"path/filepath"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/site"
	"gpuqueue/internal/state"
	"gpuqueue/internal/tracker"
	"gpuqueue/proc"
)

var errNoCluster = errors.New("this queue runs on a cluster, and the client has no NewCluster")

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

func (c siteChoice) open(q *state.Queue, n *narrator.Narrator, code *tracker.Tracker) (site.Site, error) {
	if c.isCluster() {
		cluster, err := c.newCluster(filepath.Join(c.at.State, "cluster"))
		if err != nil {
			return nil, err
		}
		return site.OnCluster(clusterAdapter{cluster}, q), nil
	}

	var runner *site.Runner
	if c.runner != nil {
		runner = &site.Runner{GPUs: c.gpus, Machine: c.runner.Machine, WarmUp: c.runner.Rules.WarmUp, Environ: c.runner.Environ}
	}
	return site.OnMachine(c.at.State, c.at.Tag(), runner, q, n, code)
}

func (c siteChoice) close() {
	if c.gpus != nil {
		c.gpus.Close()
	}
}

// A clusterAdapter puts a Cluster into the types of package site, which cannot import these.
type clusterAdapter struct{ Cluster }

var phases = map[Phase]proc.Phase{
	JobPending:   proc.Pending,
	JobRunning:   proc.Running,
	JobExited:    proc.Exited,
	JobFailed:    proc.Failed,
	JobCancelled: proc.Cancelled,
	JobLost:      proc.Lost,
	JobUnbegun:   proc.Unbegun,
}

func (c clusterAdapter) Start(job site.Job) { c.Cluster.Start(Job(job)) }
func (c clusterAdapter) Adopt(job site.Job) { c.Cluster.Adopt(Job(job)) }
func (c clusterAdapter) Room() plan.Room    { return plan.Room(c.Cluster.Room()) }

func (c clusterAdapter) Poll() (updates []site.Update) {
	for _, u := range c.Cluster.Poll() {
		phase, known := phases[u.Phase]
		if !known {
			phase = proc.Failed
		}
		status := proc.Status{Token: u.Token, Phase: phase, Reason: u.Reason, ExitCode: u.ExitCode, Began: u.Began, Ended: u.Ended}
		updates = append(updates, site.Update{Status: status, GPUs: u.GPUs})
	}
	return updates
}
