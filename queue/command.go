package queue

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// commandTasks returns the task for one bash command, or the many of an sbatch array.
// It does not change o, and leaves Line for the caller to set.
func commandTasks(command string, o *Options, s *setup, r *reader) []*Task {
	t := &Task{Command: strings.TrimSpace(command), Options: o, setup: s}
	if _, err := syntax.NewParser().Parse(strings.NewReader(command), ""); err != nil {
		t.Problem = err.Error()
	} else if tasks := readSbatch(t, r); tasks != nil {
		return tasks
	}
	return []*Task{t}
}
