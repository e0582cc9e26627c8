package sbatch_test

import (
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

func TestSbatchBelowAGuardedCdIsInvalid(t *testing.T) {
	for _, guarded := range []string{`[ -n "$NOT_SET" ] && cd sub`, `[ -d sub ] && A=1 && cd sub`, `[ -d x ] || cd sub`} {
		r := &task.Reader{}
		if got := sbatchTasks(t, r, "true\n", guarded+"\nsbatch inner.sh")[0]; !strings.Contains(got.Problem, "cd to a literal path") {
			t.Errorf("below %q the problem is %q", guarded, got.Problem)
		}
		if got := task.WorkDir(sbatchTasks(t, r, "", guarded+"\ntrain")[0], r.Dir); got != r.Dir {
			t.Errorf("below %q a task is said to run in %s", guarded, got)
		}
	}
}
