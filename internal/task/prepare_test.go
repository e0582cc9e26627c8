package task_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

func readTextTasks(t *testing.T, text string) (tasks []*task.Task) {
	t.Helper()
	chunks, err := taskfile.ParseText(text, taskfile.Config{Dir: "/nonexistent"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range chunks {
		tasks = append(tasks, c.Tasks...)
	}
	return tasks
}

// bashHome makes a home with a few programs for tasks to call.
func bashHome(t *testing.T) string {
	home := t.TempDir()
	const show = "#!/bin/sh\necho \"[${CUDA_VISIBLE_DEVICES-all}]\" \"$@\"\n"
	for name, content := range map[string]string{
		"bin/show": show, "bin/deepspeed": show, "bin/accelerate": show, "bin/torchrun": show,
		"bin/fail": "#!/bin/sh\nexit $1\n",
		"miniforge3/bin/conda": "#!/bin/sh\n[ $1 = shell.bash ] || exit 9\n" +
			"echo 'conda() { : $UNBOUND; [ $2 = ml ] && export ENV_NAME=$2; }'\n",
		"modules/init/bash": "module() { LOADED=$2; }\n",
		"env.sh":            "declare TAG=x$1\nexport CUDA_VISIBLE_DEVICES=7\n[ -n '' ] && echo never\n",
		"sub/keep":          "",
	} {
		path := filepath.Join(home, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o700)); err != nil {
			t.Fatal(err)
		}
	}
	return home
}

// runUnderBash runs a task as the runner would, on GPUs 2 and 3, and returns its output and status.
func runUnderBash(t *testing.T, home string, tk *task.Task, l task.Launch) string {
	t.Helper()
	tk.ID = 42
	l.Dir = home
	l.Port = 4000
	if !l.Cluster {
		l.GPUs = []int{2, 3}
	}
	p, err := task.Prepare(tk, l)
	if err != nil {
		return err.Error()
	}
	bash, _ := exec.LookPath("bash") // the test's PATH chooses it, not the task's
	cmd := exec.Command("timeout", "20", bash, "--norc", "-c", p.Script)
	cmd.Dir = p.Dir
	cmd.Env = append([]string{"HOME=" + home, "PATH=" + home + "/bin:/usr/bin:/bin", "MODULESHOME=" + home + "/modules"}, p.Env...)
	if !tk.NoMask {
		cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES=2,3")
	}
	output, _ := cmd.CombinedOutput()
	return fmt.Sprintf("%s(%d)", strings.ReplaceAll(string(output), "\n", " "), cmd.ProcessState.ExitCode())
}

// checkUnderBash runs the last task of each file. A want that starts with … is the end of the result.
func checkUnderBash(t *testing.T, l task.Launch, cases map[string]string) {
	t.Helper()
	home := bashHome(t)
	for text, want := range cases {
		tasks := readTextTasks(t, text+"\n")
		got := runUnderBash(t, home, tasks[len(tasks)-1], l)
		if end, ok := strings.CutPrefix(want, "…"); got != want && (!ok || !strings.HasSuffix(got, end)) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestSetupRunsFirstAndCanFail(t *testing.T) {
	checkUnderBash(t, task.Launch{}, map[string]string{
		"set -euo pipefail\nsource env.sh 1\ncd sub\nN=1\nN=2\nshow $TAG $N ${PWD##*/}": "[2,3] x1 2 sub (0)",
		". ./env.sh >/dev/null && N=3\nshow $N":                                         "[2,3] 3 (0)",
		"source <(echo N=4; echo false)\nshow $N":                                       "[2,3] 4 (0)",
		"cd nowhere; N=1\nshow":                                                         "…set-up failed with status 1, so the task did not run: cd nowhere (1)",
		"source nothing.sh\nshow":                                                       "…did not run: source nothing.sh (1)",
		"fail 3 | cat #gq setup\nshow":                                                  "…did not run: fail 3 | cat (3)",
		"cat > made <<E #gq setup\nhi\nE\ncat made":                                     "hi (0)",
		"cd nowhere 2>/dev/null || exit 4\nshow":                                        "(4)",
		"set -e\n[ -f nothing ] && . nothing\nshow":                                     "[2,3] (0)",
		"[ -d sub ] && cd sub && cd nowhere\nshow":                                      "…cd nowhere (1)",
		"alias s='show a' #gq setup\ns b":                                               "[2,3] a b (0)",
		"show() { echo mine; }\nshow":                                                   "mine (0)",
		"trap 'echo bye' EXIT #gq setup\nshow":                                          "[2,3] bye (0)",
		"set -eu\nA=1 printenv A 2>&1":                                                  "1 (0)",
		"nosuch":                                                                        "…nosuch: command not found (127)",
		"N=1\n#gq reset\nshow $N":                                                       "[2,3] (0)",
		"set -eu\nconda activate ml\nshow $ENV_NAME":                                    "[2,3] ml (0)",
		"conda activate ml && show $ENV_NAME":                                           "[2,3] ml (0)",
		"conda activate other\nshow":                                                    "…did not run: conda activate other (1)",
		"micromamba activate ml\nshow":                                                  "…did not run: micromamba activate ml (127)",
		"set -u\nmodule load cuda\nshow $LOADED":                                        "[2,3] cuda (0)",
		"f() { show $a; }\n#gq each\nfor a in 1 'x y'; do f; done":                      "[2,3] x y (0)",
		"#gq each\nfor a in 1; do [ $a = 1 ] && continue; show; done":                   "(0)",
	})
}

func TestPinsNeverOverrideTheAssignment(t *testing.T) {
	cases := map[string]string{}
	for _, text := range []string{
		"CUDA_VISIBLE_DEVICES=0 show",
		"CUDA_VISIBLE_DEVICES=$(fail 1 | cat) show",
		"CUDA_VISIBLE_DEVICES={gpu} show",
		"CUDA_VISIBLE_DEVICES= show #gq gpus=2",
		"export CUDA_VISIBLE_DEVICES=0\nshow",
		"export \"CUDA_VISIBLE_DEVICES=0\"; show",
		"declare -x CUDA_VISIBLE_DEVICES+=,0; show",
		"go() { local -x CUDA_VISIBLE_DEVICES=$1; show; }\ngo 0",
		"timeout 9 env A=1 'CUDA_VISIBLE_DEVICES=0' show",
		"echo `CUDA_VISIBLE_DEVICES=0 show`",
		"unset CUDA_VISIBLE_DEVICES; show",
		"env -u CUDA_VISIBLE_DEVICES show",
		"env CUDA_VISIBLE_DEVICES=1 printenv CUDA_VISIBLE_DEVICES >/dev/null && show",
		"env -i bin/show",
		"for CUDA_VISIBLE_DEVICES in 0; do show; done",
		"source env.sh; show",
		"bash -ec 'CUDA_VISIBLE_DEVICES=0 show'",
		"g=0; nohup sh -c \"cd . && CUDA_VISIBLE_DEVICES=\\\"$g\\\" show\" 2>&1",
		"echo 0 | xargs -I{} sh -c 'CUDA_VISIBLE_DEVICES={} show'",
		"eval \"CUDA_VISIBLE_DEVICES=0 show\"",
		"eval CUDA_VISIBLE_DEVICES=0 show",
		"bash <<'END'\nexport CUDA_VISIBLE_DEVICES=0\nshow\nEND",
		"bash <<-END\n\tCUDA_VISIBLE_DEVICES=$HOME show\n\tEND",
		"C='CUDA_VISIBLE_DEVICES=0 show'\neval $C",
		"show #gq env=CUDA_VISIBLE_DEVICES=0",
		"CUDA_VISIBLE_DEVICES=0 show #gq mask=no",
		". env.sh\nshow #gq mask=no",
	} {
		cases[text] = "[2,3] (0)"
	}
	cases["N=1\nshow cuda:{gpu} #gq mask=no"] = "[all] cuda:2,3 (0)"
	cases["echo 'CUDA_VISIBLE_DEVICES=0 x'"] = "CUDA_VISIBLE_DEVICES=0 x (0)"
	cases["source env.sh && show"] = "(1)"
	checkUnderBash(t, task.Launch{}, cases)
}

func TestLaunchersGetThePortAndStayOnTheirGPUs(t *testing.T) {
	checkUnderBash(t, task.Launch{}, map[string]string{
		"deepspeed --num_gpus 2 --master_port=1 a.py --num_gpus 2": "[2,3] --master_port=4000 a.py --num_gpus 2 (0)",
		"deepspeed \\\n -i localhost:0 \\\n --module a | cat":      "[2,3] --master_port=4000 --module a (0)",
		"bash -c 'deepspeed --include=localhost:0 a.py'":           "[2,3] --master_port=4000 a.py (0)",
		"deepspeed --num_gpus=2 a.py #gq mask=no":                  "[all] --master_port=4000 --include=localhost:2,3 a.py (0)",
		"accelerate launch --gpu_ids='0,1' --num_processes 2 a.py": "[2,3] launch --main_process_port=4000 --gpu_ids=all --num_processes 2 a.py (0)",
		"accelerate config":                                             "[2,3] config (0)",
		"torchrun --nproc_per_node=2 a.py":                              "[2,3] --nproc_per_node=2 a.py (0)",
		"torchrun --master-port 29500 a.py":                             "[2,3] --master_port=4000 a.py (0)",
		"torchrun --nnodes 2 --master_port 1 --nproc_per_node=2 a.py &": "[2,3] --nnodes 2 --master_port 1 --nproc_per_node=2 a.py (0)",
	})
}

func TestPipesAndJobsFailTheTask(t *testing.T) {
	checkUnderBash(t, task.Launch{}, map[string]string{
		"fail 7 | tee copy":                               "(7)",
		"yes | head -1 && show":                           "y [2,3] (0)",
		"false | yes | head -1":                           "y (1)",
		"true | fail 141":                                 "(141)",
		"if<env.sh fail 1|cat; then show; fi":             "(0)",
		"! fail 1 | cat":                                  "(0)",
		"fail 2 |& cat || show":                           "[2,3] (0)",
		"x=$(fail 2 | cat) || show $?":                    "[2,3] 2 (0)",
		"f() { fail 5 | cat; }\nf":                        "(5)",
		"set -eu\nfail 5 | cat; show":                     "(5)",
		"cat <<E | fail 3 | cat\nx\nE":                    "(3)",
		"fail 3 | cat; show ${PIPESTATUS[@]}":             "[2,3] 3 0 (0)",
		"nohup fail 3 > log 2>&1 &":                       "(3)",
		"fail 3 | cat &":                                  "(3)",
		"(sleep 0.1; show; fail 7) & true":                "[2,3] (7)",
		"fail 7 & true & wait; show":                      "[2,3] (7)",
		"set -eu\nfail 7 & exit 0":                        "(7)",
		"nosuch 2>/dev/null & disown":                     "(127)",
		"true & fail 2":                                   "(2)",
		"true & true & wait -n; wait":                     "(0)",
		"true & p=$!; wait $p":                            "(0)",
		"(fail 6 &)":                                      "(6)",
		"f() { fail 6 & }\nf":                             "(6)",
		"trap 'show bye' EXIT; fail 6 & true":             "[2,3] bye (6)",
		"sleep 60 & show; kill $!":                        "[2,3] (0)",
		"sleep 60 & trap 'builtin kill $!' EXIT; show ok": "[2,3] ok (0)",
	})
}

func TestPlaceholdersAndAppend(t *testing.T) {
	checkUnderBash(t, task.Launch{}, map[string]string{
		`show a{gpu}b '{gpu}' "{id}" \{id} ${id} $(echo {id}) {x}`: "[2,3] a2,3b {gpu} {id} {id} 42 {x} (0)",
		"show {id}>out{id}; cat out42 - <<E\n{id}\nE":              "[2,3] 42 {id} (0)",
		"OUT=runs/{id}\nshow $OUT $A #gq env=A={gpu}":              "[2,3] runs/42 2,3 (0)",
	})
	checkUnderBash(t, task.Launch{Cluster: true}, map[string]string{
		"CUDA_VISIBLE_DEVICES=0 show {gpu} $A #gq env=A='$'{gpu}": "[2,3] 2,3 $2,3 (0)",
		"show #gq log={gpu}.log":                                  "…use {id}",
	})
	checkUnderBash(t, task.Launch{Append: "--gpu={gpu} 'a b'"}, map[string]string{
		"show x # note": "[2,3] x --gpu=2,3 a b (0)",
		"cd sub && show 2>&1 | cat && echo end &": "[2,3] --gpu=2,3 a b end (0)",
		"echo | show | xargs echo":                "[2,3] --gpu=2,3 a b (0)",
		"for a in 1; do show $a; done":            "[2,3] 1 --gpu=2,3 a b (0)",
		"echo x | cat":                            "x --gpu=2,3 a b (0)",
	})
	checkUnderBash(t, task.Launch{Append: "x; y"}, map[string]string{"show": "…quote any of ; & | < > #"})
}

func TestBashGivesWayToAnOrdinaryCommand(t *testing.T) {
	for text, replaced := range map[string]bool{
		"sh -c 'echo $PPID'": true,
		"cd /\nCUDA_VISIBLE_DEVICES=0 sh -c 'echo $PPID' &": true,
		"setsid sh -c 'echo $PPID'":                         false,
	} {
		p, err := task.Prepare(readTextTasks(t, text+"\n")[0], task.Launch{})
		if err != nil {
			t.Fatal(err)
		}
		parent, err := exec.Command("bash", "-c", `eval "$0"`, p.Script).Output()
		if err != nil || (string(parent) == fmt.Sprintln(os.Getpid())) != replaced {
			t.Errorf("%q ran under %q (%v), and we are %d", text, parent, err, os.Getpid())
		}
	}
}

func TestPrepareResolvesPaths(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for options, want := range map[string][2]string{
		"":                            {"/base", ""},
		"dir=a/{id} log=logs/{gpu}.x": {"/base/a/7", "/base/a/7/logs/1.x"},
		"dir=~ log=/tmp/x":            {"/home/me", "/tmp/x"},
		"dir=/a log=~/x":              {"/a", "/home/me/x"},
	} {
		tk := readTextTasks(t, "a #gq "+options+"\n")[0]
		tk.ID = 7
		if p, err := task.Prepare(tk, task.Launch{Dir: "/base", GPUs: []int{1}}); err != nil || [2]string{p.Dir, p.Log} != want {
			t.Errorf("%q gives %q and %q (%v), want %q", options, p.Dir, p.Log, err, want)
		}
	}
}

func TestEachListsWhatBashLists(t *testing.T) {
	const above = "A=(1 'b c'); A+=(d)\nN=3\nL='x y'\n"
	for _, list := range []string{
		`{1..3} {08..11} {5..-5..5} {-02..1} s{1..9..4}.pt {a..c}{x,y}`, `"${A[@]}" ${A[@]} ${A[1]} "${!A[@]}" ${#A[@]} $A`, `$L "$L" $((N*2)) '*' ""`,
		"$(seq $N) `seq 2 3` $(seq 3 -1 1) $(seq 3 1) $(seq 0 $((N-1)))", `$(seq 0.1 0.1 0.3) $(seq 1 0.25 1.6) $(seq -w 8 10) $(seq -w 001 2) $(seq -w -1 1)`,
	} {
		loop := "for v in " + list + `; do echo "<$v>"; done`
		want, err := exec.Command("bash", "-c", "export LC_ALL=C\n"+above+loop).Output()
		if err != nil {
			t.Fatal(err)
		}
		var commands []string
		for _, tk := range readTextTasks(t, above+loop+" #gq each\n") {
			commands = append(commands, tk.Command+tk.Problem)
		}
		if got, _ := exec.Command("bash", "-c", strings.Join(commands, "\n")).Output(); string(got) != string(want) {
			t.Errorf("%s gives %q from %q, want %q", list, got, commands, want)
		}
	}
}

func TestAnEntryKeepsArguments(t *testing.T) {
	home := bashHome(t)
	odd := []string{"a b", "$HOME", "#gq gpus=9", "it's", "{gpu}", "{id}\n", "two\nlines\r\n", "", "~", "*", "“x”", "–x", "caf\xe9", "\u00a0", `\`}
	for _, c := range []struct {
		args []string
		want string
	}{
		{slices.Concat([]string{"printf", "[%s]"}, odd), "[" + strings.ReplaceAll(strings.Join(odd, "]["), "\n", " ") + "](0)"},
		{[]string{"A=1 2", "printenv", "A"}, "1 2 (0)"},
		{[]string{"cd", "."}, "(0)"},
		{[]string{"wait"}, "(0)"},
		{[]string{"echo $B $N {id} | tr 4 5 # note"}, "it's # x 52 (0)"},
		{[]string{"echo a\n\necho ${PWD##*/}\n"}, "a sub (0)"},
		{[]string{"cat <<E\nx\nE"}, "x (0)"},
	} {
		written, err := taskfile.NewEntry("tasks.txt", c.args, [][2]string{{"dir", "x"}, {"dir", "sub"}, {"env", "B=it's # x"}})
		entry := written.Text
		if err != nil || len(c.args) > 1 && strings.Count(entry, "\n") != 1 {
			t.Fatalf("%q gives %q, %v", c.args, entry, err)
		}
		tasks := readTextTasks(t, "N=setup\n"+entry+"next\n")
		if got := runUnderBash(t, home, tasks[0], task.Launch{}); got != c.want || len(tasks) != 2 || len(tasks[1].Setup.Statements()) != 1 {
			t.Errorf("%q gives %q and %d tasks, want %q", entry, got, len(tasks), c.want)
		}
	}
	for _, args := range [][]string{nil, {""}, {"a 'b"}, {"a \\"}, {"a <<E"}, {"a &&"}, {"--x", "y"}, {"a", "\x00"}, {"a #gq gpu=1"}} {
		if entry, err := taskfile.NewEntry("tasks.txt", args, nil); err == nil {
			t.Errorf("%q gives %q and no error", args, entry)
		}
	}
}

func TestTaskSurvivesJSON(t *testing.T) {
	tk := readTextTasks(t, "cd x\n#gq each gpus=0 env=A=1\nfor a in 1; do b $a; done\n")[0]
	tk.ID = 3
	tk.Batch = 2
	data, err := json.Marshal(tk)
	var back task.Task
	err = cmp.Or(err, json.Unmarshal(data, &back))
	if err != nil || !reflect.DeepEqual(*tk, back) {
		t.Errorf("%s came back as %+v (%v)", data, back, err)
	}
	if err := json.Unmarshal([]byte(`{"format":2,"setup":7}`), &back); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gives %v", err)
	}
}

func TestWithCommand(t *testing.T) {
	tk := readTextTasks(t, "cd x\ntorchrun --nproc_per_node 2 a.py #gq name=n\n")[0]
	edited := task.WithCommand(tk, "torchrun --nproc_per_node 4 a.py #gq time=1h\n")
	if edited.Command != "torchrun --nproc_per_node 4 a.py" || edited.GPUs != 4 || edited.Name != "n" || edited.Time == 0 || len(edited.Setup.Statements()) != 1 {
		t.Errorf("got %+v with %+v", *edited, edited.Options)
	}
	if tk.GPUs != 2 || tk.Time != 0 || task.WithCommand(tk, "a 'b").Problem == "" || task.WithCommand(tk, "a #gq x=1").Problem == "" {
		t.Errorf("the original is now %+v, or a bad edit passed", tk.Options)
	}
}

func TestMissing(t *testing.T) {
	home := bashHome(t)
	t.Setenv("PATH", home+"/bin")
	for text, want := range map[string]string{
		"show": "", "echo a": "", "bin/show": "", "../bin/show #gq dir=sub": "", "$X a": "", "for a in 1; do b; done": "",
		"conda activate ml\nshwo": "", "f() ( show )\nf": "", "export PATH=x:$PATH\nshwo": "", "cd sub\n./x": "", "PATH=x shwo": "",
		"shwo":                       "shwo is not found on PATH",
		"cd sub\nA=1 nohup shwo | x": "shwo is not found on PATH",
		"show #gq env=PATH=/nowhere": "show is not found on PATH",
		"env.sh":                     "write ./env.sh",
		"./x":                        "./x is not found",
	} {
		if got := task.Missing(readTextTasks(t, text+"\n")[0], home); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
