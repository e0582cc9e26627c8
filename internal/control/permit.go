package control

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A permit is the right to write a queue's state. See the package's comment.
type permit struct {
	writing bool
	id      string // new for each owner
	host    string
}

func (p permit) name() string {
	state := "idle"
	if p.writing {
		state = "writing"
	}
	return strings.Join([]string{"permit", state, p.id, url.PathEscape(p.host)}, ".")
}

func parsePermit(name string) (p permit, ok bool) {
	parts := strings.SplitN(name, ".", 4)
	if len(parts) != 4 || parts[0] != "permit" {
		return p, false
	}
	host, err := url.PathUnescape(parts[3])
	p = permit{writing: parts[1] == "writing", id: parts[2], host: host}
	return p, err == nil && p.name() == name
}

// shortestLease is less than any server waits before it frees the locks of a silent host.
const shortestLease = 8 * time.Second

// mayStillWrite reports whether the holder of a permit could go on writing, though
// its lock is free. age is the time since it last renamed the permit.
//
// On the holder's own host a free lock means that the process has ended. So it does
// elsewhere if the holder was heard from too lately for a server to have given it up.
func (p permit) mayStillWrite(here string, age time.Duration) bool {
	return p.writing && p.host != here && age >= shortestLease
}

// unfinished is the error for a queue whose last owner may still write.
func unfinished(q Queue, host string) *Unreached {
	return &Unreached{cause: fmt.Errorf("gpuqueue on %[1]s was writing the state of %[2]s when it was last heard from, and may only be cut off. "+
		"If %[1]s is up, run `%[3]s` there, which settles it. %[4]s", host, q.Shown, q.InFull().Command("status"), q.takeOverAdvice(host))}
}

// permitIsElsewhere reports whether the queue's latest owner is on another host.
func permitIsElsewhere(q Queue) bool {
	entries, _ := os.ReadDir(q.State) // what cannot be told counts as here
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		p, ok := parsePermit(entry.Name())
		return ok && p.host != thisHost()
	})
}

// takePermit makes the permit this process's, for writing. The caller holds the
// lock. With force, it is taken from an owner that may still write.
func takePermit(q Queue, force bool) (permit, error) {
	mine := permit{writing: q.Network, id: strings.ToLower(rand.Text()[:10]), host: thisHost()}
	var err error
	// The listing may be out of date, or the last owner may have just renamed it.
	for range 10 {
		err = renamePermits(q, mine, force)
		if !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	return mine, err
}

func renamePermits(q Queue, mine permit, force bool) error {
	entries, err := os.ReadDir(q.State)
	if err != nil {
		return err
	}
	found := false
	for _, entry := range entries {
		theirs, ok := parsePermit(entry.Name())
		if !ok {
			continue
		}
		if !force && theirs.writing && theirs.mayStillWrite(mine.host, ageOf(q, theirs)) {
			return unfinished(q, theirs.host)
		}
		if err := os.Rename(q.path(theirs.name()), q.path(mine.name())); err != nil {
			return err
		}
		found = true
	}
	// An owner on a disk of its own cannot be cut off from it, and needs no permit.
	if found || !q.Network {
		return nil
	}
	return os.WriteFile(q.path(mine.name()), nil, 0o600)
}

// ageOf says how long ago a permit was renamed, by the server's clock, since
// hosts' clocks may differ. What cannot be told counts as old.
func ageOf(q Queue, p permit) time.Duration {
	touchErr := unix.Utimes(q.path(lockName), nil) // no times: the server sets its own
	now, nowErr := changeTime(q.path(lockName))
	renamed, renamedErr := changeTime(q.path(p.name()))
	if errors.Join(touchErr, nowErr, renamedErr) != nil || now.Before(renamed) {
		return shortestLease
	}
	return now.Sub(renamed)
}

// changeTime opens the file, since stat alone may answer from an NFS client's cache.
func changeTime(path string) (time.Time, error) {
	file, err := os.Open(path)
	if err != nil {
		return time.Time{}, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()), nil
}
