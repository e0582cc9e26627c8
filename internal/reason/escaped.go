package reason

import (
	"fmt"

	"gpuqueue/internal/text"
)

// CodeEscaped is the code of a task that is stopped for using a GPU that was not its own.
const CodeEscaped Code = "escaped"

// Escaped says which GPU a task took, why it may not keep it, and how it probably got there.
type Escaped struct {
	GPU   int
	Taken Taken
	Cause Leak
}

func (Escaped) Code() Code { return CodeEscaped }

func (r Escaped) String() string {
	return fmt.Sprintf("stopped for using GPU %d, which is not its own and %s; %s", r.GPU, r.Taken, r.Cause)
}

// Taken says why a task may not keep a GPU. The zero value means that it may.
type Taken struct {
	By     Taker
	User   string // for ByClaim and ByProcess; "" if unknown
	Number int64  // the task, the process id or the cap
	Detail string // for BySetting, as gpustate words it
}

// A Taker is a kind of Taken.
type Taker uint8

// What may keep a task from a GPU.
const (
	ByNothing Taker = iota
	BySetting       // it is excluded, or another tool has reserved it
	ByClaim         // of another user or queue
	ByTask          // of this queue
	ByProcess       // outside work
	ByMemory        // outside work that is in no list
	ByCap           // it is idle, and one too many
)

func (t Taken) String() string {
	switch t.By {
	case BySetting:
		return "was " + t.Detail
	case ByClaim:
		return "was claimed by " + userName(t.User)
	case ByTask:
		return fmt.Sprintf("was task %d's", t.Number)
	case ByProcess:
		return fmt.Sprintf("was in use by %s (pid %d)", userName(t.User), t.Number)
	case ByMemory:
		return "held the memory of other work"
	case ByCap:
		return fmt.Sprintf("took you over --max-per-user %d", t.Number)
	}
	return "was idle"
}

// A Leak is the likely way in which a process left its task's GPUs, judged by the environment that it started with.
type Leak struct {
	Mask  string // the CUDA_VISIBLE_DEVICES that it was started with, if that names the GPU
	Unset bool   // it was started without one
	NoGPU bool   // its task asked for none
}

func (l Leak) String() string {
	cause := "its code or launcher probably sets CUDA_VISIBLE_DEVICES; remove that"
	switch {
	case l.Mask != "":
		cause = fmt.Sprintf("a script, a launcher or an .env file probably set CUDA_VISIBLE_DEVICES=%s; remove that", text.Clip(text.Line(l.Mask), 80))
	case l.Unset:
		cause = "something like unset or env -i probably dropped CUDA_VISIBLE_DEVICES; pass it on"
	}
	if l.NoGPU {
		cause += ", and do not give it gpus=0"
	}
	return cause
}
