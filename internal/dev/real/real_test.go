//go:build real

package real

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
	"gpuqueue/internal/text"
)

// config picks GPUs and a port, as `accelerate config` lets its user do.
const config = `compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2
num_machines: 1
gpu_ids: 0,1
main_process_port: 29500
`

// A rank is what testdata/rank.py reports.
type rank struct {
	GPUs      string
	Port      int      // on which its group met
	Own       int      // the task's port
	Listening bool     // on the task's port
	Peers     []string // the task of each rank in its group
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Each case drains two launches of two ranks, side by side, while GPU 0 is taken.
func TestLaunchesKeepToTheirGPUsAndPorts(t *testing.T) {
	gpuqueue := filepath.Join(t.TempDir(), "gpuqueue")
	if output, err := exec.Command("go", "build", "-o", gpuqueue, "gpuqueue").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	for _, c := range []struct{ name, setup, launcher string }{
		{"torchrun", "", "torchrun --nproc_per_node 2"},
		{"static port", "export CUDA_VISIBLE_DEVICES=0,1", "torchrun --nproc-per-node=2 --master_port 29500"},
		{"static endpoint", "", "python -m torch.distributed.run --nproc_per_node 2 --rdzv_endpoint localhost:29500"},
		{"c10d", "", "torchrun --nproc_per_node 2 --rdzv-backend=c10d"},
		{"c10d endpoint in a variable", `ARGS="--nproc_per_node ${N:-2} --rdzv_backend c10d --rdzv_endpoint localhost:29400"`, "torchrun $ARGS"},
		{"accelerate with a config file", "", "accelerate launch --config_file hf/accelerate/default_config.yaml"},
		{"accelerate with the default config", "export HF_HOME=~/hf", "accelerate launch"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := testgpu.New(t, 5)
			m.Occupy(0, testgpu.Work{})
			write(t, m.Home+"/rank.py", string(must(os.ReadFile("testdata/rank.py"))))
			write(t, m.Home+"/hf/accelerate/default_config.yaml", config)
			write(t, m.Home+"/tasks.txt", fmt.Sprintf("%s\n%[2]s rank.py a #gq name=a time=3m\n%[2]s rank.py b #gq name=b time=3m\n", c.setup, c.launcher))

			run := func(args ...string) []byte {
				cmd := m.Command(gpuqueue, append(args, "--file", "tasks.txt")...)
				cmd.Env = append(cmd.Env, "PATH="+os.Getenv("REAL_BIN")+":"+os.Getenv("PATH"))
				output, err := cmd.CombinedOutput()
				if err != nil {
					logs, _ := m.Command("sh", "-c", "tail -n 30 .tasks.txt.gpuqueue/logs/*").CombinedOutput()
					t.Fatalf("%v: %s\n%s", err, output, logs)
				}
				return output
			}
			run("--exit-when-empty")
			checkRanks(t, m.Home, run("status", "--all", "--json"))
		})
	}
}

func checkRanks(t *testing.T, home string, statusJSON []byte) {
	var status struct {
		Tasks []struct {
			Name     string
			GPUs     []int
			Warnings []string
		}
	}
	if err := json.Unmarshal(statusJSON, &status); err != nil || len(status.Tasks) != 2 {
		t.Fatalf("status is %s (%v)", statusJSON, err)
	}

	owners := map[int]string{} // of each port
	for _, task := range status.Tasks {
		if len(task.GPUs) != 2 || slices.Contains(task.GPUs, 0) || len(task.Warnings) > 0 {
			t.Errorf("task %s got GPUs %v and the warnings %q", task.Name, task.GPUs, task.Warnings)
		}
		for i := range 2 {
			var r rank
			if err := json.Unmarshal(must(os.ReadFile(fmt.Sprintf("%s/%s.%d.json", home, task.Name, i))), &r); err != nil {
				t.Fatal(err)
			}
			t.Logf("%s, rank %d: %+v", task.Name, i, r)
			if r.GPUs != text.Ints(task.GPUs) {
				t.Errorf("it sees GPUs %s, and its task has %v", r.GPUs, task.GPUs)
			}
			if strings.Join(r.Peers, "") != task.Name+task.Name {
				t.Errorf("its group is %q", r.Peers)
			}
			if !r.Listening {
				t.Errorf("its launcher does not listen on the task's port, %d", r.Own)
			}
			if owner, ok := owners[r.Port]; ok && owner != task.Name {
				t.Errorf("both tasks met on port %d", r.Port)
			}
			owners[r.Port] = task.Name
		}
	}
}
