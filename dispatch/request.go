package dispatch

import (
	"errors"
	"fmt"
	"time"

	"gpuqueue/internal/control"
)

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
}

// changes reports whether a request does more than look.
func (q request) changes() bool {
	return q.Verb != "status" && q.Verb != "attempts" && q.Verb != "names"
}

// repeatable is false for a retry: a second one could queue again a task that has failed meanwhile.
func (q request) repeatable() bool { return q.Verb != "retry" }

// call readies a request for sending.
func (q request) call(into *reply, patience time.Duration) control.Call {
	q.Protocol = protocol
	return control.Call{Request: q, Reply: into, Patience: patience, Repeatable: q.repeatable()}
}

type reply struct {
	control.Outcome
	Status    Status
	Result    Result
	Attempts  []Attempt
	Names     []string
	Rewritten bool
}

// answer carries out a request. A change is durable before the reply.
func (e *engine) answer(q request, reasons func() map[int64]string) (a reply, err error) {
	if q.Protocol > protocol {
		return a, errors.New("the runner is older than this command; restart the runner, which leaves its tasks running")
	}
	if err := e.checkRefs(q.Selection.Tasks); err != nil {
		return a, err
	}
	if q.changes() {
		if err := e.beginWrite(); err != nil {
			return a, err
		}
	}
	now := time.Now()
	switch q.Verb {
	case "status":
		a.Status, err = e.status(q.Selection, q.View, reasons)
	case "attempts":
		a.Attempts, err = e.attempts()
	case "names":
		a.Names, err = e.names()
	case "cancel":
		a.Result = e.cancel(q.Selection, q.Force, now)
	case "retry":
		a.Result, err = e.retry(q.Selection, q.Commands, now)
	case "bump":
		a.Result, err = e.bump(q.Selection, now)
	case "pause", "resume":
		e.pause(q.Verb == "pause")
	case "tidy": // a runner always does, and a guest does next
	case "prune":
		a.Result, err = e.prune(q.Selection, q.Before)
	default:
		err = fmt.Errorf("the runner does not know %q; restart it, which leaves its tasks running", q.Verb)
	}
	if q.changes() {
		e.replan = true
		if unsaved := e.commit(); unsaved != nil && err == nil {
			err = fmt.Errorf("the change is not saved: %w; free some space or mend that, then see `gpuqueue status`", unsaved)
		}
	}
	return a, err
}
