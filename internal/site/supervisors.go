package site

import (
	"errors"
	"fmt"
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/proc"
)

// supervisors run jobs on this machine.
type supervisors struct {
	pool   *proc.Pool
	unsent error // requests to stop that could not be made, for Close to report

	// By token:
	holds  map[string]*gpustate.Hold // of jobs that are reserved and not yet started
	limits map[string]*timeLimit
}

// newSupervisors keeps results in dir. A runner wants it warm, with supervisors
// started ahead; environ is their own environment, and holds no secrets.
func newSupervisors(dir string, warm bool, environ []string) (*supervisors, error) {
	pool, err := proc.NewPool(dir, warm, environ)
	if err != nil {
		return nil, err
	}
	return &supervisors{pool: pool, holds: map[string]*gpustate.Hold{}, limits: map[string]*timeLimit{}}, nil
}

// reserve makes room for a job's result before its start is committed, and on
// success takes over the claim, which is nil without GPUs. Forget undoes it.
func (s *supervisors) reserve(token string, hold *gpustate.Hold) error {
	if hold == nil {
		return s.pool.Reserve(token, nil, nil)
	}
	if err := s.pool.Reserve(token, hold.Files, hold.Markers); err != nil {
		return err
	}
	s.holds[token] = hold
	return nil
}

// adoptRemote is Adopt for a job on another host.
func (s *supervisors) adoptRemote(token string) { s.pool.AdoptRemote(token) }

// sweep drops the results of ended jobs that are not in keep.
func (s *supervisors) sweep(keep map[string]bool) {
	_ = s.pool.Sweep(keep) // what stays costs a block, until the next sweep
}

func specOf(job Job) proc.Spec {
	return proc.Spec{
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
}

func (s *supervisors) Expect(job Job) { s.pool.Expect(specOf(job)) }

func (s *supervisors) Start(job Job) {
	spec := specOf(job)
	// However long the commit or the supervisor takes, the start rests on a young reading.
	if hold := s.holds[job.Token]; hold != nil {
		spec.Confirm = hold.Confirm
		spec.ConfirmAfter = hold.Expires()
		delete(s.holds, job.Token)
	}
	s.noteLimit(job)
	s.pool.Start(spec)
}

func (s *supervisors) Poll() []Update {
	var updates []Update
	for _, status := range s.pool.Poll() {
		if status.Phase == proc.Running {
			s.keepLimit(status.Token, status.Began)
		}
		updates = append(updates, Update{Status: status})
	}
	return updates
}

func (s *supervisors) Stop(token string) {
	if err := s.pool.Stop(token); err != nil {
		s.unsent = errors.Join(s.unsent, fmt.Errorf("stop a task: %w", err))
	}
}

func (s *supervisors) Adopt(job Job) {
	s.noteLimit(job)
	s.pool.Adopt(job.Token)
}

func (s *supervisors) Forget(token string) {
	delete(s.holds, token)
	s.dropLimit(token)
	s.pool.Forget(token)
}

func (s *supervisors) Changed() <-chan struct{} { return s.pool.Changed() }

func (s *supervisors) Close() error {
	for token := range s.limits {
		s.dropLimit(token)
	}
	s.pool.Close()
	return s.unsent
}
