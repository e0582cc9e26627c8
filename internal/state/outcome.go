package state

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// An Ending is how an attempt ended, as its site tells it.
type Ending struct {
	// State is Done, Failed, Cancelled or Lost, and Waiting for an attempt that never began and never will.
	State    State
	Reason   reason.Reason // for Waiting, the fault of the machine if there was one
	Rebooted bool          // its host went down, so it may have begun though nothing shows that
	GaveWay  reason.Reason // why it was stopped, if it gave way by itself
	ExitCode *int          // nil if nobody saw one
	GPUs     []int         // where a cluster put it, if known
	Began    time.Time     // these two are zero if unknown
	Ended    time.Time

	Files *ledger.Files // with the ends of its output, if they are known

	// These read the attempt's log, and are called only if the answer matters.
	OutOfMemory   func() bool
	HardwareError func() string
}

// An Outcome is what is made of an Ending.
type Outcome struct {
	State  State // of the attempt
	Reason reason.Reason
	Again  bool // the task waits for another attempt
	Alone  bool // which shares no GPU, and costs no retry
	Moves  bool // to other cards, which costs no retry either
}

// A chance is what may follow a failed attempt.
type chance struct {
	retries   int
	elsewhere bool // the machine has other cards that suit the task
	packed    bool // the task has vram=auto
}

// firstMinute is the time within which an attempt that ends with a hardware error never got going.
const firstMinute = time.Minute

// outcomeOf decides what becomes of a task when an attempt ends.
func outcomeOf(row *ledger.Task, c chance, e Ending) Outcome {
	o := usualOutcome(row, c, e)
	if c.packed {
		return blameSharing(row, o)
	}
	return o
}

func usualOutcome(row *ledger.Task, c chance, e Ending) Outcome {
	mayRetry := row.Failures < c.retries && !row.Cancelled
	switch {
	case row.Condemned != "" && e.State != Done:
		// A stall may be chance, as a crash may. The other causes would come back.
		why := condemnationOf(row)
		return Outcome{State: Failed, Reason: why, Again: mayRetry && why.Code() == reason.CodeStalled}
	case gaveWay(row, e) && e.State == Cancelled && e.Began.IsZero():
		return Outcome{State: Waiting, Again: true}
	case gaveWay(row, e):
		return Outcome{State: GaveWay, Reason: cmp.Or(e.GaveWay, reason.Reason(reason.GaveWay{Why: row.GivingWay})), Again: true}
	case e.State == Done || e.State == Cancelled:
		return Outcome{State: e.State, Reason: e.Reason}
	case row.Cancelled && e.State != Lost:
		return Outcome{State: Cancelled, Reason: cancelledAfter(e)}
	case e.Rebooted && (e.State == Lost || e.State == Waiting):
		return Outcome{State: Lost, Reason: reason.Rebooted{Host: row.Host}, Again: mayRetry}
	case e.State == Waiting:
		return Outcome{State: Waiting, Reason: e.Reason, Again: true}
	case e.State == Lost:
		return Outcome{State: Lost, Reason: e.Reason} // it may have succeeded, so retries do not apply
	}

	if hardware := hardwareErrorOf(row, e); hardware != nil {
		moves := c.elsewhere && len(row.FaultedOn) == 0 && e.Ended.Sub(cmp.Or(e.Began, row.Started)) < firstMinute
		return Outcome{State: Failed, Reason: hardware, Again: moves || mayRetry, Moves: moves}
	}
	if row.Shared && !row.Alone && e.OutOfMemory() {
		return Outcome{State: Failed, Reason: reason.OutOfMemory{}, Again: true, Alone: true}
	}
	return Outcome{State: Failed, Reason: e.Reason, Again: mayRetry}
}

// gaveWay reports whether an attempt was stopped so that its task could wait again.
// It goes by who ended the attempt, and never by the exit status: a program that saves may exit with 0.
func gaveWay(row *ledger.Task, e Ending) bool {
	if e.GaveWay != nil {
		return !row.Cancelled
	}
	wentDown := e.Rebooted && (e.State == Lost || e.State == Waiting)
	return givesWay(row) && (e.State == Cancelled || wentDown)
}

func condemnationOf(row *ledger.Task) reason.Reason {
	return reason.Stored{Kind: reason.Code(row.CondemnedCode), Words: row.Condemned}
}

// hardwareErrorOf returns nil unless an attempt on this machine's GPUs has exited with a hardware error.
func hardwareErrorOf(row *ledger.Task, e Ending) *reason.HardwareError {
	if len(row.UUIDs) == 0 || reason.CodeOf(e.Reason) != reason.CodeExitStatus {
		return nil
	}
	name := e.HardwareError()
	if name == "" {
		return nil
	}
	sameCard := slices.ContainsFunc(row.FaultedOn, func(uuid string) bool { return slices.Contains(row.UUIDs, uuid) })
	return &reason.HardwareError{Error: name, GPUs: row.GPUs, Repeated: len(row.FaultedOn) > 0 && !sameCard}
}

// cancelledAfter is the reason of a cancelled task that came to another end first. An exit status has a field of its own.
func cancelledAfter(e Ending) reason.Reason {
	if e.State == Waiting || reason.CodeOf(e.Reason) == reason.CodeExitStatus {
		return reason.Cancelled{}
	}
	return reason.Cancelled{Why: reason.Text(e.Reason)}
}

// quickFailure is the time after its start within which a failure counts toward --pause-after.
const quickFailure = 10 * time.Second

// Failures pauses a queue when its tasks fail at once, one after another: a typo would burn a whole sweep.
type Failures struct {
	Limit int // 0 never pauses

	inARow int
	pause  reason.Reason // nil unless it holds the queue
}

// count takes note of a task's end, and reports whether that has just paused the queue.
func (f *Failures) count(state State, took time.Duration, moreWait bool) bool {
	if state != Failed || took > quickFailure {
		f.inARow = 0
		return false
	}
	f.inARow++
	if f.Limit == 0 || f.inARow < f.Limit || f.pause != nil || !moreWait {
		return false
	}
	f.pause = reason.PausedByFailures{Failures: f.inARow, Within: quickFailure}
	return true
}

func (f *Failures) reset() {
	f.inARow = 0
	f.pause = nil
}
