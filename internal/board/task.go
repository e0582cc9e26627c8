package board

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A State is where a task stands.
type State string

// The states of a task.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Invalid   State = "invalid"
	Done      State = "done"
	Failed    State = "failed"
	Lost      State = "lost"
	Skipped   State = "skipped"
	Cancelled State = "cancelled"
	Removed   State = "removed"
)

// GaveWay is a state of attempts only: one that was stopped so that its task could wait again.
const GaveWay State = "gave_way"

// States returns every state, unfinished ones first.
func States() []State {
	return []State{Running, Waiting, Invalid, Done, Failed, Lost, Skipped, Cancelled, Removed}
}

// Ended reports whether a task in this state has left the queue for good, unless it is retried.
func (s State) Ended() bool { return s != Running && s != Waiting && s != Invalid }

// Words returns states as the ledger has them.
func Words(states ...State) []string {
	words := make([]string, len(states))
	for i, s := range states {
		words[i] = string(s)
	}
	return words
}

// A Task is a task that is on the board, or has just left it. There may be a million, so what few have is behind a pointer.
type Task struct {
	plan.Candidate             // its Options are those in force; see package inforce
	Def            *queue.Task // as it was read, with only the options that its line gives

	row  *ledger.Task // nil while it is only in the file
	live *LiveAttempt // nil unless an attempt is under way
	*rarities

	// Its place on the board.
	order  int32 // among waiting tasks of equal priority
	behind int32 // among those of equal order: above 0 for one that has returned behind another
	bump   int32 // higher for a later `gpuqueue bump`
	listed bool  // it is offered to the planner
	unfit  bool  // its problem is the cards or the limits
	told   bool  // the user knows of it
	edited bool  // `gpuqueue set` has changed its options, so the next LayOut makes it anew
	stage  *stage
	links  *links // nil until it waits at a gate, or a gate for it
}

// rarities are what few tasks have. The others share noRarities, so a change goes through own.
type rarities struct {
	problem reason.Reason // why it is invalid, or nil
	hitch   *hitch        // nil unless the machine has kept it from starting
	begins  time.Time     // what its `begin` means; zero without one

	frozen   *ledger.Snapshot // nil unless it has snapshot=yes, and that is taken
	unfrozen reason.Reason    // why none can be, or nil
}

var noRarities = new(rarities)

func (t *Task) own() *rarities {
	if t.rarities == noRarities {
		t.rarities = new(rarities)
	}
	return t.rarities
}

func (t *Task) setProblem(why reason.Reason) {
	if why != nil || t.problem != nil {
		t.own().problem = why
	}
}

// A LiveAttempt is what only memory holds about an attempt that is under way.
type LiveAttempt struct {
	Pending reason.Reason // why its site has not begun it; nil once it has
	Whereabouts
	Watch     pack.Watch
	SeenOnGPU bool
	Saved     bool // what was learned after its start is in the ledger
}

// Whereabouts say where an attempt runs, as its queue's owner sees it. The zero value means here.
type Whereabouts struct {
	Elsewhere  reason.Reason // nil if it runs on this host, or on this site's cluster
	OutOfReach bool          // it can be neither followed nor stopped from here
}

// State says where the task stands. One that its site has not begun still waits.
func (t *Task) State() State {
	switch {
	case t.row != nil && State(t.row.State).Ended():
		return State(t.row.State)
	case t.problem != nil:
		return Invalid
	case t.live != nil && t.live.Pending == nil:
		return Running
	}
	return Waiting
}

// Label names the task in a message.
func (t *Task) Label() string {
	if t.Name == "" {
		return fmt.Sprintf("task %d", t.ID)
	}
	return fmt.Sprintf("task %d (%s)", t.ID, text.Line(t.Name))
}

// Problem says why the task is invalid, or is nil.
func (t *Task) Problem() reason.Reason { return t.problem }

// UnderWay reports whether the task has an attempt that has not ended.
func (t *Task) UnderWay() bool { return t.live != nil }

