package reason

import (
	"fmt"

	"gpuqueue/internal/text"
)

// CodeRoomComing is the code of a task that starts once others have left its GPUs.
const CodeRoomComing Code = "room_coming"

// RoomComing says that a task waits only for tasks that are being stopped.
type RoomComing struct{}

func (RoomComing) Code() Code { return CodeRoomComing }

func (RoomComing) String() string { return "starts when the tasks that are being stopped have ended" }

// ForTask is why a task gives way to another of its queue.
func ForTask(id int64) GaveWay { return GaveWay{Why: fmt.Sprintf("task %d needs the room", id)} }

// ForWaiter is why a task gives way to someone in line.
func ForWaiter(w Holder, borrowed bool) GaveWay {
	who := userName(w.User)
	if w.Mine {
		who = w.String()
	}
	if borrowed {
		return GaveWay{Why: "its GPUs are borrowed, and " + who + " is in line"}
	}
	return GaveWay{Why: who + " needs the room"}
}

// ForLeaveFree is why a task on borrowed GPUs gives way to those who work by hand.
func ForLeaveFree(n int) GaveWay {
	return GaveWay{Why: "its GPUs are borrowed, and --leave-free keeps " + text.Count(n, "GPU") + " idle"}
}

// BorrowingSuspended is why all borrowed GPUs go back when some were too few.
var BorrowingSuspended = GaveWay{Why: "its GPUs are borrowed, and a colleague could not start on fewer"}

// BorrowingEnded is why borrowed GPUs go back after a restart without --borrow.
var BorrowingEnded = GaveWay{Why: "its GPUs are borrowed, and the runner no longer borrows"}

// CannotBorrow says why a preemptible task that the cap holds back does not borrow. Its code is that of AtCap.
type CannotBorrow struct {
	AtCap
	Suspended bool // a colleague is left all GPUs for a while
	Most      int  // the most that the user may hold, if that is in the way; else 0
	Asked     bool // the idle GPUs are wanted by someone in line
	LeaveFree int  // the setting, if it is in the way; else 0
}

func (r CannotBorrow) String() string {
	why := "too few are idle to borrow"
	switch {
	case r.Suspended:
		why = "nothing is borrowed for a while, since a colleague was kept waiting"
	case r.Most > 0:
		why = fmt.Sprintf("--borrow may not go beyond %d", r.Most)
	case r.Asked:
		why = "nothing is borrowed that someone in line wants"
	case r.LeaveFree > 0:
		why = fmt.Sprintf("--borrow leaves %d idle", r.LeaveFree)
	}
	return r.AtCap.String() + "; " + why
}

// The codes of a task that runs on borrowed GPUs, and of one that could not give way where it would run.
const (
	CodeBorrowed     Code = "borrowed"
	CodeNoPreemption Code = "no_preemption"
)

// Borrowed says that a running task is beyond the cap.
type Borrowed struct{}

func (Borrowed) Code() Code { return CodeBorrowed }

func (Borrowed) String() string { return "on borrowed GPUs; it gives way to any colleague in line" }

// LentOut says that `pick` finds too few GPUs, where borrowed ones would go back to someone in line.
type LentOut struct {
	Need int
}

func (LentOut) Code() Code { return CodeGPUsBusy }

func (r LentOut) String() string {
	return "needs " + text.Count(r.Need, "GPU") + "; too few are idle, but borrowed ones go back to a command that waits for them with `gpuqueue run`"
}

// NoPreemption says that a task is preemptible on a cluster.
type NoPreemption struct{}

func (NoPreemption) Code() Code { return CodeNoPreemption }

func (NoPreemption) String() string {
	return "only Slurm decides which job gives way; take preemptible out, and ask for a preemptible partition or QOS with sbatch="
}
