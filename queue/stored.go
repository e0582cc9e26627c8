package queue

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const taskFormat = 1

// A storedTask is a Task as JSON.
type storedTask struct {
	Format   int       `json:"format"`
	ID       int64     `json:"id,omitempty"`
	Line     int       `json:"line,omitempty"`
	Batch    int64     `json:"batch,omitempty"`
	Command  string    `json:"command"`
	Options  *Options  `json:"options"`
	Problem  string    `json:"problem,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	Setup    []string  `json:"setup,omitempty"`
	Code     string    `json:"code,omitempty"`
	Job      *batchJob `json:"job,omitempty"`
}

// MarshalJSON writes all that is needed to run the task again, its set-up included.
func (t Task) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedTask{taskFormat, t.ID, t.Line, t.Batch, t.Command, t.Options, t.Problem, t.Warnings, t.Setup(), t.code, t.batch})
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
	*t = Task{ID: s.ID, Line: s.Line, Batch: s.Batch, Command: s.Command, Options: s.Options, Problem: s.Problem, Warnings: s.Warnings, code: s.Code, batch: s.Job}
	for _, code := range s.Setup {
		t.setup = &setup{above: t.setup, code: code}
	}
	return nil
}

// WithCommand returns a copy of t that runs another command, with the same id and set-up.
// It keeps t's options, except those that the command's own #gq comments set, and a
// GPU count that was read from the old command. A command that cannot run gives a Problem.
func (t *Task) WithCommand(command string) *Task {
	edited := *t
	if command = trimCommand(command); command == t.Command {
		return &edited
	}
	edited.Command, edited.Problem, edited.Warnings, edited.code, edited.batch = command, "", nil, "", nil
	r := &reader{}
	o := *t.Options
	if old := commandTasks(t.Command, NewOptions(), t.setup, r)[0]; old.GPUs == o.GPUs && o.MaxGPUs == 0 {
		o.GPUs = -1
	}
	command, err := cutDirectives(command, &o)
	if err != nil {
		edited.Problem = err.Error()
		return &edited
	}
	tasks := commandTasks(command, &o, t.setup, r)
	if len(tasks) > 1 {
		edited.Problem = "the command makes several tasks; append it to the file instead"
		return &edited
	}
	tasks[0].ID, tasks[0].Line, tasks[0].Batch = t.ID, t.Line, t.Batch
	return tasks[0]
}

// cutDirectives returns code without its #gq comments, and sets their options in o.
func cutDirectives(code string, o *Options) (string, error) {
	var cuts []codeEdit
	var words strings.Builder
	for at, text := 0, code+"\n"; at < len(text); {
		x := scanStatement(text[at:])
		for _, span := range x.comments {
			ownLine := strings.TrimSpace(text[at:at+span[0]]) == ""
			if start, said, ok := findDirective(text[at+span[0]:at+span[1]], ownLine); ok {
				words.WriteString(said + "\n")
				cuts = append(cuts, codeEdit{at + span[0] + start, at + span[1], ""})
			}
		}
		at += x.size
	}
	d := readDirectiveOnto(o, words.String(), nil)
	if d.err == nil && (d.each || d.setup || d.reset || d.noSetup) {
		return "", errors.New("#gq: only options can be changed here; append the line to the file instead")
	}
	return applyEdits(code, cuts), d.err
}
