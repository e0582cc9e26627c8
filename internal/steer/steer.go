// Package steer carries out what changes a queue's rules while it runs: `set`, `limit`,
// `pause --until`, and the end of --hours. A runner and a guest use it alike.
//
// Each command checks all that it was given before it changes anything. The caller commits.
package steer

import (
	"fmt"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/limiting"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// A Site is where a queue's tasks run.
type Site interface {
	// Amend tells an attempt what is wanted of it, or says why it cannot be told.
	Amend(t *state.Task) error
	// HeldElsewhere counts the GPUs that the user holds apart from this queue's tasks, as far as the site can see.
	HeldElsewhere() int
}

// An Owner is whoever has a queue open.
type Owner struct {
	Queue    *state.Queue
	Narrator *narrator.Narrator
	Site     Site // needed only while an attempt is under way
}

// An Outcome is what a command has done.
type Outcome struct {
	Tasks []*state.Task // those that it changed
	Notes []string
}

func (o *Outcome) notef(format string, args ...any) {
	if len(o.Notes) < narrator.MostListed {
		o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
	}
}

// Do carries out one of the verbs of this package.
func (o Owner) Do(verb command.Verb, chosen state.Selection, arguments command.Arguments, now time.Time) (Outcome, error) {
	switch verb {
	case command.Set:
		return o.set(chosen, arguments.Options, now)
	case command.Limit:
		return o.limit(arguments.Limit, now)
	}
	o.Queue.Restraints().PauseUntil(arguments.Until, now)
	o.Narrator.Infof("%s", o.Queue.Obstacle())
	return Outcome{}, nil
}

// KeepHours has preemptible tasks give way outside --hours.
func KeepHours(q *state.Queue, now time.Time) {
	if !q.Restraints().Closed() {
		return
	}
	for _, o := range limiting.AfterHours(q.PlanInput(now).Running) {
		q.GiveWay(q.Task(o.ID), reason.HoursEnded)
	}
}
