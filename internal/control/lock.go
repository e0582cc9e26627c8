package control

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/nfs"
)

const lockName = "lock"

// The bytes of the lock file that are locked.
const (
	runnerByte = iota // a runner holds it for its whole life
	ownerByte         // whoever has the queue open, runner or guest
	addByte           // `gpuqueue add`, from its append until it knows its id
)

// A Card is what a runner writes into the lock file.
type Card struct {
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Socket string `json:"socket"`
	Mail   bool   `json:"mail,omitempty"` // it takes requests in files too, which the first release did not
}

func (c Card) String() string {
	if c.PID == 0 {
		return "starting up"
	}
	return fmt.Sprintf("pid %d on %s", c.PID, c.Host)
}

// Remote reports whether the runner is on another host.
func (c Card) Remote() bool { return c.PID != 0 && c.Host != thisHost() }

// Runner says who runs the queue, if anyone. It changes nothing.
func (q Queue) Runner() (card Card, up bool) {
	// The file is opened anew for each look, which makes an NFS client ask the server for its content.
	file, err := q.openLock(os.O_RDONLY)
	if err != nil {
		return card, false
	}
	defer file.Close()

	if !isLocked(file, runnerByte) {
		return card, false
	}
	_ = json.NewDecoder(io.NewSectionReader(file, 0, 4096)).Decode(&card) // one that is starting up has not written it yet
	return card, true
}

// openLock opens the file that has the lock's name now: a take-over on another host replaces it.
func (q Queue) openLock(flag int) (*os.File, error) {
	if q.Network {
		nfs.Refresh(q.path(lockName))
	}
	return os.OpenFile(q.path(lockName), flag, 0o600)
}

func writeCard(lock *os.File, card Card) error {
	data, _ := json.Marshal(card) // strings and numbers always encode
	// Overwriting needs no room, so this works on a full disk.
	_, err := lock.WriteAt(fmt.Appendf(nil, "%-511s\n", data), 0)
	return err
}

// tryLock takes one byte of a file if nobody holds it.
func tryLock(file *os.File, which int64) (bool, error) {
	err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: which, Len: 1})
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("lock %s: %w; keep the task file on a file system that has locks", file.Name(), err)
	}
	return true, nil
}

// awaitLock takes one byte, if that becomes possible in time. A blocking lock
// could not be called off, and NFS would try it again only every half minute.
func awaitLock(file *os.File, which int64, patience time.Duration) (bool, error) {
	began := time.Now()
	for {
		got, err := tryLock(file, which)
		if got || err != nil || time.Since(began) > patience {
			return got, err
		}
		pauseAfter(began)
	}
}

// pauseAfter sleeps between two looks: briefly at first, and longer as the wait goes on.
func pauseAfter(began time.Time) {
	time.Sleep(min(2*time.Millisecond+time.Since(began)/10, 50*time.Millisecond))
}

func isLocked(file *os.File, which int64) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: which, Len: 1}
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, &probe) == nil && probe.Type != unix.F_UNLCK
}

// addPatience covers a few hundred commands that are ahead, over a network.
const addPatience = 5 * time.Minute

// LockAdds keeps other `gpuqueue add` commands, on any host, waiting until the lock is closed.
func (q Queue) LockAdds() (io.Closer, error) {
	file, err := q.openLock(os.O_RDWR | os.O_CREATE)
	if err != nil {
		return nil, err
	}
	got, err := awaitLock(file, addByte, addPatience)
	if err == nil && !got {
		err = errors.New("another `gpuqueue add` has not finished in five minutes")
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
