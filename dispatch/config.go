package dispatch

import (
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/gpustate"
	"gpuqueue/internal/rules"
)

// Config is all that a Runner is told.
type Config struct {
	File               string
	Keep, Split, Trust bool // as in queue.Config
	Machine            gpustate.Config
	Limits             Limits
	DefaultGPUs        int           // for a task that does not say
	Interval           time.Duration // between readings of the GPUs; 0 means a second
	Grace              time.Duration // between TERM and KILL
	PauseAfter         int           // quick failures in a row; 0 never pauses
	Append             string        // arguments for every task's command
	LogDir             string        // absolute; "" for the state directory
	ExitWhenEmpty      bool
	TakeOver           bool     // the last owner's host is gone for good, so its locks count for nothing
	Dir                string   // the tasks' default directory, absolute
	Environ            []string // the tasks' environment, without secrets
	Registry           string   // a directory in which to note the running file; see RunningFiles

	// Rules are further settings, which only the gpuqueue command can give.
	Rules rules.Rules

	// NewCluster, if set, supplies the backend in place of this machine's GPUs.
	// Its argument is a directory of its own.
	NewCluster func(dir string) (Cluster, error)

	// The callbacks run on the runner's goroutine, and must not block.
	Log        zerolog.Logger
	OnEvent    func(Event)
	OnProgress func(Progress) // about once a second while something runs or waits
}

// An Event is something that a user may want to be told of.
type Event struct {
	Kind    string      // start, done, failed, stalled, paused, set_aside (of a card) or empty
	Task    *TaskStatus // nil for the last three
	Message string
}
