// Package narrator puts what happens to a queue into words for the runner's log, and raises its events.
package narrator

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/rs/zerolog"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A Narrator is a queue's Listener. Each message is one line, whatever the user's text in it holds.
type Narrator struct {
	Log          zerolog.Logger
	File         string // as the user named it
	WarnsOfTasks bool
	// OnEvent, if set, gets the events that a user may want to be told of. t is nil for one of the whole queue.
	OnEvent func(kind string, t *state.Task, message string)

	unwarned []*state.Task   // new tasks, whose warnings are yet to be logged
	said     map[string]bool // the warnings that were
}

var _ state.Listener = (*Narrator)(nil)

// Silent returns a guest's Narrator, which says nothing.
func Silent(file string) *Narrator { return &Narrator{Log: zerolog.Nop(), File: file} }

// Infof logs news.
func (n *Narrator) Infof(format string, args ...any) { say(n.Log.Info(), format, args) }

// Warnf logs what the user may want to act on.
func (n *Narrator) Warnf(format string, args ...any) { say(n.Log.Warn(), format, args) }

// Errorf logs a failure.
func (n *Narrator) Errorf(format string, args ...any) { say(n.Log.Error(), format, args) }

func say(event *zerolog.Event, format string, args []any) {
	if event.Enabled() {
		event.Msg(text.Line(fmt.Sprintf(format, args...)))
	}
}

// Emit raises an event.
func (n *Narrator) Emit(kind string, t *state.Task, message string) {
	if n.OnEvent != nil {
		n.OnEvent(kind, t, message)
	}
}

// Fault logs a fault that has begun or, if there is none, that the last one is over.
func (n *Narrator) Fault(fault, over string) {
	if fault == "" {
		n.Infof("%s", over)
	} else {
		n.Errorf("%s", fault)
	}
}

// Obstacle is Fault for one that pauses the queue.
func (n *Narrator) Obstacle(fault, over string) {
	n.Fault(fault, over)
	if fault != "" {
		n.Emit("paused", nil, fault)
	}
}

// Noted logs a note with its place in the file.
func (n *Narrator) Noted(note queue.Note) {
	place := n.File
	if note.Line > 0 {
		place += ":" + strconv.Itoa(note.Line)
	}
	log := n.Infof
	if note.Warning {
		log = n.Warnf
	}
	log("%s: %s", place, text.Clip(note.Text, 1000))
}

// Queued keeps a task for its warnings.
func (n *Narrator) Queued(t *state.Task, wasInvalid bool) {
	if wasInvalid {
		n.Noted(queue.Note{Line: t.Def.Line, Text: fmt.Sprintf("task %d is no longer invalid", t.ID)})
	}
	if n.WarnsOfTasks {
		n.unwarned = append(n.unwarned, t)
	}
}

// Refused logs why a task is invalid.
func (n *Narrator) Refused(t *state.Task) {
	n.Noted(queue.Note{Line: t.Def.Line, Text: fmt.Sprintf("task %d is invalid: %s", t.ID, t.Problem()), Warning: true})
}

// HeldBack logs what keeps a task from beginning.
func (n *Narrator) HeldBack(t *state.Task, why reason.Reason) {
	n.Warnf("%s cannot begin yet: %s", t.Label(), why)
}

// GivingWay logs why a task must stop and wait again.
func (n *Narrator) GivingWay(t *state.Task) { n.Infof("%s is %s", t.Label(), t.AttemptReason()) }

// Requeued logs why a task waits again.
func (n *Narrator) Requeued(t *state.Task, attempt state.Outcome) {
	if attempt.State == state.Waiting {
		n.Infof("%s had not begun, and waits again", t.Label())
		return
	}
	if attempt.State == state.GaveWay {
		n.Infof("%s gave way in attempt %d, and waits again in its place: %s", t.Label(), t.Stored().Attempts, attempt.Reason)
		return
	}
	n.Warnf("%s: attempt %d %s (%s); it will run again", t.Label(), t.Stored().Attempts, attempt.State, reason.Text(attempt.Reason))
}

// Finished logs a task's end, and raises its event.
func (n *Narrator) Finished(t *state.Task) {
	n.logEnd(t)
	switch t.State() {
	case state.Done:
		n.Emit("done", t, "")
	case state.Failed, state.Lost:
		n.Emit("failed", t, t.Stored().Reason)
	}
}

// MostListed is the most tasks that get a line each when one thing happens to them all.
const MostListed = 10

// Dropped logs each task, or all in one line if they are many.
func (n *Narrator) Dropped(tasks []*state.Task) {
	if len(tasks) > MostListed {
		n.Infof("%d tasks %s: %s", len(tasks), howEnded(tasks[0].Stored()), IDRanges(tasks))
		return
	}
	for _, t := range tasks {
		n.logEnd(t)
	}
}

// SetAside logs cards that have just been set aside, and raises an event for each.
func (n *Narrator) SetAside(cards []reason.Reason) {
	for _, why := range cards {
		n.isNew(why.String()) // so that WarnOnce does not repeat it
		n.Errorf("%s", why)
		n.Emit("set_aside", nil, why.String())
	}
}

// TakenBack logs that a card is set aside no more.
func (n *Narrator) TakenBack(gpu int) { n.Infof("GPU %d is taken back", gpu) }

// PausedByFailures logs the pause, and raises its event.
func (n *Narrator) PausedByFailures(why reason.Reason) {
	n.Warnf("%s", why)
	n.Emit("paused", nil, why.String())
}

// ResumedByEdit logs the end of that pause.
func (n *Narrator) ResumedByEdit() { n.Infof("resumed, since the file has changed") }

func (n *Narrator) logEnd(t *state.Task) {
	row := t.Stored()
	took := text.Duration(row.Ended.Sub(row.Started))
	switch t.State() {
	case state.Done:
		n.Infof("%s done in %s", t.Label(), took)
	case state.Failed, state.Lost:
		n.Errorf("%s %s after %s: %s%s", t.Label(), row.State, took, row.Reason, aboutLog(row))
	default:
		n.Infof("%s %s: %s", t.Label(), howEnded(row), text.Clip(text.Line(row.Command), 200))
	}
}

// aboutLog points to a failed task's output, and quotes its last line unless the reason has the cause.
func aboutLog(row ledger.Task) string {
	if row.Log == "" {
		return ""
	}
	about := "; its log is " + row.Log
	if row.ExitCode != nil && row.Reason != (reason.ExitStatus{Status: *row.ExitCode}).String() && row.ReasonCode == string(reason.CodeExitStatus) {
		return about
	}
	if last := logs.LastLine(cmp.Or(row.ErrLog, row.Log)); strings.TrimSpace(last) != "" {
		about += ", and ends: " + text.Clip(last, 200)
	}
	return about
}

// howEnded gives a task's state and its reason, and the state only once.
func howEnded(row ledger.Task) string {
	if strings.HasPrefix(row.Reason, row.State) {
		return row.Reason
	}
	return fmt.Sprintf("%s (%s)", row.State, row.Reason)
}

// IDRanges writes the ids of tasks as "3-5,9".
func IDRanges(tasks []*state.Task) string {
	ids := make([]int64, len(tasks))
	for i, t := range tasks {
		ids[i] = t.ID
	}
	return text.Clip(text.Ranges(ids), 200)
}

// Lifted tells of the end of a pause or a limit.
func (n *Narrator) Lifted(what string) { n.Infof("%s has ended", what) }
