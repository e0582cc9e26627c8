package site

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/claimfile"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/leftovers"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/terms"
	"gpuqueue/internal/tracker"
	"gpuqueue/proc"
)

// A localSite runs tasks on this machine, each under a supervisor.
type localSite struct {
	*supervisors
	*machine.GPUs // nil for a guest

	queue    *state.Queue
	narrator *narrator.Narrator
	tracker  *tracker.Tracker
	strays   *machine.Strays // nil for a guest
	tag      string          // of the queue, as in its claims
	host     string
	boot     string
	renewed  time.Time // when the leases last were
}

// A Runner is what a site needs to start tasks on this machine.
type Runner struct {
	GPUs    *gpustate.Machine
	Machine gpustate.Config
	WarmUp  time.Duration
	Environ []string
}

// OnMachine opens the site of a queue whose tasks run here. dir is its state directory,
// and tag names it in claims. For a guest, r is nil.
func OnMachine(dir, tag string, r *Runner, q *state.Queue, n *narrator.Narrator, code *tracker.Tracker) (Site, error) {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no reboot is seen
	s := &localSite{queue: q, narrator: n, tracker: code, tag: tag, host: thisHost(), boot: strings.TrimSpace(string(boot))}
	results := filepath.Join(dir, "results")

	var err error
	if r == nil {
		s.supervisors, err = newSupervisors(results, false, nil)
		return s, err
	}

	s.GPUs = machine.New(r.GPUs, q, n, tag, r.Machine)
	s.WarmUp = r.WarmUp
	s.strays = s.Strays
	s.supervisors, err = newSupervisors(results, true, machine.WithoutDevices(r.Environ))
	if err != nil {
		return nil, err
	}
	// A ledger that was set aside may know of results that a new one does not.
	if q.Runs() > 1 {
		s.sweep(tokensOf(q.UnderWay()))
	}
	return s, nil
}

func tokensOf(tasks []*state.Task) map[string]bool {
	tokens := map[string]bool{}
	for _, t := range tasks {
		tokens[t.Stored().Token] = true
	}
	return tokens
}

func (s *localSite) Adopt(t *state.Task) state.Whereabouts {
	row := t.Stored()
	switch {
	case row.Cluster:
		return state.Whereabouts{Elsewhere: reason.AtAnotherSite{}, OutOfReach: true}
	case row.Host != s.host:
		s.adoptRemote(row.Token)
		return state.Whereabouts{Elsewhere: reason.OnAnotherHost{Host: row.Host}}
	}
	s.supervisors.Adopt(JobOf(t))
	return state.Whereabouts{}
}

// Sync has nothing to do: Adopt has read each attempt's record.
func (s *localSite) Sync() error { return nil }

func (s *localSite) Start(job Job) {
	if wanted := termsOf(s.queue.Attempt(job.Token)); wanted.Signal != "" || wanted.Lease > 0 {
		_ = s.pool.Amend(job.Token, wanted) // the record has the room, and was written a moment ago
	}
	s.supervisors.Start(job)
}

func (s *localSite) Amend(t *state.Task) error {
	if t.Whereabouts().OutOfReach {
		return errors.New(t.Whereabouts().Elsewhere.String())
	}
	if locks := s.queue.Settings().LockDir; !t.Preemptible && locks.Host == s.host {
		claimfile.EndLoan(locks.Path, s.tag, t.ID)
	}
	token := t.Stored().Token
	err := s.pool.Amend(token, termsOf(t))
	s.changeLimit(token, t.Time)
	return err
}

// renewLeases tells the attempts on borrowed GPUs that a runner still looks after them. It is part of a step, so
// that a runner that hangs renews nothing. Nor does one that could not give them back: on another host, or unable to commit.
func (s *localSite) renewLeases(now time.Time) {
	isRunner := s.GPUs != nil
	if !isRunner || s.queue.Unwritable != nil || now.Sub(s.renewed) < terms.RenewEvery/2 {
		return
	}
	s.renewed = now
	for _, t := range s.queue.UnderWay() {
		if wanted := termsOf(t); wanted.Lease > 0 && t.Whereabouts().Elsewhere == nil {
			wanted.Renewed = now.UnixNano()
			_ = s.pool.Amend(t.Stored().Token, wanted) // if none gets through, the task gives way
		}
	}
}

