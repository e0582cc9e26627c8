package notify

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// A note is an event cut down to a bounded size. It never changes.
// What is unknown, or belongs to a task where there is none, is empty.
type note struct {
	at                  time.Time
	kind, file, message string

	id, name, command, state, reason string
	exit, gpus, attempt, dir, log    string
	exited                           bool          // by itself, so its reason has its exit status
	onlyExited                       bool          // its reason says no more than its exit status
	took                             time.Duration // negative if unknown
}

func newNote(e Event, now time.Time) *note {
	const most = 4000
	n := &note{at: now, kind: e.Kind, file: e.File, message: text.Clip(e.Message, most), took: -1}
	t := e.Task
	if t == nil {
		return n
	}
	n.name = text.Clip(t.Name, most)
	n.command = text.Clip(t.Command, most)
	n.reason = text.Clip(t.Reason, most)
	n.state = string(t.State)
	n.gpus = text.Ints(t.GPUs)
	n.attempt = strconv.Itoa(t.Attempts)
	n.dir = t.Dir
	n.log = t.Log
	n.exited = t.ReasonCode == string(reason.CodeExitStatus)
	if t.ID != nil {
		n.id = strconv.FormatInt(*t.ID, 10)
	}
	if t.ExitCode != nil {
		n.exit = strconv.Itoa(*t.ExitCode)
		n.onlyExited = t.Reason == reason.ExitStatus{Status: *t.ExitCode}.String()
	}
	if t.Started != nil && t.Ended != nil {
		n.took = t.Ended.Sub(*t.Started)
	}
	return n
}

// summary tells the event in one line: "task 7 (big) failed with exit status 1 after 3m on GPU 0".
func (n *note) summary() string {
	var b strings.Builder
	part := func(format, value string) {
		if value != "" {
			fmt.Fprintf(&b, format, text.Clip(text.Line(value), 300))
		}
	}
	if n.kind == setAside {
		part("%s", n.message)
		return b.String()
	}
	if n.kind == "paused" || n.kind == "empty" {
		part("the queue is %s", n.kind)
		part(": %s", n.message)
		return b.String()
	}
	b.WriteString("task")
	part(" %s", n.id)
	part(" (%s)", text.Clip(n.name, 30))
	switch {
	case n.kind == "start":
		b.WriteString(" started")
	case n.kind == "done":
		b.WriteString(" is done")
	case n.kind == "stalled":
		part(" on GPU %s", n.gpus)
		part(" has %s", n.message)
		return b.String()
	case n.exited && !n.onlyExited:
		b.WriteString(" failed")
	case n.state == "lost" || n.state == "skipped" || n.state == "invalid":
		part(" is %s", n.state)
	default:
		b.WriteString(" failed")
		part(" with exit status %s", n.exit)
	}
	if n.kind != "start" && n.took >= 0 {
		part(" after %s", text.Duration(n.took))
	}
	part(" on GPU %s", n.gpus)
	if !n.onlyExited {
		part(": %s", n.reason)
	}
	return b.String()
}

// environ gives the facts to --on-event's command. Every variable is always
// set, so that none is inherited and `set -u` holds.
func (n *note) environ() []string {
	seconds := ""
	if n.took >= 0 {
		seconds = strconv.Itoa(int(n.took.Round(time.Second).Seconds()))
	}
	env := []string{
		"=" + chosenAs(n.kind), "_FILE=" + n.file, "_MESSAGE=" + n.summary(),
		"_TASK_ID=" + n.id, "_NAME=" + n.name, "_COMMAND=" + n.command,
		"_STATE=" + n.state, "_REASON=" + n.reason, "_EXIT_CODE=" + n.exit,
		"_GPUS=" + n.gpus, "_ATTEMPT=" + n.attempt, "_SECONDS=" + seconds,
		"_DIR=" + n.dir, "_LOG=" + n.log,
	}
	for i, v := range env {
		env[i] = "GPUQUEUE_EVENT" + strings.ReplaceAll(v, "\x00", "")
	}
	return env
}
