package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/text"
)

const (
	// upkeep is how often a running task's claims are looked after.
	upkeep = time.Second
	// stragglers is how long the likes of tee in >(tee log) may outlast the shell without counting as leftovers.
	stragglers = 50 * time.Millisecond
)

// loader makes bash run the script on a descriptor. As an argument, a script
// could not exceed 128 KiB, and ps would show its secrets to every user.
const loader = `IFS= read -rd '' -u %[1]d __gq_script || :; exec %[1]d<&-; eval "unset -v __gq_script; $__gq_script"`

// A task is an order that a supervisor is serving.
type task struct {
	order
	hold  hold
	state record
	gone  <-chan struct{} // closed when all its processes have ended

	stdout, stderr *os.File
	unfit          error // why the shell cannot be started
}

// serve sees one attempt through, and reports whether the supervisor can take another.
func (s *supervisor) serve(o order) (again bool, err error) {
	t := &task{order: o, hold: newHold(o.Claims, o.Markers)}
	t.state = record{Status: Status{Phase: Running, Began: time.Now()}, Supervisor: s.self, Grace: o.Grace}
	t.unfit = t.openLogs()
	if errors.Is(t.unfit, unix.ENOSPC) || errors.Is(t.unfit, unix.EDQUOT) {
		err = t.unfit // not the task's fault, so it is given back to be tried again
	} else {
		// The mark comes first: a crash then leaves a task lost, where the other order could run it twice.
		err = writeRecord(t.record, t.state)
	}
	if err != nil {
		s.tell(record{Status: Status{Phase: Pending, Reason: err.Error()}})
		return false, err
	}
	crash.At("supervisor-marked")
	s.run(t)
	t.script.Close()
	t.closeLogs()
	t.state.Ended = time.Now()
	crash.At("supervisor-ended")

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
		return true, nil
	}

	saved := make(chan struct{})
	go func() {
		defer close(saved)
		if unsaved != nil {
			t.insist()
		}
		syncRecord(t.record.Name())
	}()
	s.linger(t)
	<-saved
	return false, nil
}

// insist saves a result that the disk refused, as a full one that copies on
// write does. It gives up only when the record has been forgotten.
func (t *task) insist() {
	defer unlock(t.record)
	for {
		err := writeRecord(t.record, t.state)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return
		}
		time.Sleep(upkeep)
	}
}

// run starts the shell and returns when the task is over, with the outcome in t.state.
func (s *supervisor) run(t *task) {
	if stopRequested(t.record) {
		t.state.Status = Status{Phase: Cancelled}
		return
	}
	pid, err := t.startShell()
	if err != nil {
		t.state.Status = Status{Phase: Failed, Reason: err.Error()}
		return
	}
	crash.At("supervisor-started")
	s.tell(t.state)

	var exit <-chan int
	exit, t.gone = reap(pid)
	s.await(t, exit)
	if t.state.Phase == Exited {
		select {
		case <-t.gone:
			return
		case <-time.After(stragglers):
		}
		if t.state.Lingers = *t.state.ExitCode == 0; t.state.Lingers {
			return
		}
	}
	t.hold.during(func() { terminate(descendants, t.Grace, t.gone) })
	if t.state.ExitCode == nil {
		t.state.ExitCode = new(<-exit)
	}
}

// await returns when the shell has exited or must be stopped, and sets the phase that says which.
func (s *supervisor) await(t *task, exit <-chan int) {
	tick := time.NewTicker(upkeep)
	defer tick.Stop()
	limit := after(t.Limit)
	over := make(chan struct{})
	defer close(over)
	stop := s.watchForStop(t.record, over)

	for t.state.Phase == Running {
		select {
		case code := <-exit:
			t.state.Phase, t.state.ExitCode = Exited, &code
		case <-limit:
			t.state.Phase, t.state.Reason = Failed, timedOut(t.Limit)
		case <-stop:
			t.state.Phase = Cancelled
		case <-tick.C:
			t.hold.restore()
		}
	}
}

// watchForStop reads the record when woken, and every second for a request from
// another host. It does so aside: the time limit must hold while a file server is away.
func (s *supervisor) watchForStop(record *os.File, over <-chan struct{}) <-chan struct{} {
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-over:
				return
			case <-s.wake:
			case <-time.After(upkeep):
			}
			if stopRequested(record) {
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

// openLogs looks at the directory first, which a log inside it would create.
func (t *task) openLogs() (err error) {
	if err := checkDir(t.Dir); err != nil {
		return err
	}
	t.stdout, err = openLog(t.Log)
	if t.stderr = t.stdout; err == nil && t.ErrLog != "" {
		t.stderr, err = openLog(t.ErrLog)
	}
	return err
}

// closeLogs may be called again, and for logs that were never opened.
func (t *task) closeLogs() {
	t.stdout.Close()
	t.stderr.Close()
}

func (t *task) startShell() (int, error) {
	if t.unfit != nil {
		return 0, t.unfit
	}
	defer t.closeLogs()
	held, err := bequeath(append([]*os.File{t.record}, t.Claims...)...)
	defer closeAll(held)
	if err != nil {
		return 0, err
	}
	// If the program cannot be started, nothing has run, and bash knows what to do or say.
	if len(t.Argv) > 0 {
		if path := findDirect(t.Argv[0], t.Env); path != "" {
			if pid, err := t.fork(path, t.Argv, overlay(append(t.Env, "_="+path))); err == nil {
				return pid, nil
			}
		}
	}
	fds, err := bequeath(t.script)
	defer closeAll(fds)
	if err != nil {
		return 0, err
	}
	bash, err := exec.LookPath("bash")
	if err != nil {
		bash = "/bin/bash"
	}
	// Without --norc, bash reads ~/.bashrc when it believes that sshd started it.
	pid, err := t.fork(bash, []string{"bash", "--norc", "-c", fmt.Sprintf(loader, fds[0])}, t.Env)
	if errors.Is(err, unix.E2BIG) {
		return 0, errors.New("cannot start bash: the task's variables are too large; pass the data in a file")
	} else if err != nil {
		return 0, fmt.Errorf("cannot start %s: %w; tasks need bash on the runner's PATH", bash, err)
	}
	return pid, nil
}

func (t *task) fork(path string, argv, env []string) (int, error) {
	return syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Dir:   t.Dir,
		Env:   env,
		Files: []uintptr{0, t.stdout.Fd(), t.stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

// checkDir tells a bad directory from a missing program, which ForkExec reports alike.
func checkDir(dir string) error {
	if err := unix.Access(dir+"/.", unix.X_OK); err != nil {
		return fmt.Errorf("cannot enter the directory %s: %w; create it or change dir", dir, err)
	}
	return nil
}

func openLog(path string) (*os.File, error) {
	if path == "" {
		path = os.DevNull
	}
	// O_NONBLOCK is for the open alone, which a FIFO with no reader would hang.
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_APPEND | unix.O_NONBLOCK
	f, err := open(path, flags, 0o666)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(filepath.Dir(path), 0o777); err == nil {
			f, err = open(path, flags, 0o666)
		}
	}
	if err == nil {
		if err = unix.SetNonblock(int(f.Fd()), false); err == nil {
			return f, nil
		}
		f.Close()
	}
	return nil, fmt.Errorf("cannot write the log: %w; choose another with log or --log-dir", err)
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
			place[name], kept = len(kept), append(kept, v)
		}
	}
	return kept
}
