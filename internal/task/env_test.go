package task_test

import (
	"testing"

	"gpuqueue/internal/task"
)

func TestAClearedEnvironmentKeepsTheAssignment(t *testing.T) {
	cases := map[string]string{"env -u i bin/show -i": "[2,3] -i (0)"}
	for _, env := range []string{
		"env  -i", "env\t-", "'env' '-i'", "/usr/bin/env -i --", "env --ignore-environment", "env -iu A", "env -i -u CUDA_VISIBLE_DEVICES",
		"env -u A -i B=1", "nice env  -i",
	} {
		cases[env+" bin/show"] = "[2,3] (0)"
	}
	checkUnderBash(t, task.Launch{}, cases)
}
