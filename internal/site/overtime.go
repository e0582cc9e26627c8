package site

import "time"

// A supervisor keeps its task's time limit. In case it is dead or stopped, the
// local backend asks for the task's end a little after the limit, as cancel
// does. Nothing more is stored: a task that was stopped after its limit, and that nobody cancelled, ran out of time.

const (
	// overtime is how long after the limit the backend steps in.
	overtime = 2 * time.Second
	// stopAgain spaces its requests. Each may need a process, and there may be none to spare.
	stopAgain = 30 * time.Second
)

// A timeLimit is that of a job on this host.
type timeLimit struct {
	length time.Duration // 0 for none
	began  time.Time     // zero until the job has
	over   chan struct{} // closed when the job needs watching no more; nil until it is watched
}

func (s *supervisors) noteLimit(job Job) {
	if s.limits[job.Token] == nil {
		s.limits[job.Token] = &timeLimit{length: job.Options.Time}
	}
}

// changeLimit watches over a job by another limit.
func (s *supervisors) changeLimit(token string, length time.Duration) {
	old := s.limits[token]
	if old == nil || old.length == length {
		return
	}
	s.dropLimit(token)
	s.limits[token] = &timeLimit{length: length}
	s.keepLimit(token, old.began)
}

// keepLimit watches over a job that has begun.
func (s *supervisors) keepLimit(token string, began time.Time) {
	limit := s.limits[token]
	if limit == nil || limit.over != nil || began.IsZero() {
		return
	}
	limit.began = began
	if limit.length == 0 {
		return
	}
	limit.over = make(chan struct{})

	pause := time.Until(began.Add(limit.length + overtime))
	if pause <= 0 {
		_ = s.pool.Stop(token) // at once, since a command is about to exit
		pause = stopAgain
	}
	go func() {
		for ; ; pause = stopAgain {
			select {
			case <-limit.over:
				return
			case <-time.After(pause):
				_ = s.pool.Stop(token) // the next round tries again
			}
		}
	}()
}

func (s *supervisors) dropLimit(token string) {
	if limit := s.limits[token]; limit != nil && limit.over != nil {
		close(limit.over)
	}
	delete(s.limits, token)
}
