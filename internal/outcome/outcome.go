// Package outcome decides what the end of an attempt means: whether its task has ended or waits
// again, what that says of its cards, and whether the queue should pause.
//
// It takes a task's row and an [Ending], and changes neither. Package state carries the [Outcome] out.
package outcome

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/health"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// An Ending is how an attempt ended, as its site tells it.
type Ending struct {
	// State is Done, Failed, Cancelled or Lost, and Waiting for an attempt that never began and never will.
	State    board.State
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
	State  board.State // of the attempt
	Reason reason.Reason
	Again  bool // the task waits for another attempt
	Alone  bool // which shares no GPU, and costs no retry
	Moves  bool // to other cards, which costs no retry either
}

// A Chance is what may follow a failed attempt.
type Chance struct {
	Retries   int
	Elsewhere bool // the machine has other cards that suit the task
	Packed    bool // the task has vram=auto
}

// firstMinute is the time within which an attempt that ends with a hardware error never got going.
const firstMinute = time.Minute

// Of decides what becomes of a task when an attempt ends.
func Of(row *ledger.Task, c Chance, e Ending) Outcome {
	o := usualOutcome(row, c, e)
	if c.Packed {
		return blameSharing(row, o)
	}
	return o
}

func usualOutcome(row *ledger.Task, c Chance, e Ending) Outcome {
	mayRetry := row.Failures < c.Retries && !row.Cancelled
	switch {
	case row.Condemned != "" && e.State != board.Done:
		// A stall may be chance, as a crash may. The other causes would come back.
		why := board.Condemnation(row)
		return Outcome{State: board.Failed, Reason: why, Again: mayRetry && why.Code() == reason.CodeStalled}
	case gaveWay(row, e) && e.State == board.Cancelled && e.Began.IsZero():
		return Outcome{State: board.Waiting, Again: true}
	case gaveWay(row, e):
		return Outcome{State: board.GaveWay, Reason: cmp.Or(e.GaveWay, reason.Reason(reason.GaveWay{Why: row.GivingWay})), Again: true}
	case e.State == board.Done || e.State == board.Cancelled:
		return Outcome{State: e.State, Reason: e.Reason}
	case row.Cancelled && e.State != board.Lost:
		return Outcome{State: board.Cancelled, Reason: cancelledAfter(e)}
	case e.Rebooted && (e.State == board.Lost || e.State == board.Waiting):
		return Outcome{State: board.Lost, Reason: reason.Rebooted{Host: row.Host}, Again: mayRetry}
	case e.State == board.Waiting:
		return Outcome{State: board.Waiting, Reason: e.Reason, Again: true}
	case e.State == board.Lost:
		return Outcome{State: board.Lost, Reason: e.Reason} // it may have succeeded, so retries do not apply
	}

	if hardware := hardwareErrorOf(row, e); hardware != nil {
		moves := c.Elsewhere && len(row.FaultedOn) == 0 && e.Ended.Sub(cmp.Or(e.Began, row.Started)) < firstMinute
		return Outcome{State: board.Failed, Reason: hardware, Again: moves || mayRetry, Moves: moves}
	}
	if row.Shared && !row.Alone && e.OutOfMemory() {
		return Outcome{State: board.Failed, Reason: reason.OutOfMemory{}, Again: true, Alone: true}
	}
	return Outcome{State: board.Failed, Reason: e.Reason, Again: mayRetry}
}

// gaveWay reports whether an attempt was stopped so that its task could wait again.
// It goes by who ended the attempt, and never by the exit status: a program that saves may exit with 0.
func gaveWay(row *ledger.Task, e Ending) bool {
	if e.GaveWay != nil {
		return !row.Cancelled
	}
	wentDown := e.Rebooted && (e.State == board.Lost || e.State == board.Waiting)
	return board.GivesWay(row) && (e.State == board.Cancelled || wentDown)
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
	if e.State == board.Waiting || reason.CodeOf(e.Reason) == reason.CodeExitStatus {
		return reason.Cancelled{}
	}
	return reason.Cancelled{Why: reason.Text(e.Reason)}
}

// blameSharing returns the outcome of an attempt with vram=auto, given the one that any other would have.
// A lack of memory has many faces, and a neighbour can make a task slow, so a log cannot clear the sharing.
func blameSharing(row *ledger.Task, o Outcome) Outcome {
	code := reason.CodeOf(o.Reason)
	ownFault := row.Condemned != "" && code != reason.CodeStalled || code == reason.CodeOutputsLeft
	if o.State != board.Failed || !row.Shared || row.Cancelled || o.Alone || ownFault {
		return o
	}
	return Outcome{State: board.Failed, Reason: reason.FailedSharing{How: o.Reason}, Again: true, Alone: true}
}

// Evidence describes an attempt for package health, unless it ended in a way that says nothing of a card.
func Evidence(row *ledger.Task, e Ending, o Outcome) (a health.Attempt, tells bool) {
	a = health.Attempt{Task: row.ID, Failed: o.State == board.Failed, Rerun: o.Moves}
	for i, uuid := range row.UUIDs {
		a.Cards = append(a.Cards, health.Card{UUID: uuid, Index: row.GPUs[i]})
	}
	if len(a.Cards) == 0 {
		return a, false
	}
	if hardware, ok := o.Reason.(*reason.HardwareError); ok {
		a.Hardware = hardware.Error
		a.Repeated = hardware.Repeated
		return a, true
	}
	return a, o.State == board.Done || reason.CodeOf(o.Reason) == reason.CodeExitStatus && !e.OutOfMemory()
}

// Attempt returns a row's attempt as the task's history has it.
func Attempt(row *ledger.Task, o Outcome, ended time.Time) ledger.Attempt {
	return ledger.Attempt{
		Task:    row.ID,
		Number:  row.Attempts,
		State:   string(o.State),
		GPUs:    row.GPUs,
		Count:   row.Count,
		Started: row.Started,
		Ended:   ended,
		Facts: ledger.Facts{
			Host:       row.Host,
			Models:     row.Models,
			ExitCode:   row.ExitCode,
			ReasonCode: string(reason.CodeOf(o.Reason)),
			Reason:     reason.Text(o.Reason),
			PeakVRAM:   row.PeakVRAM,
			Source:     row.Source,
			Given:      row.Given,
		},
	}
}
