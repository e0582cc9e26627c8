package logs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// Places finds, before any GPU is claimed, a task's directory that hangs and a log that
// has no room. Both may be on any mount, so it touches them only through package aside.
type Places struct {
	stateDir string
	logDir   string                // --log-dir, or ""
	checks   map[int64]*placeCheck // of the tasks that have been looked at and have not started

	roomyAt time.Time // when the state's disk was last seen to be far from full
}

// NewPlaces is for a queue with this state directory, and a --log-dir or "".
func NewPlaces(stateDir, logDir string) *Places {
	return &Places{stateDir: stateDir, logDir: logDir, checks: map[int64]*placeCheck{}}
}

// A placeCheck is the looks at one task's places, whose answers may come late.
type placeCheck struct {
	dir         aside.Question[bool]
	dirAnswered bool
	log         aside.Question[string]
	takenLog    string // in --log-dir, for a start that has not happened yet
}

// MachineFault is the reason for an error that is no fault of the task and passes by itself. For any other it is nil.
func MachineFault(err error) reason.Reason {
	switch {
	case errors.Is(err, aside.ErrSilent):
		return reason.PlaceSilent{Fault: err.Error()}
	case isFull(err):
		return reason.NoRoomForLog{Fault: err.Error()}
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		return reason.CannotBegin{Why: "no file descriptor to spare (see ulimit -n)"}
	}
	return nil
}

// CheckState is CheckRoom for the state directory. Each look is a call to a file
// server, so a disk that had a gigabyte free is left alone for a second.
func (p *Places) CheckState(now time.Time) error {
	if now.Sub(p.roomyAt) < time.Second {
		return nil
	}
	if freeBytes(p.stateDir) < 1<<30 {
		return CheckRoom(p.stateDir)
	}
	p.roomyAt = now
	return nil
}

// Check returns a task's log, which it names if want has none. last is what the task's last attempt had.
func (p *Places) Check(id int64, want, last ledger.Files) (log string, err error) {
	c := p.checks[id]
	if c == nil {
		c = new(placeCheck)
		p.checks[id] = c
	}
	if err := p.checkDir(c, want.Dir); err != nil {
		return "", err
	}

	log = p.knownLog(id, c, want, last)
	if filepath.Dir(log) == filepath.Join(p.stateDir, "logs") && want.ErrLog == "" {
		return log, nil // the commit and the attempt's record try that disk
	}

	known := log
	where := cmp.Or(known, p.logDir)
	log, err = c.log.Ask(where, func() (string, error) {
		if err := cmp.Or(roomFor(where), roomFor(want.ErrLog)); err != nil {
			return "", err
		}
		if known != "" {
			return known, nil
		}
		return take(where, id)
	})
	if err == nil && known == "" {
		c.takenLog = log
	}
	return log, err
}

func (p *Places) checkDir(c *placeCheck, dir string) error {
	// The loop has just used the state directory, and so the one that holds it.
	if c.dirAnswered || dir == filepath.Dir(p.stateDir) {
		return nil
	}
	_, err := c.dir.Ask(dir, func() (bool, error) {
		return unix.Statfs(dir, new(unix.Statfs_t)) == nil, nil // a supervisor reports what else is wrong
	})
	c.dirAnswered = err == nil
	return err
}

// knownLog returns a task's log, or "" if it has yet to be named in --log-dir.
func (p *Places) knownLog(id int64, c *placeCheck, want, last ledger.Files) string {
	switch {
	case want.Log != "":
		return want.Log
	case last.OwnLog:
		return last.Log
	case p.logDir != "":
		return c.takenLog
	}
	return filepath.Join(p.stateDir, "logs", fmt.Sprintf("%d.log", id))
}

// Forget is for a task that has started. Its next attempt is checked anew.
func (p *Places) Forget(id int64) { delete(p.checks, id) }

// Keep forgets the checks of all tasks but those that still wait.
func (p *Places) Keep(waits func(id int64) bool) {
	maps.DeleteFunc(p.checks, func(id int64, _ *placeCheck) bool { return !waits(id) })
}
