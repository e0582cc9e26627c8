package dispatch

import "time"

// A State is where a task stands.
type State string

// The states of a task.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Skipped   State = "skipped"
	Lost      State = "lost"
	Invalid   State = "invalid"
	Removed   State = "removed"
)

// A TaskStatus is a task as `status --json` prints it. Fields may be added, never changed.
type TaskStatus struct {
	ID          *int64     `json:"id"` // nil until the task's line has been read
	Name        string     `json:"name"`
	Command     string     `json:"command"`
	Line        int        `json:"line"`
	State       State      `json:"state"`
	Reason      string     `json:"reason"`
	WantGPUs    int        `json:"want_gpus"`
	GPUs        []int      `json:"gpus"`
	ExitCode    *int       `json:"exit_code"`
	Attempts    int        `json:"attempts"`
	Dir         string     `json:"dir"`
	Log         string     `json:"log"`
	Started     *time.Time `json:"started"`
	Ended       *time.Time `json:"ended"`
	PeakVRAMMiB *int64     `json:"peak_vram_mib"`
	Commit      string     `json:"commit"`
	Warnings    []string   `json:"warnings,omitempty"`
	Place       int        `json:"place,omitempty"` // among the waiting tasks shown; 1 is the next to start
}

// An Attempt is one run of a task, for a timeline.
type Attempt struct {
	Task    int64
	Number  int // from 1
	State   State
	GPUs    []int // empty where a cluster did not say
	Count   int   // how many GPUs it held
	Started time.Time
	Ended   time.Time // zero while it runs
}

// A Status is a queue at one moment.
type Status struct {
	File    string
	Runner  string        // "pid 4242 on host"; "" if none is up
	Paused  string        // why nothing starts; "" if tasks may
	Reading bool          // some of the file is not yet whole, and may bring more tasks
	Counts  map[State]int // unfinished tasks, and those that ended in this run
	Left    time.Duration // expected until the queue is empty; 0 if unknown
	Tasks   []TaskStatus  // in id order, then file order
}

// States returns every state, unfinished ones first.
func States() []State {
	return []State{Running, Waiting, Invalid, Done, Failed, Lost, Skipped, Cancelled, Removed}
}

// ended reports whether a task in this state has left the queue for good, unless it is retried.
func (s State) ended() bool { return s != Running && s != Waiting && s != Invalid }
