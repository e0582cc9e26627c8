package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/container"
	"gpuqueue/internal/signals"
)

// Run runs argv in the foreground, with the caller's terminal, standard files
// and process group, and passes TERM and HUP on to it. Of spec it uses Dir, Env
// (nil for the caller's), Limit, Grace, Claims and Markers; it ends the claims whatever happens.
//
// The status is the one a shell would give: 128+n for a signal, 127 for a
// command that is not found, 126 for one that cannot run, and 124 for one that
// exits 0 when its time is up. The error, if any, explains it.
//
// Run collects every child of the process, so it must be a program's last job.
func Run(argv []string, spec Spec) (status int, err error) {
	h := newHold(spec.Claims, spec.Markers)
	defer h.release()
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 126, os.NewSyscallError("prctl", err)
	}
	received := make(chan os.Signal, 4)
	for _, s := range []os.Signal{unix.SIGTERM, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT} {
		if !signal.Ignored(s) { // nohup is meant for the command too
			signal.Notify(received, s)
		}
	}
	defer signal.Stop(received)

	before := descendants() // a shell that execs this program leaves it its own children
	pid, status, err := startCommand(argv, spec)
	if err != nil {
		return status, err
	}
	command, _ := readProcess(pid)
	exit, _ := reap(pid)
	limit := after(spec.Limit)
	h.during(func() {
		deadline := time.Time{}
		defer func() {
			if status != 0 {
				container.Stop(spec.Env, cmp.Or(deadline, time.Now().Add(spec.Grace)))
			}
		}()
		for {
			select {
			case status = <-exit:
				return
			case s := <-received:
				if s == unix.SIGTERM || s == unix.SIGHUP { // the terminal sends the others to both
					command.signal(s.(syscall.Signal))
				}
			case <-limit:
				deadline = time.Now().Add(spec.Grace)
				terminate(func() []process { return descendantsBut(before) }, signals.Ranks, spec.Grace, nil)
				status = cmp.Or(<-exit, 124)
				err = errors.New(timedOut(spec.Limit))
				return
			}
		}
	})
	return status, err
}

func descendantsBut(others []process) []process {
	self := os.Getpid()
	return family(allProcesses(), func(p process) bool {
		return p.parent == self && !slices.ContainsFunc(others, func(o process) bool { return o.identity == p.identity })
	})
}

// startCommand returns the command's process id, or the status that stands for the error.
func startCommand(argv []string, spec Spec) (pid, status int, err error) {
	if len(argv) == 0 {
		return 0, 127, errors.New("no command to run")
	}
	if err := checkDir(cmp.Or(spec.Dir, ".")); spec.Dir != "" && err != nil {
		return 0, 126, err
	}
	if spec.Env == nil {
		spec.Env = os.Environ()
	}
	path := argv[0]
	if !slices.Contains([]byte(path), '/') {
		path, err = exec.LookPath(path)
		if err != nil && !errors.Is(err, exec.ErrDot) {
			return 0, 127, fmt.Errorf("%s: command not found", argv[0])
		}
	}
	fds, err := passOn(spec.Claims...)
	defer closeAll(fds)
	if err != nil {
		return 0, 126, err
	}
	attr := &syscall.ProcAttr{Dir: spec.Dir, Env: spec.environment(), Files: []uintptr{0, 1, 2}}
	pid, err = syscall.ForkExec(path, argv, attr)
	if errors.Is(err, unix.ENOEXEC) { // a script without #!, which a shell would run too
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", path}, argv[1:]...), attr)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return 0, 127, fmt.Errorf("%s: %w", argv[0], err)
	}
	if err != nil {
		return 0, 126, fmt.Errorf("%s: %w", argv[0], err)
	}
	return pid, 0, nil
}
