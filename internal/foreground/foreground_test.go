package foreground

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/queue"
)

// A command must end alike, and print the same, whether `run` or `add` is given it.
func TestRunAndTheQueueAgree(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	dir := t.TempDir()
	t.Chdir(dir)
	outcome := func(p task.Program, argv []string) string {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir = p.Dir
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=2,3"}, p.Env...)
		output, _ := cmd.Output()
		return fmt.Sprintf("%q, status %d", output, cmd.ProcessState.ExitCode())
	}
	for i := range 60 {
		command := pick("", "env  -i ", "CUDA_VISIBLE_DEVICES=0,1 ", "A=1 ") + pick("printenv CUDA_VISIBLE_DEVICES A", "false", "echo torchrun {id}", "pwd")
		args := []string{command + pick("", " | cat", " & true", "; true", " && echo {gpu}")}
		if i%3 == 0 && !strings.Contains(command, "{") {
			args = strings.Fields(command)
		}
		options := [][2]string{{"env", pick("A=2", "A={gpu}", "CUDA_VISIBLE_DEVICES=5,6,7")}, {"dir", pick(".", "/")}}

		file := filepath.Join(dir, fmt.Sprint("tasks", i))
		entry, err := taskfile.NewEntry(file, args, options)
		if err := cmp.Or(err, os.WriteFile(file, []byte(entry.Text), 0o600)); err != nil {
			t.Fatal(err)
		}
		tasks, _, err := queue.Check(file, queue.Config{Dir: dir})
		if err != nil {
			t.Fatal(err)
		}
		tasks[0].ID = int64(os.Getpid())
		queued, err := tasks[0].Prepare(queue.Launch{Dir: dir, GPUs: []int{2, 3}})
		if err != nil {
			t.Fatal(err)
		}

		f, err := Read(args, options)
		if err != nil {
			t.Fatal(err)
		}
		program, err := f.Prepare([]int{2, 3})
		if err != nil {
			t.Fatal(err)
		}
		got, want := outcome(program, BashArgv(program.Script)), outcome(task.Program(queued), []string{"bash", "-c", queued.Script})
		if got != want || f.Task.GPUs != tasks[0].GPUs {
			t.Errorf("%q with %q: run gives %s on %d GPUs, and the queue %s on %d", args, options, got, f.Task.GPUs, want, tasks[0].GPUs)
		}
	}
}

func TestRunTakesMoreTextThanOneArgumentHolds(t *testing.T) {
	long := strings.Repeat("é ", 100_000)
	argv := BashArgv(`set -- $# "$IFS" '` + long + `'; printf '%s|' "$@"`)
	if got, err := exec.Command(argv[0], argv[1:]...).Output(); err != nil || string(got) != "0| \t\n|"+long+"|" {
		t.Errorf("got %.40q (%v)", got, err)
	}
}
