package dispatch

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/queue"
)

// The lock file has two locked bytes. Whoever has the queue open, runner or
// guest, holds the second; a runner also holds the first, for its whole life.
const (
	runnerByte = iota
	ownerByte
)

// A runnerCard is what a runner writes into the lock file.
type runnerCard struct {
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Socket string `json:"socket"`
}

func (c runnerCard) String() string {
	if c.PID == 0 {
		return "starting up"
	}
	return fmt.Sprintf("pid %d on %s", c.PID, c.Host)
}

type lockFile struct{ *os.File }

func openLock(at queue.Location) (lockFile, error) {
	if err := at.MakeState(); err != nil {
		return lockFile{}, err
	}
	f, err := os.OpenFile(filepath.Join(at.State, "lock"), os.O_RDWR|os.O_CREATE, 0o600)
	return lockFile{f}, err
}

// try takes one of the bytes if nobody holds it.
func (l lockFile) try(which int64) (bool, error) {
	err := unix.FcntlFlock(l.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: which, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("lock %s: %w; keep the task file on a file system that has locks", l.Name(), err)
	}
	return true, nil
}

// await takes one of the bytes, if that becomes possible in time.
func (l lockFile) await(which int64, patience time.Duration) (bool, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		if got, err := l.try(which); got || err != nil || time.Now().After(deadline) {
			return got, err
		}
	}
}

// runner says who runs the queue, if anyone.
func (l lockFile) runner() (card runnerCard, up bool) {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: runnerByte, Len: 1}
	if unix.FcntlFlock(l.Fd(), unix.F_OFD_GETLK, &probe) != nil || probe.Type == unix.F_UNLCK {
		return card, false
	}
	_ = json.NewDecoder(io.NewSectionReader(l, 0, 4096)).Decode(&card) // one that is starting up has not written it yet
	return card, true
}

// becomeRunner takes both bytes, waiting out a guest.
func (l lockFile) becomeRunner(path string, card runnerCard) error {
	// A runner that was just killed may take a moment to let go.
	got, err := l.await(runnerByte, 300*time.Millisecond)
	if err != nil {
		return err
	}
	if !got {
		other, _ := l.runner()
		return fmt.Errorf("%s already has a runner (%s); append to the file to queue more, or end that runner first", path, other)
	}
	data, _ := json.Marshal(card) // strings and numbers always encode
	// Overwriting needs no room, so this works on a full disk.
	if _, err := l.WriteAt(fmt.Appendf(nil, "%-511s\n", data), 0); err != nil {
		return err
	}
	if got, err = l.await(ownerByte, 2*time.Minute); err == nil && !got {
		err = fmt.Errorf("another gpuqueue command has had %s open for two minutes; end it, then try again", path)
	}
	return err
}

// removed reports whether the lock file has gone from its place, as under
// `git clean`. The locks on it then keep nobody out.
func (l lockFile) removed() bool {
	there, err := os.Stat(l.Name())
	if err != nil {
		return errors.Is(err, os.ErrNotExist)
	}
	held, err := l.Stat()
	return err == nil && !os.SameFile(held, there)
}

// tagOf names a queue without telling other users its path.
func tagOf(at queue.Location) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(at.Path))) }

// enrol links a runner's file into the registry, so that commands find it without --file.
func enrol(registry string, at queue.Location) (undo func()) {
	link := filepath.Join(registry, tagOf(at))
	if registry == "" || os.MkdirAll(registry, 0o700) != nil {
		return func() {}
	}
	_ = os.Symlink(at.Path, link) // it may be left from a crash; without it, commands need --file
	return func() { os.Remove(link) }
}

// RunningFiles returns the task files in a registry that have a runner now.
func RunningFiles(registry string) []string {
	links, _ := os.ReadDir(registry) // none if no runner has ever been up
	var files []string
	for _, link := range links {
		path, _ := os.Readlink(filepath.Join(registry, link.Name()))
		at, err := queue.Locate(path)
		if err != nil {
			continue
		}
		if f, err := os.Open(filepath.Join(at.State, "lock")); err == nil {
			if _, up := (lockFile{f}).runner(); up {
				files = append(files, path)
			}
			f.Close()
		}
	}
	return files
}
