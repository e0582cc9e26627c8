package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/leftovers"
	"gpuqueue/internal/signals"
	"gpuqueue/internal/terms"
	"gpuqueue/internal/text"
	"gpuqueue/internal/workcopy"
)

const (
	// upkeep is how often a running task's claims are looked after.
	upkeep = time.Second
	// stragglers is how long the likes of tee in >(tee log) may outlast the shell without counting as leftovers.
	stragglers = 50 * time.Millisecond
)

// A task is an order that a supervisor is serving.
type task struct {
	order
	hold  hold
	state record
	stop  <-chan struct{} // closed when a stop has been requested
	gone  <-chan struct{} // closed when all its processes have ended
	copy  *workcopy.Copy  // nil unless it runs a snapshot
	shell *waitingShell   // nil unless one was started ahead, and still waits

	terms     terms.Terms      // those in force
	amended   chan terms.Terms // the latest that were read, until they are heeded
	deafShell bool             // see saveRequest
}

// serve sees one attempt through, and reports whether the supervisor can take another.
func (s *supervisor) serve(t *task) (again bool, err error) {
	t.state = record{Status: Status{Phase: Running}, Supervisor: s.self, Grace: t.Grace, Heeds: true}
	t.terms.Limit = t.Limit
	t.amended = make(chan terms.Terms, 1)
	over := make(chan struct{})
	t.stop = s.watch(t.record, t.amended, over)

	pid, err := s.begin(t)
	t.script.Close()
	if back, ok := errors.AsType[*setback](err); ok {
		t.leaveCopy()
		s.giveBack(t, back.Status)
		return false, err
	}
	switch {
	case errors.Is(err, errStopped):
		t.state.Status = Status{Phase: Cancelled}
	case err != nil:
		t.state.Status = Status{Phase: Failed, Reason: err.Error()}
	default:
		s.run(t, pid)
	}
	close(over)
	t.state.Ended = time.Now()
	crash.At("supervisor-ended")
	t.leaveCopy() // before the result, which lets other tasks start
	defer t.awaitCopy()
	return s.conclude(t), nil
}

// giveBack returns an attempt that has not begun. The supervisor then exits.
func (s *supervisor) giveBack(t *task, status Status) {
	if !t.state.Began.IsZero() {
		_ = writeRecord(t.record, record{Status: Status{Phase: Pending}}) // a mark that stays is safe: the task is then lost
	}
	if status.Phase == Unbegun {
		if stopRequested(t.record) {
			status = Status{Phase: Cancelled}
		}
		// A thread that hangs can keep the descriptors open beyond the exit.
		t.hold.release()
		unlock(t.record)
	}
	s.tell(record{Status: status, Lingers: true})
}

// conclude saves and tells a result, and reports whether the supervisor can take another attempt.
func (s *supervisor) conclude(t *task) (again bool) {
	unsaved := writeRecord(t.record, t.state)
	crash.At("supervisor-saved")
	if !t.state.Lingers {
		t.hold.release()
	}
	crash.At("supervisor-released")
	if unsaved == nil {
		unlock(t.record)
		t.record.Close()
	}
	t.state.Lingers = t.state.Lingers || unsaved != nil
	s.tell(t.state)
	crash.At("supervisor-told")
	if !t.state.Lingers {
		return true
	}

	saved := make(chan struct{})
	go func() {
		defer close(saved)
		if unsaved != nil {
			t.keepSaving()
		}
		syncRecord(t.record.Name())
	}()
	s.linger(t)
	<-saved
	return false
}

// keepSaving saves a result that the disk refused, as a full one that copies on
// write does. It gives up only when the record has been forgotten.
func (t *task) keepSaving() {
	defer unlock(t.record)
	for {
		err := writeRecord(t.record, t.state)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return
		}
		time.Sleep(upkeep)
	}
}

// run returns when a task that has begun is over, with the outcome in t.state.
func (s *supervisor) run(t *task, pid int) {
	crash.At("supervisor-started")
	s.tell(t.state)

	var exit <-chan int
	exit, t.gone = reap(pid)
	t.await(pid, exit)
	defer t.stopContainers(time.Now().Add(t.Grace))
	if t.state.Phase == Exited {
		select {
		case <-t.gone:
			return
		case <-time.After(stragglers):
		}
		t.state.Lingers = *t.state.ExitCode == 0 && !slices.Contains(t.Env, leftovers.Stop)
		if t.state.Lingers {
			return
		}
	}
	crash.At("supervisor-stopping")
	t.hold.during(t.stopProcesses)
	if t.state.ExitCode == nil {
		t.state.ExitCode = new(<-exit)
	}
}

