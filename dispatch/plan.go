package dispatch

import (
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/queue"
)

// Limits are the user's rules for placing tasks.
type Limits struct {
	MaxPerUser      int // distinct GPUs over all of the user's work; 0 for no cap
	PerGPU          int // tasks on one GPU; 0 means 1
	LeaveFree       int // idle GPUs to leave for colleagues
	ShareWithOthers bool
	Order           string        // first (or ""), last, random, load or memory
	Patience        time.Duration // 0 keeps strict order
}

// A Candidate is a waiting task, as Plan sees it.
type Candidate struct {
	ID int64
	*queue.Options
	Need  int       // the least GPUs it needs: Options.GPUs, or the default
	Since time.Time // when it was queued
	Kind  uint64    // equal for tasks that should take about as long; see kindOf
	Alone bool      // it ran out of memory while sharing
	// Held marks a task that something other than GPUs keeps back, such as a
	// dependency. Plan passes over it and gives it no reason.
	Held bool
}

// An Occupant is a running task of this queue.
type Occupant struct {
	*Candidate
	Started time.Time
	UUIDs   []string
}

// Input is everything that Plan decides from.
type Input struct {
	Now     time.Time
	Waiting []*Candidate // those that need GPUs, by priority, then file order
	Light   []*Candidate // those that need none, in the same order
	Running []Occupant
	Survey  gpustate.Survey // its claims include those of Running
	Limits  Limits
	History *History // may be nil

	LightSlots int       // how many tasks without a GPU may run at once
	Since      time.Time // the caller's own place in line, as in gpustate.Waiter
	Foreground bool      // the caller is `gpuqueue run`
	Seed       uint64    // for the random order
	// Explain asks for every task's reason. Without it Plan stops as soon as nothing more can start.
	Explain bool
}

// A Decision says which tasks start now and why others wait.
type Decision struct {
	Starts []Start
	// Next is the first task that waits for GPUs, Reason says why, and Wanted
	// lists the GPUs it could use, for the caller's place in line.
	Next   *Candidate
	Reason string
	Wanted []string
	// Reasons has, under Explain, every task that is neither held nor started.
	Reasons map[int64]string
}

// A Start puts a task on GPUs.
type Start struct {
	Task   *Candidate
	GPUs   []int // positions in Survey.GPUs, ascending
	Shared bool  // the user's other sharing tasks may join it
	Joins  bool  // it lands beside other work: a task, or with ShareWithOthers a colleague
}

// Plan says which tasks start now and why the others wait. It does no I/O,
// reads no clock and changes nothing that it is given.
func Plan(in Input) Decision { return Decision{} }

// impossible says why a task can never run on these GPUs under these limits, or "".
func impossible(c *Candidate, gpus []gpustate.GPU, limits Limits) string { return "" }

// kindOf groups tasks that should take about as long.
func kindOf(name, command string) uint64 { return 0 }

// History remembers how long finished tasks took. The zero value is empty.
type History struct{}

// Add records a task that succeeded.
func (h *History) Add(kind uint64, gpus int, took time.Duration) {}

// timeLeft estimates how long the running and waiting tasks will take; 0 if nothing is known.
func timeLeft(in Input) time.Duration { return 0 }
