package sbatch_test

import (
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

func TestStepsSideBySideGetGPUsAndPortsOfTheirOwn(t *testing.T) {
	// Each step stays until two have begun, so the third must wait for a GPU.
	const script = `#!/bin/bash
#SBATCH --ntasks=3 --gpus=2
step='echo $CUDA_VISIBLE_DEVICES $MASTER_PORT >>began; until [ $(wc -l <began) -ge 2 ]; do sleep 0.05; done'
srun -n1 --gpus=1 sh -c "$step" &
srun --ntasks 1 --gres=gpu:K20:1 sh -c "$step" &
srun -n1 --gpus-per-task 1 sh -c "$step" &
wait
cat began
`
	r := &task.Reader{}
	out, _, _, code := runSbatch(t, sbatchTasks(t, r, script, "sbatch job.sh")[0], task.Launch{Dir: r.Dir})
	words := strings.Fields(out)
	if code != 0 || len(words) != 6 {
		t.Fatalf("got %q and %d", out, code)
	}
	if gpus := words[0] + words[2]; gpus != "46" && gpus != "64" || !slices.Contains([]string{"4", "6"}, words[4]) || words[1] == words[3] {
		t.Errorf("the steps saw %q", out)
	}
}

func TestOnAClusterOnlyAJobThatWantsNoGPUIsMasked(t *testing.T) {
	for option, want := range map[string]bool{"name=n": true, "gpus=0": false} {
		if tk := sbatchTasks(t, &task.Reader{Cluster: true}, directed("--exclusive"), "sbatch job.sh", option)[0]; tk.NoMask != want || tk.GPUs != 0 {
			t.Errorf("with %s it has %+v", option, tk.Options)
		}
	}
}
