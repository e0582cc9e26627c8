package reason

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuqueue/internal/text"
)

// The codes of a task that waits for GPUs.
const (
	CodeGPUsBusy     Code = "gpus_busy"      // too few are free
	CodeReserved     Code = "reserved"       // enough are free, but held for an earlier task
	CodeBehindInLine Code = "behind_in_line" // enough are free, but it is another runner's turn
	CodeLeaveFree    Code = "leave_free"     // enough are free, but --leave-free keeps them so
)

// NoGPUs says what a task needs, and what stands in its way on each GPU that suits it.
type NoGPUs struct {
	Need    int
	Devices []string
	VRAM    int64
	NoShare bool
	Alone   bool     // sharing went wrong for it
	Packing *Packing // nil without vram=auto

	GPUs      []GPU
	LeaveFree int  // the setting, if it is in the way; else 0
	CapTaken  bool // what the cap leaves goes to a waiter of the same user
}

// A GPU is how one GPU stands for one task.
type GPU struct {
	Use    Use
	For    Holder // if Held or Left
	User   string // if Claimed; "" if unknown
	Detail string // if Outside, as gpustate words it
	Room   int64  // bytes, if TooFull
	Load   int    // the percent that is left, if TooBusy
}

// A Use is what a GPU is doing, as far as it matters to a waiting task.
type Use uint8

// The uses of a GPU.
const (
	Idle      Use = iota
	HasRoom       // the task could share it
	Held          // it is free, but a reservation holds it
	Left          // it is idle, but left for a waiter who is ahead
	Claimed       // another user's task is on it
	Outside       // outside work is on it, or it cannot be used
	TooFull       // it is shared, with too little memory left
	OwnTasks      // the user's own tasks are on it
	TooBusy       // it is shared, with too little of its time left
	Measuring     // it will be shared once its task has been measured
)

// A Holder is whom GPUs are kept for: a task of this queue, or else a waiter.
type Holder struct {
	Task     int64
	NonePass bool // the task is overdue, and no task may pass it
	Coming   bool // the task starts once others have been stopped

	Waiter     bool
	User       string // "" if unknown
	Mine       bool
	Foreground bool
}

// Code names what is in the way, which is the GPUs themselves unless enough of them are free.
func (r *NoGPUs) Code() Code {
	free := 0
	reserved := false
	othersTurn := r.CapTaken
	for _, g := range r.GPUs {
		switch g.Use {
		case Idle, HasRoom:
			free++
		case Held, Left:
			free++
			reserved = reserved || !g.For.Waiter
			othersTurn = othersTurn || g.For.Waiter
		}
	}
	switch {
	case free < r.Need:
		return CodeGPUsBusy
	case othersTurn:
		return CodeBehindInLine
	case reserved:
		return CodeReserved
	case r.LeaveFree > 0:
		return CodeLeaveFree
	}
	return CodeGPUsBusy
}

func (r *NoGPUs) String() string {
	s := r.needs() + "; " + cmp.Or(countAlike(r.GPUs), "no such GPU is in sight")
	if r.LeaveFree > 0 {
		s += fmt.Sprintf("; --leave-free keeps %d idle", r.LeaveFree)
	}
	if r.CapTaken {
		s += "; what --max-per-user leaves goes to a waiter of yours that is ahead"
	}
	return s
}

func (r *NoGPUs) needs() string {
	s := "needs " + text.Count(r.Need, "GPU")
	if len(r.Devices) > 0 {
		s += " of " + deviceOption(r.Devices)
	}
	switch {
	case r.Alone && r.Packing != nil:
		s += " to itself, since sharing one went wrong"
	case r.Alone:
		s += " to itself after running out of memory"
	case r.NoShare:
		s += " to itself"
	case r.Packing != nil:
		s += " " + r.Packing.String()
	case r.VRAM > 0:
		s += " with " + text.Size(r.VRAM) + " free"
	}
	return s
}

// countAlike writes "2 idle, 1 running your tasks": the idle ones first, then the others as they come.
func countAlike(gpus []GPU) string {
	var phrases []string
	counts := map[string]int{}
	for _, g := range gpus {
		phrase := g.String()
		counts[phrase]++
		switch {
		case counts[phrase] > 1:
		case g.Use == Idle:
			phrases = slices.Insert(phrases, 0, phrase)
		default:
			phrases = append(phrases, phrase)
		}
	}
	for i, phrase := range phrases {
		phrases[i] = fmt.Sprintf("%d %s", counts[phrase], phrase)
	}
	return strings.Join(phrases, ", ")
}

// String reads well after a count.
func (g GPU) String() string {
	switch g.Use {
	case Idle:
		return "idle"
	case HasRoom:
		return "with room"
	case Held:
		return "held for " + g.For.String()
	case Left:
		return "left for " + g.For.String()
	case Claimed:
		return "claimed by " + userName(g.User)
	case Outside:
		return cmp.Or(g.Detail, "not available")
	case TooFull:
		return "shared, with " + text.Size(g.Room) + " left"
	case TooBusy:
		return fmt.Sprintf("shared, with %d%% of its time left", g.Load)
	case Measuring:
		return "running a task that is being measured"
	}
	return "running your tasks"
}

func (h Holder) String() string {
	switch {
	case !h.Waiter && h.Coming:
		return fmt.Sprintf("task %d (it is about to start)", h.Task)
	case !h.Waiter && h.NonePass:
		return fmt.Sprintf("task %d (it has waited beyond --patience)", h.Task)
	case !h.Waiter:
		return fmt.Sprintf("task %d (a task whose time= ends before its start may pass)", h.Task)
	case h.Mine && h.Foreground:
		return "your gpuqueue run"
	case h.Mine:
		return "another queue of yours"
	}
	return userName(h.User) + " (ahead in line)"
}

func userName(user string) string { return text.Line(cmp.Or(user, "another user")) }

// CapReserved says that, on a cluster, the room under the cap is held for an earlier task.
type CapReserved struct {
	For Holder
}

func (CapReserved) Code() Code { return CodeReserved }

func (r CapReserved) String() string {
	return "what --max-per-user leaves is held for " + r.For.String()
}
