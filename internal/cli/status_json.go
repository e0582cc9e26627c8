package cli

import (
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
)

// A queueJSON is what `status --json` prints. Fields may be added, never changed.
type queueJSON struct {
	Tasks  []dispatch.TaskStatus `json:"tasks"`
	Runner *runnerJSON           `json:"runner"` // nil if none is up
	Paused bool                  `json:"paused"` // no task may start, whatever GPUs are idle

	Waiters []waiterRecord `json:"waiters"`
}

type runnerJSON struct {
	Host string `json:"host"`
	PID  int    `json:"pid"`
}

func jsonOfQueue(file string, status dispatch.Status) queueJSON {
	return queueJSON{Tasks: status.Tasks, Runner: runnerOf(file, status), Paused: status.Paused != "", Waiters: waiterRecords(status.Waiters)}
}

// runnerOf goes by the runner's card, which every release writes.
func runnerOf(file string, status dispatch.Status) *runnerJSON {
	if status.Runner == "" {
		return nil
	}
	at, err := control.Locate(file)
	if err != nil {
		return nil
	}
	card, up := at.Runner()
	if !up || card.PID == 0 {
		return nil
	}
	return &runnerJSON{Host: card.Host, PID: card.PID}
}

// A waiterRecord is a colleague in line, as `gpus --json` and `status --json` print them. Fields may be added, never changed.
type waiterRecord struct {
	User  string    `json:"user"`
	GPUs  int       `json:"gpus"`
	Since time.Time `json:"since"`
}

func waiterRecords(waiters []gpustate.Waiter) []waiterRecord {
	records := []waiterRecord{}
	for _, w := range waiters {
		records = append(records, waiterRecord{w.User, w.Need, w.Since})
	}
	return records
}