// stopProcesses ends what is left of a task. One that gives way, or whose time is up, is told to save first.
func (t *task) stopProcesses() {
	if t.state.Phase == Exited || !t.terms.SavesFirst(time.Since(t.state.Began)) {
		terminate(descendants, signals.Ranks, t.Grace, t.gone)
		return
	}
	request := saveRequest{signal: signals.Named(t.terms.Signal), find: descendants, env: t.Env, deafShell: t.deafShell}
	request.carryOut(t.Grace, t.gone)
}

// await returns when the shell has exited or must be stopped, and sets the phase that says which.
func (t *task) await(pid int, exit <-chan int) {
	tick := time.NewTicker(upkeep)
	defer tick.Stop()
	times := clock{began: t.state.Began}
	times.heed(t.terms)

	for t.state.Phase == Running {
		select {
		case code := <-exit:
			t.exited(code)
		case t.terms = <-t.amended:
			times.heed(t.terms)
		case <-times.limit:
			t.state.Phase = Failed
			t.state.Reason = timedOut(t.terms.Limit)
		case <-times.lease:
			t.lapse()
		case <-t.stop:
			t.state.Phase = Cancelled
		case <-tick.C:
			t.hold.restore()
		}
	}
	if t.state.Phase != Cancelled {
		return
	}

	// The terms that came with the request say what kind it is.
	select {
	case t.terms = <-t.amended:
	default:
	}
	t.terms.GivesWay = t.terms.GivesWay || t.state.Reason == runnerGone

	// A task that has ended before any signal keeps its result, or it would run again.
	if hasExited(pid) {
		t.exited(<-exit)
	}
}

func (t *task) exited(code int) {
	t.state.Phase = Exited
	t.state.Reason = ""
	t.state.ExitCode = &code
}

// lapse has a task give way whose lease has run out. The record says so first, in case the
// supervisor is killed. A file server that is away may be the very cause, and is not waited for.
func (t *task) lapse() {
	t.state.Phase = Cancelled
	t.state.Reason = runnerGone

	written := make(chan error, 1)
	go func() { written <- writeLapse(t.record) }()
	select {
	case <-written:
	case <-time.After(upkeep):
	}
}

// watch reads the record when woken, and every second for a request from another host. It passes on the terms,
// and closes stop after a request to stop. It does so aside: the time limit must hold while a file server is away.
func (s *supervisor) watch(record *os.File, amended chan terms.Terms, over <-chan struct{}) <-chan struct{} {
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-over:
				return
			case <-s.wake:
			case <-time.After(upkeep):
			}
			r, _ := readRecord(record) // what cannot be read asks for nothing
			if r.terms != nil {
				select {
				case <-amended: // these were never heeded, and are out of date
				default:
				}
				amended <- *r.terms
			}
			if r.stopped {
				close(stop)
				return
			}
		}
	}()
	return stop
}

// after is time.After, except that a limit of 0 never comes.
func after(limit time.Duration) <-chan time.Time {
	if limit <= 0 {
		return nil
	}
	return time.After(limit)
}

func timedOut(limit time.Duration) string {
	return "timed out: it reached its time limit of " + text.Limit(limit)
}

// environment is what the task's first process gets. PWD keeps the directory's name where that is a symlink.
func (s Spec) environment() []string {
	if !filepath.IsAbs(s.Dir) {
		return overlay(s.Env)
	}
	return overlay(slices.Concat(s.Env, []string{"PWD=" + s.Dir}))
}

// overlay keeps the last value of each variable.
func overlay(env []string) []string {
	place := make(map[string]int, len(env))
	kept := make([]string, 0, len(env))
	for _, v := range env {
		name, _, _ := strings.Cut(v, "=")
		if i, seen := place[name]; seen {
			kept[i] = v
		} else {
			place[name] = len(kept)
			kept = append(kept, v)
		}
	}
	return kept
}
