package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/workcopy"
)

// This file starts an attempt's bash while its start is being committed, since each takes a third of a handoff.
//
// That bash is started as any other, with the attempt's own variables, directory, record and claims.
// But it first waits for a line on a pipe, the gate, and exits if that closes without one. The supervisor
// writes the line where it would otherwise start bash: after the commit, the mark and the last check.
//
// A log shows that its task was started, so until then it has a hidden name.
// Whatever goes wrong on this way, the shell is discarded and the attempt begins the usual way.

// waitAtGate goes before the loader.
const waitAtGate = `read -r -u %[1]d __gq_script || exit; exec %[1]d<&-; `

// shellKeeps is how long a shell may wait at the gate. After that its SECONDS would be off.
const shellKeeps = 250 * time.Millisecond

// actsBeforeTheGate are the variables, by how they start, that make bash run the user's code before the gate, or change the gate.
var actsBeforeTheGate = []string{"BASH_ENV=", "SHELLOPTS=", "BASHOPTS=", "TMOUT=", "LD_PRELOAD=", "LD_AUDIT=", "BASH_FUNC_read", "BASH_FUNC_exit", "BASH_FUNC_exec"}

// suitsAhead reports whether an attempt can have its shell started ahead.
func suitsAhead(s Spec) bool {
	acts := func(variable string) bool {
		return slices.ContainsFunc(actsBeforeTheGate, func(start string) bool { return strings.HasPrefix(variable, start) })
	}
	needsShell := len(s.Argv) == 0
	hasOneLog := s.Log != "" && s.ErrLog == ""
	return needsShell && hasOneLog && s.check() == nil && !workcopy.Wanted(s.Env) && !slices.ContainsFunc(s.Env, acts)
}

// A waitingShell is a bash that stands at the gate.
type waitingShell struct {
	pid       int
	gate      *os.File
	hiddenLog string // "" once the log has its name
	since     time.Time
}

// startAhead returns nil if it cannot start a shell.
func (t *task) startAhead() *waitingShell {
	dir := t.Dir
	bash, err := aside.Do(dir, func() (string, error) { return findBash(), checkDir(dir) })
	if err != nil {
		return nil
	}

	var ends [2]int
	if unix.Pipe2(ends[:], unix.O_CLOEXEC) != nil {
		return nil
	}
	waitOn := os.NewFile(uintptr(ends[0]), "the gate")
	defer waitOn.Close()
	w := &waitingShell{gate: os.NewFile(uintptr(ends[1]), "the gate"), since: time.Now()}

	// One that a crash has left is used again by the same task's next start.
	w.hiddenLog = filepath.Join(filepath.Dir(t.Log), "."+filepath.Base(t.Log))
	log, err := open(w.hiddenLog, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_APPEND|unix.O_NOFOLLOW, 0o666)
	if err == nil {
		defer log.Close()
		w.pid, err = t.start(&startFiles{stdout: log, stderr: log, bash: bash, gate: waitOn})
	}
	if err != nil {
		w.discard()
		return nil
	}
	return w
}

func (w *waitingShell) isStale() bool { return time.Since(w.since) > shellKeeps }

// nameLog gives the log its name, unless a file has that.
func (w *waitingShell) nameLog(path string) error {
	err := unix.Renameat2(unix.AT_FDCWD, w.hiddenLog, unix.AT_FDCWD, path, unix.RENAME_NOREPLACE)
	if err == nil {
		w.hiddenLog = ""
	}
	return err
}

// discard ends a shell that has not passed the gate.
func (w *waitingShell) discard() {
	w.gate.Close()
	if w.pid != 0 {
		_ = unix.Kill(w.pid, unix.SIGKILL) // it is this process's child, so the id is still its own
		wait(w.pid)
	}
	if w.hiddenLog != "" {
		os.Remove(w.hiddenLog)
	}
}

func (t *task) discardShell() {
	if t.shell != nil {
		t.shell.discard()
		t.shell = nil
	}
}

// openGate lets the waiting shell run the task, and returns its id. After an error nothing has run.
func (t *task) openGate() (pid int, err error) {
	if _, err := t.shell.gate.WriteString("\n"); err != nil {
		return 0, &setback{Status{Phase: Pending, Reason: "its shell was killed before it began"}}
	}
	pid = t.shell.pid
	t.shell.gate.Close()
	t.shell = nil
	return pid, nil
}
