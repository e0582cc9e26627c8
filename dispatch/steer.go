package dispatch

import (
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/state"
	"gpuqueue/internal/steer"
)

// steered carries out a verb of package steer.
func steered(e *engine, q request, chosen state.Selection, now time.Time) (Result, error) {
	owner := steer.Owner{Queue: e.queue, Narrator: e.narrator, Site: e.site}
	outcome, err := owner.Do(command.Verb(q.Verb), chosen, q.Arguments, now)

	result := Result{Notes: outcome.Notes}
	for _, t := range outcome.Tasks {
		view := t.View()
		view.State = t.State()
		if t.UnderWay() {
			view.Reason = t.AttemptReason()
		}
		result.Tasks = append(result.Tasks, statusOf(view))
	}
	return result, err
}
