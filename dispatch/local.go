package dispatch

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"gpuqueue/proc"
)

// local is the Backend that runs jobs on this machine.
type local struct {
	pool   *proc.Pool
	unsent error // requests to stop that could not be made, for Close to report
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
	return &local{pool: pool}, nil
}

// reserve makes room for a job's result before its start is committed, and on
// success takes over the claims. Forget undoes it.
func (l *local) reserve(token string, claims []*os.File, markers []string) error {
	return l.pool.Reserve(token, claims, markers)
}

// adoptRemote is Adopt for a job on another host.
func (l *local) adoptRemote(token string) { l.pool.AdoptRemote(token) }

// sweep drops the results of ended jobs that are not in keep.
func (l *local) sweep(keep map[string]bool) {
	_ = l.pool.Sweep(keep) // what stays costs a block, until the next sweep
}

func (l *local) Start(job Job) {
	l.pool.Start(proc.Spec{
		Token:  job.Token,
		Script: job.Program.Script,
		Argv:   job.Program.Argv,
		Dir:    job.Program.Dir,
		Env:    slices.Concat(job.Environ, job.Program.Env),
		Log:    job.Program.Log,
		ErrLog: job.Program.ErrLog,
		Limit:  job.Options.Time,
		Grace:  job.Grace,
	})
}

func (l *local) Poll() []Update {
	var updates []Update
	for _, s := range l.pool.Poll() {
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

func (l *local) Adopt(job Job)            { l.pool.Adopt(job.Token) }
func (l *local) Forget(token string)      { l.pool.Forget(token) }
func (l *local) Changed() <-chan struct{} { return l.pool.Changed() }

func (l *local) Close() error {
	l.pool.Close()
	return l.unsent
}
