package dispatch

import (
	"errors"
	"fmt"
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/proc"
)

// local is the Backend that runs jobs on this machine.
type local struct {
	pool   *proc.Pool
	unsent error // requests to stop that could not be made, for Close to report

	// By token:
	holds  map[string]*gpustate.Hold // of jobs that are reserved and not yet started
	limits map[string]*timeLimit
}

var _ Backend = (*local)(nil)

var jobPhases = map[proc.Phase]Phase{
	proc.Pending:   JobPending,
	proc.Running:   JobRunning,
	proc.Exited:    JobExited,
	proc.Failed:    JobFailed,
	proc.Cancelled: JobCancelled,
	proc.Lost:      JobLost,
	proc.Unbegun:   JobUnbegun,
}

// newLocal keeps results in dir. A runner wants it warm, with supervisors
// started ahead; environ is their own environment, and holds no secrets.
func newLocal(dir string, warm bool, environ []string) (*local, error) {
	pool, err := proc.NewPool(dir, warm, environ)
	if err != nil {
		return nil, err
	}
	return &local{pool: pool, holds: map[string]*gpustate.Hold{}, limits: map[string]*timeLimit{}}, nil
}

// reserve makes room for a job's result before its start is committed, and on
// success takes over the claim, which is nil without GPUs. Forget undoes it.
func (l *local) reserve(token string, hold *gpustate.Hold) error {
	if hold == nil {
		return l.pool.Reserve(token, nil, nil)
	}
	if err := l.pool.Reserve(token, hold.Files, hold.Markers); err != nil {
		return err
	}
	l.holds[token] = hold
	return nil
}

// adoptRemote is Adopt for a job on another host.
func (l *local) adoptRemote(token string) { l.pool.AdoptRemote(token) }

// sweep drops the results of ended jobs that are not in keep.
func (l *local) sweep(keep map[string]bool) {
	_ = l.pool.Sweep(keep) // what stays costs a block, until the next sweep
}

func (l *local) Start(job Job) {
	spec := proc.Spec{
		Token:  job.Token,
		Script: job.Program.Script,
		Argv:   job.Program.Argv,
		Dir:    job.Program.Dir,
		Env:    slices.Concat(job.Environ, job.Program.Env),
		Log:    job.Program.Log,
		ErrLog: job.Program.ErrLog,
		Limit:  job.Options.Time,
		Grace:  job.Grace,
	}
	// However long the commit or the supervisor takes, the start rests on a young reading.
	if hold := l.holds[job.Token]; hold != nil {
		spec.Confirm = hold.Confirm
		spec.ConfirmAfter = hold.Expires()
		delete(l.holds, job.Token)
	}
	l.noteLimit(job)
	l.pool.Start(spec)
}

func (l *local) Poll() []Update {
	var updates []Update
	for _, s := range l.pool.Poll() {
		if s.Phase == proc.Running {
			l.keepLimit(s.Token, s.Began)
		}
		updates = append(updates, Update{
			Token: s.Token, Phase: jobPhases[s.Phase], Reason: s.Reason, ExitCode: s.ExitCode, Began: s.Began, Ended: s.Ended,
		})
	}
	return updates
}

func (l *local) Stop(token string) {
	if err := l.pool.Stop(token); err != nil {
		l.unsent = errors.Join(l.unsent, fmt.Errorf("stop a task: %w", err))
	}
}

func (l *local) Adopt(job Job) {
	l.noteLimit(job)
	l.pool.Adopt(job.Token)
}

func (l *local) Forget(token string) {
	delete(l.holds, token)
	l.dropLimit(token)
	l.pool.Forget(token)
}

func (l *local) Changed() <-chan struct{} { return l.pool.Changed() }

func (l *local) Close() error {
	for token := range l.limits {
		l.dropLimit(token)
	}
	l.pool.Close()
	return l.unsent
}