func (s *localSite) Collect(now time.Time) {
	s.renewLeases(now)
	for _, u := range s.Poll() {
		t := s.queue.Attempt(u.Token)
		switch {
		case t == nil:
		case u.Phase == proc.Pending && u.Reason != "":
			why := reason.CannotBegin{Why: u.Reason}
			if t.Pending() == nil {
				s.narrator.HeldBack(t, why)
			}
			s.queue.SetPending(t, why)
		case u.Phase == proc.Pending || u.Phase == proc.Running:
			s.queue.SetPending(t, nil)
		default:
			row := t.Stored()
			ending := localEnding(u, row, t.Time, now)
			ending.Rebooted = row.Host == s.host && row.Boot != s.boot
			s.tracker.EndAttempt(t, ending, now)
			s.strays.Ended(u.Token)
		}
	}
}

func (s *localSite) Close() error {
	s.strays.Close()
	return s.supervisors.Close()
}

// localEnding reads a supervisor's last word on an attempt that had a time limit, or 0.
func localEnding(u Update, row ledger.Task, limit time.Duration, now time.Time) state.Ending {
	// A supervisor fails a task that it cannot start, or one whose time is up. Only the second has an exit code.
	var failure reason.Reason = reason.CannotStart{Why: u.Reason}
	if u.ExitCode != nil {
		failure = reason.TimedOut{Limit: limit, Why: u.Reason}
	}
	ending := endingOf(u, row, failure)

	switch {
	case u.Phase == proc.Cancelled && u.Reason != "":
		ending.Reason = reason.Cancelled{}
		ending.GaveWay = reason.RunnerGone // a supervisor gives a reason only for a stop of its own
	case u.Phase == proc.Cancelled && !row.Cancelled && row.GivingWay == "" && limit > 0 && ranFor(u, now) >= limit:
		ending.State = state.Failed // see overtime.go
		ending.Reason = reason.TimedOut{Limit: limit}
	case u.Phase == proc.Unbegun && u.Reason != "":
		ending.Reason = reason.CannotBegin{Why: u.Reason + "; trying again"}
	}
	return ending
}

func (s *localSite) Changed() (attempts, claims <-chan struct{}) {
	return s.supervisors.Changed(), s.ClaimsChanged()
}

func (s *localSite) HeldElsewhere() int {
	if s.GPUs == nil {
		return 0
	}
	return s.GPUs.HeldElsewhere()
}

func (s *localSite) RunsHere() bool { return true }

func (s *localSite) Assign(start plan.Start) Assignment {
	at := s.Place(start)
	started := "started"
	if start.Debt.Borrowed {
		started += " on borrowed GPUs"
	}
	env := at.Environment(start.Task.NoMask)
	if start.Loan.Given() {
		env = append(env, leftovers.Stop) // what outlasted the task could not be made to give its GPUs back
	}
	return Assignment{
		Attempt: state.WithDebt(ledger.LastAttempt{
			Host:   s.host,
			Boot:   s.boot,
			Count:  len(start.GPUs),
			GPUs:   at.Indices,
			UUIDs:  at.UUIDs,
			Models: at.Models,
			Port:   at.Port,
			Shared: start.Joins,
		}, start.Debt),
		Env:          env,
		Announcement: started + ": CUDA_VISIBLE_DEVICES=" + at.Visible,
	}
}

// Reserve claims the GPUs, and makes room for the result.
func (s *localSite) Reserve(start plan.Start, a Assignment, now time.Time) error {
	if len(a.Attempt.UUIDs) == 0 {
		return s.reserve(a.Attempt.Token, nil)
	}
	hold, err := s.Claim(start, a.Attempt.UUIDs, now)
	if err != nil {
		return err
	}
	if err := s.reserve(a.Attempt.Token, hold); err != nil {
		hold.Release()
		return err
	}
	return nil
}

// termsOf says what a supervisor must know of a task's attempt under way.
func termsOf(t *state.Task) terms.Terms {
	wanted := terms.Terms{Limit: t.Time, Signal: t.Signal, GivesWay: t.GivesWay()}
	if t.Stored().Borrowed {
		wanted.Lease = terms.Lease
	}
	return wanted
}
