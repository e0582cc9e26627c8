package snapshot

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Moment is a time that can be compared with the stamps of files.
type Moment struct {
	at   time.Time
	tick time.Time // the same by the coarse clock that stamps files, which is a few milliseconds behind
}

// Now does not block.
func Now() Moment {
	var tick unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &tick) // Linux has this clock
	return Moment{at: time.Now(), tick: time.Unix(tick.Unix())}
}

// At is for a time that has passed.
func At(at time.Time) Moment { return Moment{at: at, tick: at.Add(-10 * time.Millisecond)} }

// follows reports whether a stamp was made before the moment. Within one tick, a stamp cannot tell what a script
// wrote just before it queued a task from the task's first output. Only a source file is then taken for the former.
func (m Moment) follows(stamp time.Time, source bool) bool {
	return stamp.Before(m.tick) || source && !stamp.After(m.at)
}

// An Arrival says that the tasks up to an id have been read.
type Arrival struct {
	Through int64
	Moment
}

// untrackedFiles keeps what earlier tasks write from counting as the code of those that were queued with them.
type untrackedFiles struct {
	Version int
	Through int64            // the last task that has arrived
	Since   map[string]int64 // the first task for which each file is code, by its path, quoted since JSON holds only UTF-8
}

const untrackedVersion = 1

func untrackedPath(stateDir, root string) string {
	return filepath.Join(Dir(stateDir), "untracked", fmt.Sprintf("%.8x.json", sha256.Sum256([]byte(root))))
}

// Note lists the untracked files for tasks that have arrived, in their order. It runs no git if all were noted before.
func (p *Project) Note(arrivals []Arrival) error {
	if len(arrivals) == 0 || arrivals[len(arrivals)-1].Through <= p.through {
		return nil
	}
	paths, err := p.listUntracked()
	if err != nil {
		return err
	}

	since := map[string]int64{}
	for _, path := range paths {
		if first, known := p.since[path]; known {
			since[path] = first
		} else if first := firstToFind(filepath.Join(p.Root, path), p.through, arrivals); first > 0 {
			since[path] = first
		}
	}
	p.since = since
	p.through = arrivals[len(arrivals)-1].Through
	return p.saveUntracked()
}

// firstToFind returns the first task after through that found a file there, or 0.
func firstToFind(path string, through int64, arrivals []Arrival) int64 {
	var stat unix.Statx_t
	var born time.Time
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	if err == nil && stat.Mask&unix.STATX_BTIME != 0 {
		born = time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
	} else {
		stamp, _ := StampOf(path) // a reading passes over a file that has gone
		born = time.Unix(0, stamp.Modified)
	}

	for _, a := range arrivals {
		if a.Through > through && a.follows(born, IsSource(path)) {
			return through + 1
		}
		through = max(through, a.Through)
	}
	return 0
}

// listUntracked leaves out repositories within the project, which git lists as directories.
func (p *Project) listUntracked() (paths []string, err error) {
	items, err := list(p.repo, Untracked(p.Root)...)
	for _, item := range items {
		if !strings.HasSuffix(item, "/") {
			paths = append(paths, item)
		}
	}
	return paths, err
}

func (p *Project) saveUntracked() error {
	stored := untrackedFiles{Version: untrackedVersion, Through: p.through, Since: map[string]int64{}}
	for path, first := range p.since {
		stored.Since[strconv.Quote(path)] = first
	}
	data, _ := json.Marshal(stored) // plain values always encode

	// It is not synced, since a start's commit would wait behind that. Without it, the files are listed anew.
	path := untrackedPath(p.own.StateDir, p.Root)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (p *Project) loadUntracked() {
	var stored untrackedFiles
	data, _ := os.ReadFile(untrackedPath(p.own.StateDir, p.Root)) // none before the first task
	if json.Unmarshal(data, &stored) != nil || stored.Version != untrackedVersion {
		return
	}
	p.through = stored.Through
	for quoted, first := range stored.Since {
		path, _ := strconv.Unquote(quoted) // saveUntracked has quoted it
		p.since[path] = first
	}
}
