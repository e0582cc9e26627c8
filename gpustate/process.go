package gpustate

import (
	"bytes"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"gpuqueue/internal/text"

	"golang.org/x/sys/unix"
)

const nobody = -1 // the owner of a process that /proc does not show

// A process is a Process with what /proc says of it. Its Queue and Task are
// what its environment says, whether or not such a claim exists.
type process struct {
	Process
	uid     int
	byHand  bool  // it is this user's, and plainly not a task's
	lineage []int // it and its ancestors, as far as the one that named its task
}

// trace finds a process's owner and task. Reading /proc can block on a process
// that is stuck in the driver, so this is part of the call to the driver.
func (p *process) trace() {
	uid, parent := status(p.PID)
	p.uid = uid
	if uid == nobody {
		return
	}
	p.User = text.User(uid)
	// A process may have cleared or overwritten its environment, so its ancestors are asked too.
	for pid, depth := p.PID, 0; uid == os.Geteuid() && depth < 32; depth++ {
		p.lineage = append(p.lineage, pid)
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		if id, err := strconv.ParseInt(field(environ, "\x00", "GPUQUEUE_TASK_ID="), 10, 64); err == nil {
			p.Queue = field(environ, "\x00", "GPUQUEUE_QUEUE=")
			p.Task = id
			p.byHand = false
			return
		}
		if depth == 0 {
			p.byHand = len(environ) > 0 // a dying process has none
		}
		pid = parent
		uid, parent = status(pid)
	}
}

// status returns a process's real user and its parent.
func status(pid int) (uid, parent int) {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if _, err := fmt.Sscan(field(data, "\n", "Uid:")+" ", &uid); err != nil {
		return nobody, 0
	}
	_, _ = fmt.Sscan(field(data, "\n", "PPid:"), &parent) // 0 ends the search
	return uid, parent
}

// isMPSServer reports whether a process is the server of NVIDIA's Multi-Process Service.
func isMPSServer(pid int) bool {
	arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	program, _, _ := bytes.Cut(arguments, []byte{0})
	return filepath.Base(string(program)) == "nvidia-cuda-mps-server"
}

// exists reports whether a process lives. Unlike /proc, it also finds those that hidepid hides.
func exists(pid int) bool {
	_, err := unix.Getpgid(pid)
	return pid > 0 && err == nil
}

func field(data []byte, separator, prefix string) string {
	for entry := range bytes.SplitSeq(data, []byte(separator)) {
		if value, ok := bytes.CutPrefix(entry, []byte(prefix)); ok {
			return string(value)
		}
	}
	return ""
}

func userID(name string) (int, error) {
	if uid, err := strconv.Atoi(name); err == nil && uid >= 0 {
		return uid, nil
	}
	u, err := user.Lookup(name)
	if err != nil {
		return 0, fmt.Errorf("--user %q: there is no such account; give a user's name or number", name)
	}
	return strconv.Atoi(u.Uid)
}