// Stored returns a copy of what the ledger has of the task, which is nothing while it is only in the file.
func (t *Task) Stored() ledger.Task {
	if t.row == nil {
		return ledger.Task{}
	}
	return *t.row
}

// Whereabouts say where the attempt under way runs.
func (t *Task) Whereabouts() Whereabouts { return t.live.Whereabouts }

// Pending says why the attempt under way has not begun, or is nil.
func (t *Task) Pending() reason.Reason { return t.live.Pending }

// MustStop reports whether the attempt under way has been cancelled or condemned, or must give way.
func (t *Task) MustStop() bool { return MustStop(t.row) }

// MustStop is Task.MustStop for a row.
func MustStop(row *ledger.Task) bool {
	return row.Cancelled || row.Condemned != "" || row.GivingWay != ""
}

// GivesWay reports whether the attempt under way is being stopped so that its task can wait again.
func (t *Task) GivesWay() bool { return GivesWay(t.row) }

// GivesWay is Task.GivesWay for a row. A cancel and a condemnation come first, whenever they were decided.
func GivesWay(row *ledger.Task) bool {
	return row.GivingWay != "" && !row.Cancelled && row.Condemned == ""
}

// AttemptReason says what there is to say of the attempt under way, or is nil.
func (t *Task) AttemptReason() reason.Reason {
	there, _ := t.live.Elsewhere.(reason.OnAnotherHost)
	switch {
	case t.row.Condemned != "":
		return Condemnation(t.row)
	case t.row.Cancelled:
		return reason.BeingStopped{Task: t.ID, Host: there.Host}
	case t.row.GivingWay != "" && !t.live.OutOfReach:
		return reason.GivingWay{Task: t.ID, Why: t.row.GivingWay, Host: there.Host}
	case t.row.Borrowed:
		return cmp.Or(t.live.Elsewhere, t.live.Pending, reason.Reason(reason.Borrowed{}))
	}
	return cmp.Or(t.live.Elsewhere, t.live.Pending)
}

// CompareIDs orders tasks by id.
func CompareIDs(x, y *Task) int { return cmp.Compare(x.ID, y.ID) }

// InForce returns the task as it is to run: its definition, with the options in force.
func (t *Task) InForce() *queue.Task {
	def := *t.Def
	def.Options = (*queue.Options)(t.Options)
	return &def
}

// Condemnation says why the attempt of a row was condemned.
func Condemnation(row *ledger.Task) reason.Reason {
	return reason.Stored{Kind: reason.Code(row.CondemnedCode), Words: row.Condemned}
}

// WorkDir returns the directory in which the task's command will run, given the runner's.
func (t *Task) WorkDir(base string) string {
	return strings.ReplaceAll(t.InForce().WorkDir(base), "{id}", strconv.FormatInt(t.ID, 10))
}

// Frozen returns the task's snapshot, or nil.
func (t *Task) Frozen() *ledger.Snapshot { return t.frozen }

// AwaitsSnapshot reports whether the task has snapshot=yes, and none yet.
func (t *Task) AwaitsSnapshot() bool { return t.Snapshot && t.frozen == nil }

// isInvalidAlone reports whether a task has a problem other than a cycle.
func (t *Task) isInvalidAlone() bool {
	return t.problem != nil && reason.CodeOf(t.problem) != reason.CodeAfterCycle
}

// Unfrozen says why the task can have no snapshot, or is nil.
func (t *Task) Unfrozen() reason.Reason { return t.unfrozen }

// Begins returns the time that the task's `begin` means; zero without one.
func (t *Task) Begins() time.Time { return t.begins }

// Hitch says which fault of the machine keeps the task from starting, or is nil.
func (t *Task) Hitch() reason.Reason {
	if !t.hitch.holds() {
		return nil
	}
	return t.hitch.why
}

// Below returns the id of the `wait` line above the task, or 0.
func (t *Task) Below() int64 {
	if t.stage == nil {
		return 0
	}
	return t.stage.above
}
