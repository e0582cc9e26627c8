package proc

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/signals"
)

// An identity names one process for a whole boot, which its id alone does not.
type identity struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"` // in clock ticks since the boot
}

// A process is a living entry of /proc.
type process struct {
	identity
	parent, session int
}

func readProcess(pid int) (p process, alive bool) {
	fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	defer unix.Close(fd)
	var buf [1024]byte
	n, _ := unix.Read(fd, buf[:])
	stat := buf[:max(n, 0)]
	// The name, in parentheses, may hold anything. Fields count from the one after it.
	const state, parent, session, threads, start = 0, 1, 3, 17, 19
	fields := strings.SplitN(string(bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:])), " ", start+2)
	if len(fields) <= start || fields[state] == "Z" && fields[threads] == "1" {
		return p, false
	}
	p.PID = pid
	p.parent, _ = strconv.Atoi(fields[parent])
	p.session, _ = strconv.Atoi(fields[session])
	p.Start, _ = strconv.ParseUint(fields[start], 10, 64)
	return p, true
}

// hasExited reports whether a child has ended, whether or not reap has collected it yet.
func hasExited(pid int) bool {
	var info unix.Siginfo
	err := unix.Waitid(unix.P_PID, pid, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil)
	return errors.Is(err, unix.ECHILD) || err == nil && info.Signo != 0
}

func allProcesses() []process {
	entries, _ := os.ReadDir("/proc")
	all := make([]process, 0, len(entries))
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			if p, alive := readProcess(pid); alive {
				all = append(all, p)
			}
		}
	}
	return all
}

// signal reports false if the process has ended. Where the kernel has pidfds,
// os.Process uses one, and the id cannot change hands after the check.
func (id identity) signal(signals ...syscall.Signal) bool {
	handle, _ := os.FindProcess(id.PID) // never fails on Linux
	defer func() { _ = handle.Release() }()
	if now, alive := readProcess(id.PID); !alive || now.identity != id {
		return false
	}
	for _, s := range signals {
		_ = handle.Signal(s) // it has just ended, or runs as another user and must be waited for
	}
	return true
}

// family returns the roots and their descendants, parents before children.
func family(all []process, isRoot func(process) bool) []process {
	children := map[int][]process{}
	for _, p := range all {
		children[p.parent] = append(children[p.parent], p)
	}
	var members []process
	var visit func(parent int, inside bool)
	visit = func(parent int, inside bool) {
		list := children[parent]
		delete(children, parent) // a scan is no snapshot, and could show a cycle
		for _, p := range list {
			member := inside || isRoot(p)
			if member {
				members = append(members, p)
			}
			visit(p.PID, member)
		}
	}
	listed := make(map[int]bool, len(all))
	for _, p := range all {
		listed[p.PID] = true
	}
	for _, p := range all {
		if !listed[p.parent] {
			visit(p.parent, false)
		}
	}
	return members
}

// descendants lists all that this process has started, provided that it is a subreaper.
func descendants() []process {
	self := os.Getpid()
	return family(allProcesses(), func(p process) bool { return p.parent == self })
}

// A sparing names the processes that get no TERM for as long as their parents live.
type sparing func([]signals.Process, syscall.Signal) map[int]bool

// terminate sends TERM to the processes that find lists, and KILL after the
// grace. It returns when gone is closed or, without gone, when none is listed.
func terminate(find func() []process, spare sparing, grace time.Duration, gone <-chan struct{}) {
	deadline := time.Now().Add(grace)
	asked := map[identity]bool{}
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		members := find()
		if len(members) == 0 && gone == nil {
			return
		}
		first := len(asked) == 0
		left := time.Until(deadline)
		var spared map[int]bool
		if first && len(members) > 1 {
			spared = spare(describe(members), unix.SIGTERM)
		}
		listed := map[int]bool{}
		for _, p := range members {
			listed[p.PID] = true
			switch {
			case spared[p.PID]:
				p.signal(unix.SIGCONT)
			case left <= 0 && !first:
				p.signal(unix.SIGKILL)
			// After the first round only orphans get TERM. A new child of a living process may be part of its clean-up.
			case !asked[p.identity] && (first || !listed[p.parent]):
				asked[p.identity] = true
				p.signal(unix.SIGTERM, unix.SIGCONT)
			}
		}
		if left > 0 && left < pause {
			pause = left
		}
		select {
		case <-gone:
			return
		case <-time.After(pause):
		}
	}
}

// reap collects this process's children. It sends the exit code of one, and closes gone when none is left.
func reap(pid int) (exit <-chan int, gone <-chan struct{}) {
	code := make(chan int, 1)
	none := make(chan struct{})
	go func() {
		defer close(none)
		for {
			var status unix.WaitStatus
			child, err := unix.Wait4(-1, &status, unix.WALL, nil)
			switch {
			case errors.Is(err, unix.ECHILD):
				return
			case err == nil && child == pid:
				code <- exitCode(status)
				pid = 0 // the id is free for another descendant
			}
		}
	}()
	return code, none
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
