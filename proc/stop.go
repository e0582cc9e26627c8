package proc

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/signals"
)

// wakeSignal makes a supervisor look at its record. To any other process it is harmless.
const wakeSignal = unix.SIGWINCH

// stop asks for the end of an attempt, and returns without waiting for it.
func (p *Pool) stop(token string) error {
	if !validToken(token) {
		return nil
	}
	a := p.attempts[token]
	if a != nil && a.remote {
		a.stopping = true
		_, err := p.visitRemote(a)
		return err
	}

	f, err := p.folder.open(token, unix.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		if a != nil && a.record != nil {
			return writeStop(a.record) // the record has lost its name, but its supervisor still reads it
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	return requestStop(f, p.environ)
}

// requestStop stops an attempt on this host.
func requestStop(f *os.File, environ []string) error {
	held, err := locked(f)
	if err != nil {
		return err
	}
	r, err := readRecord(f)
	if errors.Is(err, errNewer) {
		return err
	}
	if r.Phase.final() || !held && r.Phase != Pending {
		return nil // it has ended, and not by this request
	}
	if err := writeStop(f); err != nil {
		return err
	}
	// A supervisor that is caught writing the record has yet to read the request, or has finished.
	r, _ = readRecord(f)
	if r.Phase != Running || r.Supervisor.signal(wakeSignal, unix.SIGCONT) {
		return nil
	}
	pid, err := spawn(environ, -1, f.Name())
	if err == nil {
		go wait(pid)
	}
	return err
}

// stopOrphans ends a task whose supervisor was killed. Its processes are those
// that inherited the record, all in their sessions, and their descendants.
func stopOrphans(path string) {
	// Each owner that finds the attempt asks again, and a second signal could tear a save.
	if all := stoppersOf(path); len(all) > 0 && all[0].PID != os.Getpid() {
		return
	}

	f, err := folderAt(filepath.Dir(path)).open(filepath.Base(path), unix.O_RDONLY)
	if err != nil {
		return
	}
	defer f.Close()
	r, err := readRecord(f)
	if err != nil || r.Phase != Running || !r.stopped {
		return
	}
	name, err := os.Readlink(fdPath(f))
	if err != nil {
		return
	}
	known := map[identity]bool{} // a process stays the task's when its parent has gone
	containers := orphanedContainers{deadline: time.Now().Add(r.Grace)}
	defer containers.stopped.Wait()
	find := func() []process {
		all := allProcesses()
		sessions := map[int]bool{}
		for _, p := range all {
			if known[p.identity] || inherited(p.PID, name) {
				sessions[p.session] = true
			}
		}
		members := family(all, func(p process) bool { return sessions[p.session] })
		for _, p := range members {
			known[p.identity] = true
		}
		containers.stop(members)
		return members
	}
	if r.terms != nil && (r.lapsed || r.terms.SavesFirst(time.Since(r.Began))) {
		saveRequest{signal: signals.Named(r.terms.Signal), find: find}.carryOut(r.Grace, nil)
	} else {
		terminate(find, signals.Ranks, r.Grace, nil)
	}
}

// stoppersOf returns this user's processes that run stopOrphans for a record, the oldest first.
func stoppersOf(path string) []process {
	stoppers := slices.DeleteFunc(allProcesses(), func(p process) bool {
		dir := "/proc/" + strconv.Itoa(p.PID)
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || p.session != p.PID {
			return true
		}
		argv, _ := os.ReadFile(dir + "/cmdline")
		return string(argv) != supervisorName+"\x00"+path+"\x00"
	})
	slices.SortFunc(stoppers, func(a, b process) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	return stoppers
}

// inherited reports whether a process has the file open as a task does: with
// the flags of folder.create, and across exec. A runner or a pager has not.
func inherited(pid int, name string) bool {
	dir := "/proc/" + strconv.Itoa(pid)
	entries, _ := os.ReadDir(dir + "/fd")
	for _, e := range entries {
		if target, _ := os.Readlink(filepath.Join(dir, "fd", e.Name())); target != name {
			continue
		}
		info, _ := os.ReadFile(filepath.Join(dir, "fdinfo", e.Name()))
		_, rest, _ := strings.Cut(string(info), "flags:\t")
		octal, _, _ := strings.Cut(rest, "\n")
		flags, _ := strconv.ParseInt(octal, 8, 64)
		if flags&(unix.O_ACCMODE|unix.O_CLOEXEC|unix.O_NOFOLLOW) == unix.O_RDWR|unix.O_NOFOLLOW {
			return true
		}
	}
	return false
}
