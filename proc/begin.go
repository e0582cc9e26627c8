package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
)

const (
	// openWithin is how long a task's directory, logs and program may take to answer.
	openWithin = 10 * time.Second
	// markLasts is how far the time in the mark may be from the true start.
	markLasts = 500 * time.Millisecond
)

// loader makes bash run the script on a descriptor. As an argument, a script
// could not exceed 128 KiB, and ps would show its secrets to every user.
//
// bash reads all of the script into a variable, closes the descriptor, and evaluates
// the text after unsetting the variable, so that the task inherits neither.
const loader = `IFS= read -rd '' -u %[1]d __gq_script || :; exec %[1]d<&-; eval "unset -v __gq_script; $__gq_script"`

// scriptVariable is the loader's, and shows in the arguments of a task's own shell.
const scriptVariable = "__gq_script"

// A setback keeps an attempt from beginning, and is no fault of the task. Its
// phase is Pending if another supervisor should try, and Unbegun if the claims must go.
type setback struct{ Status }

func (s *setback) Error() string { return s.Reason }

// errStopped ends an attempt that was stopped before its first process.
var errStopped = errors.New("stopped")

// asSetback turns an error into a setback if it tells of something that the machine lacks.
func asSetback(err error) error {
	cause, _ := errors.AsType[syscall.Errno](err)
	switch cause {
	case unix.ENOSPC, unix.EDQUOT:
		return &setback{Status{Phase: Unbegun, Reason: "no room for its log: " + cause.Error()}}
	case unix.EAGAIN, unix.ENOMEM, unix.EMFILE, unix.ENFILE:
		return &setback{Status{Phase: Pending, Reason: shortage(err)}}
	}
	return err
}

// shortage says what the machine lacks to start a process.
func shortage(err error) string {
	cause, _ := errors.AsType[syscall.Errno](err)
	switch cause {
	case unix.EAGAIN:
		return "no process to spare (see ulimit -u)"
	case unix.ENOMEM:
		return "no memory to spare for a process"
	case unix.EMFILE, unix.ENFILE:
		return "no file descriptor to spare (see ulimit -n)"
	}
	return err.Error()
}

// begin starts the task's first process. After an error nothing has run.
func (s *supervisor) begin(t *task) (pid int, err error) {
	if t.shell != nil {
		defer t.discardShell()
		return s.beginWith(t, t.openGate)
	}
	if err := t.enterCopy(); err != nil {
		return 0, err
	}

	var files startFiles
	opened := make(chan error, 1)
	go func() { opened <- files.open(t.Spec) }()
	select {
	case err = <-opened:
	case <-t.stop:
		return 0, &setback{Status{Phase: Unbegun}}
	case <-time.After(openWithin):
		return 0, &setback{Status{Phase: Unbegun, Reason: "its directory, its log or its PATH does not answer"}}
	}
	defer files.close()
	if err != nil {
		return 0, asSetback(err)
	}
	return s.beginWith(t, func() (int, error) { return t.start(&files) })
}

// beginWith marks the attempt as begun and, unless it is stopped or late, calls start.
func (s *supervisor) beginWith(t *task, start func() (int, error)) (pid int, err error) {
	// The mark comes first: a crash then leaves a task lost, where the other order could run it twice.
	t.state.Began = time.Now()
	if err := writeRecord(t.record, t.state); err != nil {
		return 0, &setback{Status{Phase: Pending, Reason: err.Error()}}
	}
	crash.At("supervisor-marked")
	r, _ := readRecord(t.record) // what cannot be read asks for nothing
	if r.stopped {
		return 0, errStopped
	}
	if r.terms != nil {
		t.terms = *r.terms
		t.deafShell = t.terms.Signal != "" && !namesSignal(t.script, t.terms.Signal)
	}

	// This comes last, since each step above may have waited for a file server.
	if !s.inTime(t.beginBy) {
		return 0, &setback{Status{Phase: Unbegun}}
	}
	pid, err = start()
	if err != nil {
		return 0, asSetback(err)
	}

	// Others count the time limit from the mark.
	if time.Since(t.state.Began) > markLasts {
		t.state.Began = time.Now()
		_ = writeRecord(t.record, t.state) // the old mark still says that it has begun
	}
	return pid, nil
}

// startFiles are what a start needs from file systems, any of which may hang.
type startFiles struct {
	stdout, stderr *os.File
	direct         string // the program, if it can do without bash
	bash           string
	gate           *os.File // for bash to wait on, or nil; see ahead.go
}

// open checks the directory before it opens the logs, since a log inside a missing directory would create it.
func (files *startFiles) open(s Spec) (err error) {
	if err := checkDir(s.Dir); err != nil {
		return err
	}
	if len(s.Argv) > 0 {
		files.direct = findDirect(s.Argv[0], s.Env)
	}
	if files.direct == "" {
		files.bash = findBash()
	}
	files.stdout, err = openLog(s.Log)
	files.stderr = files.stdout
	if err == nil && s.ErrLog != "" {
		files.stderr, err = openLog(s.ErrLog)
	}
	return err
}

// close may be called even if the logs were never opened.
func (files *startFiles) close() {
	files.stdout.Close()
	files.stderr.Close()
}

func (t *task) start(files *startFiles) (int, error) {
	held, err := passOn(slices.Concat([]*os.File{t.record}, t.Claims)...)
	defer closeAll(held)
	if err != nil {
		return 0, err
	}
	// If the program cannot be started, nothing has run, and bash knows what to do or say.
	if files.direct != "" {
		if pid, err := t.fork(files, files.direct, t.Argv, overlay(append(t.Env, "_="+files.direct))); err == nil {
			return pid, nil
		}
		files.bash = findBash()
	}

	fds, err := passOn(t.script)
	defer closeAll(fds)
	if err != nil {
		return 0, err
	}
	command := fmt.Sprintf(loader, fds[0])
	if files.gate != nil {
		gates, err := passOn(files.gate)
		defer closeAll(gates)
		if err != nil {
			return 0, err
		}
		command = fmt.Sprintf(waitAtGate, gates[0]) + command
	}
	// Without --norc, bash reads ~/.bashrc when it believes that sshd started it.
	pid, err := t.fork(files, files.bash, []string{"bash", "--norc", "-c", command}, t.Env)
	if errors.Is(err, unix.E2BIG) {
		return 0, errors.New("cannot start bash: the task's variables are too large; pass the data in a file")
	}
	if err != nil {
		return 0, fmt.Errorf("cannot start %s: %w; tasks need bash on the runner's PATH", files.bash, err)
	}
	return pid, nil
}

func (t *task) fork(files *startFiles, path string, argv, env []string) (int, error) {
	return syscall.ForkExec(path, argv, &syscall.ProcAttr{
		Dir:   t.Dir,
		Env:   env,
		Files: []uintptr{0, files.stdout.Fd(), files.stderr.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
}

func findBash() string {
	if path, err := exec.LookPath("bash"); err == nil {
		return path
	}
	return "/bin/bash"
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
