package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A task's directory and logs may be on any mount, so the loop touches them only through package aside.

// machineFault words an error that is no fault of the task and passes by itself. For any other it returns "".
func machineFault(err error) string {
	switch {
	case errors.Is(err, aside.ErrSilent):
		return err.Error() + "; the task starts when it does"
	case isFull(err):
		return fmt.Sprintf("no room for its log (%v); free some space, and the task starts by itself", err)
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return "no file descriptor to spare (see ulimit -n)"
	}
	return ""
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// checkPlaces finds, before any GPU is claimed, a directory that hangs and a
// log that has no room. It returns the task's log, which it names if need be.
func (r *Runner) checkPlaces(t *task, program queue.Program) (log string, err error) {
	h := &t.hitch
	// The loop has just used the state directory, and so the one that holds it.
	if !h.dirAnswered && program.Dir != filepath.Dir(r.at.State) {
		_, err := h.dir.Ask(program.Dir, func() (bool, error) {
			return unix.Statfs(program.Dir, new(unix.Statfs_t)) == nil, nil // a supervisor reports what else is wrong
		})
		if err != nil {
			return "", err
		}
		h.dirAnswered = true
	}

	stateLogs := filepath.Join(r.at.State, "logs")
	log = cmp.Or(program.Log, t.log)
	if program.Log == "" && t.row != nil && t.row.OwnLog {
		log = t.row.Log
	}
	if log == "" && r.config.LogDir == "" {
		log = filepath.Join(stateLogs, fmt.Sprintf("%d.log", t.ID))
	}
	if filepath.Dir(log) == stateLogs && program.ErrLog == "" {
		return log, nil // checkRoom and the attempt's record try that disk
	}

	id, logDir := t.ID, r.config.LogDir
	known := log
	log, err = h.log.Ask(cmp.Or(known, logDir), func() (string, error) {
		if err := cmp.Or(roomFor(cmp.Or(known, logDir)), roomFor(program.ErrLog)); err != nil {
			return "", err
		}
		if known != "" {
			return known, nil
		}
		return takeLog(logDir, id)
	})
	if err == nil && known == "" {
		t.log = log
	}
	return log, err
}

// takeLog names a task's log in a --log-dir. Several queues may share that, so the name is taken exclusively.
func takeLog(dir string, id int64) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%d.log", id)
	for n := 2; ; n++ {
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return f.Name(), f.Close()
		} else if !errors.Is(err, os.ErrExist) {
			return "", err
		}
		name = fmt.Sprintf("%d-%d.log", id, n)
	}
}

// roomFor returns an error if the disk that holds a path, or would hold it, is full.
func roomFor(path string) error {
	for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err != nil || info.Mode().IsRegular() {
			continue
		}
		if !info.IsDir() {
			return nil // such as /dev/null
		}
		if err := checkRoom(path); err != nil {
			return err
		}
		return tryWriting(path)
	}
	return nil
}

// checkRoom finds a full disk before a task does: its output would be lost.
func checkRoom(dir string) error {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < uint64(text.MiB) {
		return fmt.Errorf("%s: %w", dir, unix.ENOSPC)
	}
	return nil
}

// tryWriting finds what a count of free blocks does not show: a quota, or no inode left.
func tryWriting(dir string) error {
	// Where it can, the file has no name, which running tasks might come across.
	f, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		f, err = os.CreateTemp(dir, ".gpuqueue-")
		if err == nil {
			defer os.Remove(f.Name())
		}
	}
	if err == nil {
		_, err = f.Write(make([]byte, 4096))
		err = errors.Join(err, f.Close())
	}
	if cause, _ := errors.AsType[unix.Errno](err); isFull(cause) {
		return fmt.Errorf("%s: %w", dir, cause)
	}
	return nil
}

// tail returns the end of a log, or nothing if that does not answer.
func tail(log string, lines int) []string {
	if log == "" {
		return nil
	}
	last, _ := aside.Do(log, func() ([]string, error) { return text.Tail(log, lines), nil })
	return last
}

// appendLine adds a line to a log that exists. The task can do without it.
func appendLine(log, line string) {
	_ = aside.Run(log, func() {
		if f, err := os.OpenFile(log, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK, 0); err == nil {
			fmt.Fprintf(f, "\n%s\n", line)
			f.Close()
		}
	})
}

// commitAt returns the commit that is checked out in a task's directory, or "".
func commitAt(dir string) string {
	commit, _ := aside.Do(filepath.Join(dir, ".git"), func() (string, error) { return gitCommit(dir), nil })
	return commit
}

// removeLogs removes the logs that gpuqueue named for tasks. It returns the
// tasks that can go: one whose log does not answer stays, for a later prune.
func removeLogs(rows []*ledger.Task, result *Result) []*ledger.Task {
	var silent error
	kept := 0
	rows = slices.DeleteFunc(rows, func(row *ledger.Task) bool {
		if !row.OwnLog {
			return false
		}
		log := row.Log
		err := aside.Run(filepath.Dir(log), func() { os.Remove(log) })
		if err != nil {
			silent = err
			kept++
		}
		return err != nil
	})
	if kept > 0 {
		result.notef("kept %s, since %v; prune again when it does", text.Count(kept, "task"), silent)
	}
	return rows
}
