package dispatch

import (
	"encoding/json"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/state"
)

// describe answers the verbs command.Results and command.Show.
func describe(q *state.Queue, verb command.Verb, look state.Look) (a reply, err error) {
	snapshot, err := look.At(q, time.Now())
	if err != nil {
		return a, err
	}

	a.Result.Tasks = statusesOf(snapshot.Tasks)
	a.Answer.Files = map[int64]ledger.Files{}
	for _, view := range snapshot.Tasks {
		if view.Stored != nil {
			a.Answer.Files[view.ID] = view.Stored.Files
		}
	}
	if verb == command.Show && len(snapshot.Tasks) == 1 {
		a.Answer.Details, err = detailsOf(q, snapshot.Tasks[0])
	}
	return a, err
}

func detailsOf(q *state.Queue, view state.TaskView) (*command.Details, error) {
	def, err := state.Definition(q, view.ID)
	if err != nil {
		return nil, err
	}

	details := new(command.Details)
	details.Definition, _ = json.Marshal(def) // strings and numbers always encode
	if view.Stored != nil {
		details.Stored = view.Stored.Details
	}
	details.History, err = state.History(q, view.ID)
	return details, err
}
