package dispatch

import (
	"fmt"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/state"
)

// A Selection chooses tasks. A task must fit one of Tasks, if any, and all of the rest.
type Selection struct {
	Tasks   []string // ids, ranges such as 12-40, and names
	Match   string   // part of the command
	States  []State
	Since   time.Duration // it has not ended, or ended this recently
	ThisRun bool          // it has not ended, or ended under the live or last runner
	// LastBatch narrows a name to its unfinished tasks and the last batch queued under it.
	LastBatch bool
}

// Empty reports whether the selection names and rules out nothing.
func (s Selection) Empty() bool {
	names := len(s.Tasks) > 0 || s.Match != ""
	rulesOut := len(s.States) > 0 || s.Since != 0 || s.ThisRun
	return !names && !rulesOut
}

func (s Selection) forState() state.Selection {
	return state.Selection{Tasks: s.Tasks, Match: s.Match, States: convert[state.State](s.States), Since: s.Since, ThisRun: s.ThisRun, LastBatch: s.LastBatch}
}

// A View says how much of a queue a Status shows. Zero means no limit, and a negative number none.
type View struct {
	Waiting int // the next to start, and as many invalid ones
	Ended   int // the last to end, and as many of those that failed or were lost
	// AsIs asks for what a runner knows already, as suits a screen. It then reads neither the file nor the GPUs first.
	AsIs bool
}

// A Result is what a command did.
type Result struct {
	Tasks []TaskStatus // those that it changed
	Notes []string     // why it left others alone
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// protocol is the version of requests and replies. Within one, fields are only added.
const protocol = 1

// A request is one command, as it is sent in JSON.
type request struct {
	Protocol  int
	Verb      string
	Selection Selection
	View      View
	Commands  map[int64]string
	Force     bool
	Before    time.Time
	Arguments command.Arguments `json:",omitzero"`
}

// changes reports whether a request does more than look.
func (q request) changes() bool { return !command.Verb(q.Verb).OnlyLooks() }

// needsStep reports whether a runner must catch up first: the command may follow an append that no event has told of yet.
func (q request) needsStep() bool {
	listsTasks := q.Verb == "status" || command.Verb(q.Verb).Describes()
	return q.changes() || q.Verb == string(command.Adding) || listsTasks && !q.View.AsIs
}

// repeatable is false for a retry: a second one could queue again a task that has failed meanwhile.
// A second requeue could stop the next attempt.
func (q request) repeatable() bool { return q.Verb != "retry" && q.Verb != string(command.Requeue) }

// call readies a request for sending.
func (q request) call(into *reply, patience time.Duration) control.Call {
	q.Protocol = protocol
	return control.Call{Request: q, Reply: into, Patience: patience, Repeatable: q.repeatable()}
}
