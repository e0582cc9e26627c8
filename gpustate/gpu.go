package gpustate

import (
	"time"

	"gpuqueue/internal/gpurule"
)

// A GPU is one card or MIG slice at one moment, as read and as judged.
// No NVML type leaves this package.
type GPU struct {
	Index   int    // as nvidia-smi counts; slices share their card's
	UUID    string // empty for a card that has never answered
	Name    string
	Slice   bool   // a MIG slice: for one-GPU tasks only
	Visible string // what names it in CUDA_VISIBLE_DEVICES

	Total     int64   // bytes on the card; 0 if it does not say
	Usable    int64   // Total without the driver's reserve
	Used      int64   // without the driver's reserve
	Load      float64 // 0 to 1; negative if the card does not say
	Exclusive bool    // its compute mode allows one process only
	Recovery  string  // what the driver says that it needs, such as "a reset"; it is Unavailable then
	Processes []Process
	Distance  []int // to each GPU of the same survey: 0 for NVLink, more for farther over PCIe

	// State judges everything but claims: a GPU is idle when it is Quiet and has no Claims.
	State   State
	Reason  string        // for any other state, as it reads after a count: "used by another user (pid 4242)"
	Settles time.Duration // how much longer a Settling GPU stays so; also set, as a guess, in any state that passes within moments
	Outside int64         // the recent peak of memory that belongs to no claim
	Claims  []Claim
	Mine    bool // it counts toward this user's cap: claimed by them, or running their hand-started work
}

// Idle reports whether a task may have the GPU to itself.
func (g *GPU) Idle() bool { return g.State == Quiet && len(g.Claims) == 0 }

// A State says what, apart from claims, stands between a task and a GPU.
type State uint8

// The states of a GPU.
const (
	Quiet       State = iota // no outside work
	Settling                 // outside work ended a short while ago
	Occupied                 // outside work is on it
	Reserved                 // a container or a lock file has it
	Unavailable              // it hangs, is lost or forbids work; this may pass
	Excluded                 // the user's settings rule it out
)

// A Process is one process on a GPU.
type Process struct {
	PID      int    // as the driver tells it: never send it a signal
	User     string // a name, a number, or "" if unknown
	Memory   int64  // negative if unknown
	Graphics bool   // it only renders, or computes too but with under 1 GiB
	Queue    string // with Task, the task that it belongs to, if that has a claim of this user's or is of the caller's queue
	Task     int64
}

// A Claim says that a task holds a GPU.
type Claim struct {
	User   string
	Mine   bool   // it is this user's, from any of their queues
	Queue  string // an opaque tag of the queue that posted it
	Task   int64
	VRAM   int64     // declared; 0 if not
	Used   int64     // what its processes hold on this GPU, as far as can be told
	Shared bool      // other tasks of the same user may join it
	Since  time.Time // when it was posted
	Until  time.Time // when the task's time limit ends; zero without one

	Loan   gpurule.Loan // for the gpuqueue command: the terms of a task that may be on borrowed GPUs
	Packed bool         // for it too: only other such tasks of the same queue may join it
}

// A Waiter is a place in line: a runner or a foreground command that waits for GPUs.
type Waiter struct {
	User       string
	Mine       bool
	Foreground bool      // `gpuqueue run`, which goes before the same user's queues
	Holds      int       // GPUs that its user holds now
	Since      time.Time // when it began to wait, or last got a GPU
	Need       int       // how many GPUs its next task needs
	UUIDs      []string  // the GPUs that task could use
}

// A Survey is the whole machine at one moment.
type Survey struct {
	GPUs    []GPU
	Waiters []Waiter // everyone in line but the caller
	Problem string   // set while the driver or the lock directory cannot be used; nothing is idle then
}
