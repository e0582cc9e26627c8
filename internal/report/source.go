package report

import (
	"slices"

	"gpuqueue/dispatch"
	"gpuqueue/internal/results"
)

// Facts are all that a page shows, but for the ends of logs.
type Facts struct {
	Status   dispatch.Status
	Attempts []dispatch.Attempt
	Runs     []results.Run
	Notes    []string // on Runs
	Machine  *Machine // only for a page that is served
}

// A Source is the chosen tasks of a queue.
type Source struct {
	Client dispatch.Client
	Chosen dispatch.Selection
}

// Read asks for what the queue's owner knows already, so it makes no runner step.
func (s Source) Read() (f Facts, err error) {
	f.Status, err = s.Client.Status(s.Chosen, dispatch.View{AsIs: true})
	if err != nil {
		return f, err
	}

	attempts, err := s.Client.Attempts()
	if err != nil {
		return f, err
	}
	shown := map[int64]bool{}
	for _, t := range f.Status.Tasks {
		shown[*t.ID] = true
	}
	f.Attempts = slices.DeleteFunc(attempts, func(a dispatch.Attempt) bool { return !shown[a.Task] })

	f.Runs, f.Notes, err = results.Source{Client: s.Client, Curves: mostLines}.Load(s.Chosen)
	return f, err
}
