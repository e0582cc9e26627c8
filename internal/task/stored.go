package task

import (
	"encoding/json"
	"fmt"

	"gpuqueue/internal/sbatch"
)

// taskFormat is raised when an older release could not run a task that this one stores.
const taskFormat = 1

// A storedTask is a Task as JSON.
type storedTask struct {
	Format   int         `json:"format"`
	ID       int64       `json:"id,omitempty"`
	Line     int         `json:"line,omitempty"`
	Batch    int64       `json:"batch,omitempty"`
	Command  string      `json:"command"`
	Options  *Options    `json:"options"`
	Problem  string      `json:"problem,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	Setup    []string    `json:"setup,omitempty"`
	Code     string      `json:"code,omitempty"`
	Job      *sbatch.Job `json:"job,omitempty"`
	Params   []Param     `json:"params,omitempty"` // not in the first release, which passes over it
	Plain    []string    `json:"plain,omitempty"`  // nor is this; see Options.plain
	Sweep    string      `json:"sweep,omitempty"`  // nor this; see Sweep.Command
}

// MarshalJSON writes all that is needed to run the task again, its set-up included.
func (t Task) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedTask{
		Format: taskFormat, ID: t.ID, Line: t.Line, Batch: t.Batch, Command: t.Command, Options: t.Options,
		Problem: t.Problem, Warnings: t.Warnings, Setup: t.Setup.Statements(), Code: t.Code(), Job: t.Job(), Params: t.Params.List(),
		Plain: t.plainKeys(), Sweep: t.Params.command(),
	})
}

// UnmarshalJSON reads what MarshalJSON wrote. It refuses a newer format.
func (t *Task) UnmarshalJSON(data []byte) error {
	s := storedTask{Options: NewOptions()}
	err := json.Unmarshal(data, &s) // a newer format may not fit, and its number says more than that error
	switch {
	case s.Format > taskFormat:
		return fmt.Errorf("the task was stored in format %d, and this gpuqueue reads only %d; upgrade gpuqueue", s.Format, taskFormat)
	case err != nil:
		return fmt.Errorf("read a stored task: %w", err)
	case s.Format < 1 || s.Options == nil:
		return fmt.Errorf("read a stored task: %.60q is not one", data)
	}
	s.Options.plain = keySetOf(s.Plain...)
	*t = Task{ID: s.ID, Line: s.Line, Batch: s.Batch, Command: s.Command, Options: s.Options, Problem: s.Problem, Warnings: s.Warnings}
	t.Details = Details{Params: paramsFrom(s.Params, s.Sweep)}
	if s.Code != "" || s.Job != nil {
		t.Special = &Special{Code: s.Code, Job: s.Job}
	}
	for _, code := range s.Setup {
		t.Setup = &Setup{Above: t.Setup, Code: code}
	}
	return nil
}
