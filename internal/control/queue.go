package control

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// DefaultName is that of the task file in the user's home, for which no --file is needed.
const DefaultName = "task_queue.txt"

// A Queue is a task file and its state directory.
type Queue struct {
	queue.Location
	Shown string // the file as the user named it
}

// Locate finds a queue's place, and makes nothing.
func Locate(file string) (Queue, error) {
	at, err := queue.Locate(file)
	return Queue{Location: at, Shown: file}, err
}

// Tag names a queue without telling other users its path.
func (q Queue) Tag() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(q.Path))) }

// SimulatedClaims is the lock directory of a runner with pretend GPUs.
func (q Queue) SimulatedClaims() string { return q.path("simulated-claims") }

func (q Queue) path(name string) string { return filepath.Join(q.State, name) }

// ErrColleagues marks a file that belongs to another account, and that nobody has run yet.
var ErrColleagues = errors.New("it has no state yet, and state of yours would lock them out")

// MakeStateForCommand makes the state directory, unless the file is a colleague's.
// Only a runner may take such a file for its own, with --trust-file.
func (q Queue) MakeStateForCommand() error {
	fileOwner, fileExists := ownerOf(q.Path)
	if !fileExists || fileOwner == os.Geteuid() {
		return q.MakeState()
	}
	stateOwner, stateExists := ownerOf(q.State)
	switch {
	case !stateExists:
		return fmt.Errorf("%s belongs to %s; %w. To make it your queue, start a runner on it with --trust-file",
			q.Shown, text.User(fileOwner), ErrColleagues)
	case stateOwner != os.Geteuid():
		return fmt.Errorf("%s is run by %s, and only they can see or change its tasks; `%s` shows the lines that wait",
			q.Shown, text.User(stateOwner), q.Command("check"))
	}
	return q.MakeState()
}

func ownerOf(path string) (uid int, exists bool) {
	info, err := os.Lstat(path)
	if err != nil {
		return 0, false
	}
	return int(info.Sys().(*syscall.Stat_t).Uid), true
}

func thisHost() string {
	host, _ := os.Hostname() // it fails only where there is no kernel to ask
	return host
}

// InFull names the file by its absolute path, for advice that is followed in another directory.
func (q Queue) InFull() Queue {
	if full, err := filepath.Abs(q.Shown); err == nil {
		q.Shown = full
	}
	return q
}

// Command is what to type to run gpuqueue on this queue, from the current directory.
func (q Queue) Command(args ...string) string {
	words := append([]string{"gpuqueue"}, args...)
	if home, _ := os.UserHomeDir(); q.Shown != filepath.Join(home, DefaultName) {
		words = append(words, "--file", shell.Word(q.Shown))
	}
	return strings.Join(words, " ")
}
