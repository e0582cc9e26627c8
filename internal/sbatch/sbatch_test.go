package sbatch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// sbatchTasks reads one command, with job.sh holding the script, in a directory of its own.
func sbatchTasks(t *testing.T, r *task.Reader, script, command string, options ...string) []*task.Task {
	t.Helper()
	r.Dir = t.TempDir()
	for _, name := range []string{"job.sh", "sub/inner.sh"} {
		path := filepath.Join(r.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	o := task.NewOptions()
	for _, option := range options {
		key, value, _ := strings.Cut(option, "=")
		if err := o.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	var s *task.Setup
	lines := strings.Split(command, "\n")
	for _, code := range lines[:len(lines)-1] {
		s = &task.Setup{Above: s, Code: code}
	}
	return r.Tasks(lines[len(lines)-1], o, s)
}

func directed(directives string) string { return "#!/bin/bash\n#SBATCH " + directives + "\ntrue\n" }

func TestSbatchGPUs(t *testing.T) {
	for _, c := range []struct {
		directives, flags string
		want              int
	}{
		{"--gres=gpu:2", "", 2}, {"--gres gpu:2", "", 2}, {"--gres=gpu:K20:2", "", 2}, {"--gres=gpu", "", 1},
		{"--gres=gpu:K20", "", 1}, {"--gres=tmp:9,gpu:a:1,gpu:b:2", "", 3}, {"--gres=gpumem:9", "", -1},
		{"--gpus=8", "", 8}, {"-G 1", "", 1}, {"-vG3", "", 3}, {"--gpus=a100:2", "", 2}, {"--gpus-per-node=1", "", 1},
		{"--gpus-per-task=1 --ntasks=4", "", 4}, {"--tres-per-task=gres/gpu=2", "", 2}, {"--gpus-per-n 2 -N 1-2", "", 2},
		{"-p x --gres='gpu:2'  # --gres=gpu:3", "", 2}, {"-p x\n\n# note\n##SBATCH -G 4\n#SBATCH -G 2", "", 2},
		{"-G 2\necho\n#SBATCH -G 4", "", 2}, {"--gres=gpu:4", "--gpus=1", 1}, {"-G 4", "--gres gpu:0", 0}, {"-p x", "", -1},
	} {
		tk := sbatchTasks(t, &task.Reader{}, directed(c.directives), "sbatch "+c.flags+" job.sh -G 7")[0]
		if tk.Problem != "" || tk.GPUs != c.want {
			t.Errorf("%q under %q: %d GPUs, want %d (%s)", c.directives, c.flags, tk.GPUs, c.want, tk.Problem)
		}
	}
}

func TestSbatchTime(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"30": 30 * time.Minute, "1:30": 90 * time.Second, "4:00:00": 4 * time.Hour, "100:00:00": 100 * time.Hour,
		"6-12:00:00": 156 * time.Hour, "3-00": 72 * time.Hour, "0-13:0": 13 * time.Hour, "UNLIMITED": 0,
	} {
		if tk := sbatchTasks(t, &task.Reader{}, directed("-t "+value), "sbatch job.sh")[0]; tk.Problem != "" || tk.Time != want {
			t.Errorf("%s: got %v %s", value, tk.Time, tk.Problem)
		}
	}
}

func TestSbatchOptionsOverruleBoth(t *testing.T) {
	tk := sbatchTasks(t, &task.Reader{}, directed("-G 4 -t 5 -J a --mem=4G -A lab"), "sbatch -G 3 -J b -p big job.sh", "gpus=2", "name=c", "time=1h")[0]
	if tk.GPUs != 2 || tk.Name != "c" || tk.Time != time.Hour || tk.Sbatch != nil ||
		!slices.Equal(tk.Warnings, []string{"ignored in an sbatch job: --account, --mem, --partition"}) {
		t.Errorf("got %+v, %q", tk.Options, tk.Warnings)
	}
}

func TestSbatchInvalid(t *testing.T) {
	for _, c := range []struct{ script, command, want string }{
		{"", "sbatch gone.sh", "gone.sh does not exist"},
		{"", "sbatch sub", "not a plain file"},
		{"", "sbatch -p x", "no script"},
		{"", "sbatch --help", "runs no job"},
		{"#!/bin/sh\r\n", "sbatch job.sh", "DOS"},
		{directed("-N 2"), "sbatch job.sh", "2 nodes"},
		{directed("-n 4") + "srun train\n", "sbatch job.sh", "4 ranks"},
		{directed("--ntasks-per-node=2") + "time mpirun train\n", "sbatch job.sh", "2 ranks"},
		{"", "sbatch --wrap 'srun -l -n 3 train'", "3 ranks"},
		{directed("-J my job"), "sbatch job.sh", `job.sh:2: "job" is not an option`},
		{directed("--gres=gpu:K20:x"), "sbatch job.sh", "--gres"},
		{directed("--gress=gpu:2"), "sbatch job.sh", `did you mean "gres"`},
		{"", "sbatch --gpu=2 job.sh", "may mean"},
		{"", "sbatch -t 1h job.sh", "not a time"},
		{"", "sbatch -a 3-1 job.sh", "not a list"},
		{"", "sbatch -a 0-1000000 job.sh", "more than"},
		{"", "sbatch -d afterok:$id job.sh", "after="},
		{"", "sbatch --hold job.sh", "--hold"},
		{"", "sbatch -n1 : -n2 job.sh", "heterogeneous"},
		{"", "sbatch -G $(nproc) job.sh", "not known until"},
		{"", "sbatch -G ${#NO_SUCH} job.sh", "not known until"},
		{"", "sbatch $NO_SUCH job.sh", "not known until"},
		{"", "source env.sh\nsbatch $PATH/job.sh", "not known until"},
		{"", "cd $(mktemp -d)\nsbatch job.sh", "cd to a literal path"},
		{"", "id=$(sbatch --parsable job.sh)", "no job id"},
		{"", "for i in 1 2; do sbatch job.sh $i; done", "#gq each"},
		{"", "sbatch job.sh; sbatch job.sh", "several times"},
		{"", "sbatch job.sh | awk '{print $4}'", "pipe"},
		{"", "ls | xargs -n1 sbatch", "xargs"},
		{"", "rm -r out && sbatch job.sh", "shares a task"},
		{"", "x=ab\n" + strings.Repeat("x=$x$x\n", 60) + "sbatch -J $x job.sh", "not known until"},
		{"", "sbatch {1..999999999}", "not known until"},
		{"", "sbatch <job.sh", "given input"},
	} {
		if tasks := sbatchTasks(t, &task.Reader{}, c.script, c.command); len(tasks) != 1 || !strings.Contains(tasks[0].Problem, c.want) {
			t.Errorf("%q: got %q, want %q", c.command, tasks[0].Problem, c.want)
		}
	}
}

func TestSbatchOnlyMentioned(t *testing.T) {
	for _, command := range []string{"echo sbatch job.sh", "python sbatch.py --launcher sbatch", "ssh login sbatch job.sh"} {
		if tk := sbatchTasks(t, &task.Reader{}, "", command)[0]; tk.Job() != nil || tk.Problem != "" {
			t.Errorf("%q was taken for a call of sbatch", command)
		}
	}
}

func TestSbatchArray(t *testing.T) {
	for command, want := range map[string][]string{
		"sbatch job.sh x":                        {"sbatch --array=1 job.sh x", "sbatch --array=2 job.sh x"},
		"cd sub && sbatch -a 7,3-5:2%2 inner.sh": {"cd sub && sbatch --array=3 inner.sh", "cd sub && sbatch --array=5 inner.sh", "cd sub && sbatch --array=7 inner.sh"},
		"o='-a 4%2 -G 1'\nsbatch $o job.sh":      {"sbatch $o job.sh  # array element 4"},
	} {
		var got []string
		for _, tk := range sbatchTasks(t, &task.Reader{}, directed("--array=1-2%2"), command) {
			got = append(got, tk.Command)
			if tk.Group == "" || tk.GroupLimit != 2 {
				t.Errorf("%q has no limit: %s", tk.Command, tk.Problem)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSbatchOnCluster(t *testing.T) {
	for _, c := range []struct {
		command, option string
		gpus            int
		want            string
	}{
		{"sbatch -q fast job.sh", "priority=0", 4, "--partition=big --nodes=2 --gres=gpu:K20:2 --mem=4G --qos=fast --job-name=job.sh"},
		{"sbatch job.sh", "gpus=6", 6, "--partition=big --nodes=2 --mem=4G --gpus=K20:6 --job-name=job.sh"},
		{"sbatch -N1 job.sh", "gpus=1", 1, "--partition=big --mem=4G --nodes=1 --gres=gpu:K20:1 --job-name=job.sh"},
		{"sbatch job.sh", "sbatch=-p small -G 3", 3, "--nodes=2 --mem=4G --partition=small --gpus=3 --job-name=job.sh"},
		{"sbatch -d afterok:12 --wrap true", "name=n", 0, "--dependency=afterok:12 --job-name=n"},
		{"sbatch --gres=shard:2 --wrap true", "name=n", 1, "--gres=shard:2 --job-name=n"},
		{"sbatch --gres=mps:50 --wrap true", "gpus=1", 1, "--gres=mps:50 --job-name=wrap"},
		{"python train.py", "sbatch=--gres=gpu:a100:2", 2, "--gres=gpu:a100:2"},
	} {
		tk := sbatchTasks(t, &task.Reader{Cluster: true}, directed("-p big -N 2 --gres=gpu:K20:2 --mem 4G -t 9 -o x")+"srun train\n", c.command, c.option)[0]
		if got := strings.Join(tk.Sbatch, " "); got != c.want || tk.GPUs != c.gpus || tk.Problem != "" || tk.Warnings != nil {
			t.Errorf("%s: %d GPUs, %q (%s%s)", c.command, tk.GPUs, got, tk.Problem, tk.Warnings)
		}
	}
}

// runSbatch runs a task, as stored, on GPUs 4 and 6. It returns the output and the logs, with DIR for the reader's directory.
func runSbatch(t *testing.T, tk *task.Task, l task.Launch) (out, log, errLog string, code int) {
	t.Helper()
	if tk.Problem != "" {
		t.Fatal(tk.Problem)
	}
	stored, err := json.Marshal(tk)
	tk = new(task.Task)
	if err != nil || json.Unmarshal(stored, tk) != nil {
		t.Fatalf("cannot store %s", stored)
	}
	tk.ID = 42
	l.GPUs = []int{4, 6}
	p, err := task.Prepare(tk, l)
	if err != nil {
		t.Fatal(err)
	}
	tmp := t.TempDir()
	cmd := exec.Command("bash", "-c", p.Script)
	cmd.Dir = p.Dir
	cmd.Env = append(p.Env, "PATH="+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=4,6", "TMPDIR="+tmp, "GPUQUEUE_JOB_DIR="+t.TempDir())
	output, _ := cmd.CombinedOutput()
	if left, _ := os.ReadDir(tmp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	short := func(s string) string { return strings.ReplaceAll(s, l.Dir, "DIR") }
	return short(strings.TrimSpace(string(output))), short(p.Log), short(p.ErrLog), cmd.ProcessState.ExitCode()
}

func TestSbatchRuns(t *testing.T) {
	for _, c := range []struct {
		script, command, want string
		code                  int
	}{
		{"#!/bin/sh\necho $SLURM_JOB_ID $SLURM_JOBID $SLURM_JOB_NAME $SLURM_GPUS_ON_NODE $SLURM_CPUS_PER_TASK; exit 3", "sbatch -c 5 job.sh", "42 42 job.sh 2 5", 3},
		{"#!/bin/bash -e\nfalse\necho on", "sbatch job.sh", "", 1},
		{`printf '<%s>' "$@" "$A" "$B" "$C"`, `x='a b'` + "\n" + `A=1 sbatch --export=ALL,B="$x",C=\$y job.sh "$x" $(echo c) j*.sh >/dev/null &`, "<a b><c><job.sh><1><a b><$y>", 0},
		{"echo $PWD $SLURM_SUBMIT_DIR", "d=sub\ncd $d\nsbatch -D .. inner.sh", "DIR DIR/sub", 0},
		{"echo $PWD", "(cd sub || exit; sbatch inner.sh; sleep 100)", "DIR/sub", 0},
		{"#!/bin/sh\nsrun -u --gres gpu:1 --mpi=none -n1 -c 2 --exact -K sh -c 'echo $SLURM_NTASKS $0; exit 5' -n", "sbatch job.sh", "1 -n", 5},
		{"#!/usr/bin/awk -f\nBEGIN { exit system(\"srun echo from awk\") }", "sbatch job.sh", "from awk", 0},
		{"n=2; srun -n $n echo ran", "sbatch job.sh", "gpuqueue: srun asks for 2 ranks or nodes, which needs a real Slurm", 1},
		{`[ "$(scontrol show hostnames)" = "$SLURM_JOB_NODELIST" ] && echo one node`, "sbatch job.sh", "one node", 0},
		{"CUDA_VISIBLE_DEVICES=1 printenv CUDA_VISIBLE_DEVICES\nexport CUDA_VISIBLE_DEVICES=\"2,3\"; echo $CUDA_VISIBLE_DEVICES", "sbatch job.sh", "6\n4,6", 0},
		{"echo $CUDA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES=0 sbatch --export=CUDA_VISIBLE_DEVICES=1 job.sh", "4,6", 0},
		{"echo $CUDA_VISIBLE_DEVICES", "export CUDA_VISIBLE_DEVICES=0; sbatch job.sh", "4,6", 0},
		{"", `sbatch --wrap 'a=$#; srun echo "$a $SLURM_JOB_NAME"'`, "0 wrap", 0},
		{"", `sbatch --wrap="echo $(echo late=1)"`, "late=1", 0},
		{"", `sbatch --wrap "echo $(echo late=1)"`, "late=1", 0},
		{"echo $@ $S", "set -eu\nsbatch --export=ALL,S={id} job.sh {id} {gpu} '{id}'", "42 4,6 {id} 42", 0},
		{"srun --whole --send-libs --stepmgr --wait-for-children --oom-kill-step echo ran", "sbatch job.sh", "ran", 0},
		{"echo $SLURM_NTASKS $SLURM_NPROCS $SLURM_JOB_CPUS_PER_NODE", "sbatch --ntasks-per-node=2 -c 4 job.sh", "2 2 8", 0},
		{"echo $SLURM_NTASKS. $SLURM_JOB_CPUS_PER_NODE", "sbatch job.sh", ". 1", 0},
		{"srun --gres=gpu:2 printenv CUDA_VISIBLE_DEVICES; srun -G1 printenv CUDA_VISIBLE_DEVICES; srun --gres gpu printenv CUDA_VISIBLE_DEVICES", "sbatch job.sh", "4,6\n4\n4", 0},
		{"head -c 4", "sbatch -i job.sh job.sh", "head", 0},
	} {
		r := &task.Reader{}
		tk := sbatchTasks(t, r, c.script, c.command)[0]
		if out, _, _, code := runSbatch(t, tk, task.Launch{Dir: r.Dir}); out != c.want || code != c.code {
			t.Errorf("%q of %q: got %q and %d, want %q and %d", c.command, c.script, out, code, c.want, c.code)
		}
	}
}

func TestSbatchLogs(t *testing.T) {
	for directives, want := range map[string]string{
		"-p x":                                   "DIR/slurm-42.out ",
		"-a 5-7":                                 "DIR/slurm-40_7.out ",
		`-J n -o "logs/%x"-%J.out -e %4j%%.err`:  "DIR/logs/n-42.out DIR/0042%.err",
		"-a 1-2 -D sub -o %A_%a.o --err=%A_%a.o": "DIR/sub/41_2.o ",
	} {
		r := &task.Reader{}
		tasks := sbatchTasks(t, r, directed(directives), "sbatch job.sh")
		if _, log, errLog, _ := runSbatch(t, tasks[len(tasks)-1], task.Launch{Dir: r.Dir}); log+" "+errLog != want {
			t.Errorf("%s: got %q and %q", directives, log, errLog)
		}
	}
}

func TestSbatchLeavesSlurmToTheCluster(t *testing.T) {
	r := &task.Reader{Cluster: true}
	tk := sbatchTasks(t, r, `echo "$SLURM_JOB_ID|$SLURM_ARRAY_TASK_ID|$1|$PATH"`, "sbatch -a 8 job.sh x")[0]
	if out, _, _, _ := runSbatch(t, tk, task.Launch{Dir: r.Dir, Cluster: true}); out != "|8|x|"+os.Getenv("PATH") {
		t.Errorf("got %q", out)
	}
}

func TestSbatchTakesAppendedArguments(t *testing.T) {
	for _, command := range []string{"cd sub && sbatch inner.sh a", "sbatch --wrap 'echo a'"} {
		r := &task.Reader{}
		tk := sbatchTasks(t, r, `echo "$@"`, command)[0]
		if out, _, _, _ := runSbatch(t, tk, task.Launch{Dir: r.Dir, Append: "--gpu-id={gpu}"}); out != "a --gpu-id=4,6" {
			t.Errorf("%s: got %q", command, out)
		}
	}
}

func TestSbatchInEachLoop(t *testing.T) {
	r := &task.Reader{}
	sbatchTasks(t, r, `echo "$NAME $1 $SLURM_ARRAY_TASK_ID"`, "true")
	chunks, err := taskfile.ParseText(`#gq each
for n in 1 2; do
  name="run $n"
  sbatch -G $n -a 0-1 --export=ALL,NAME="$name" job.sh $((n * 10))
  sleep 1
done
`, taskfile.Config{Dir: r.Dir})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	commands := map[string]bool{}
	for _, c := range chunks {
		for _, tk := range c.Tasks {
			out, _, _, _ := runSbatch(t, tk, task.Launch{Dir: r.Dir})
			got = append(got, fmt.Sprint(tk.GPUs, " ", out))
			commands[tk.Command] = true
		}
	}
	if want := []string{"1 run 1 10 0", "1 run 1 10 1", "2 run 2 20 0", "2 run 2 20 1"}; !slices.Equal(got, want) || len(commands) != 4 {
		t.Errorf("got %q from %v", got, commands)
	}
}

func TestSbatchIsNeverSetUp(t *testing.T) {
	for _, line := range []string{"id=$(sbatch job.sh)", "export id=`sbatch job.sh | cut -d' ' -f4`", "cd x && id=$(sbatch job.sh)"} {
		chunks, err := taskfile.ParseText(line+"\n", taskfile.Config{})
		if err != nil || len(chunks[0].Tasks) != 1 || !strings.Contains(chunks[0].Tasks[0].Problem, "no job id") {
			t.Errorf("%s: got %+v, %v", line, chunks[0], err)
		}
	}
}
