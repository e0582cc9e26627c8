package task_test

import (
	"strings"
	"testing"

	"gpuqueue/internal/task"
)

// Each is set-up that leaves N at 3, and the queue can tell so without running it.
var knownSetups = []string{
	"S=big\ncase $S in\n small|tiny) N=1;;\n b*) N=3; echo -n;;\n *) echo \"no $S\" >&2; exit 1;;\nesac",
	"S=a\nif [ \"$S\" = b ]; then N=1; elif [[ $S == a* && -n $S ]]; then N=3; else exit 1; fi",
	"S=7\nif (( S > 4 )); then N=3; else N=1; fi",
	"S=7\n(( S < 4 )) && N=1 || N=3",
	"S=7\n[ $S -gt 4 ] && N=3 || N=1",
	"N=3\n(( N > 4 )) && N=1",
	"N=3\n[[ -z $N ]] && { echo unset; N=1; }",
	"BIG=true\nif $BIG; then N=3; fi",
	"read -r M N <<< '1 3'",
	"IFS=, read -ra A <<< 4,5,6\nN=${#A[@]}",
	"N=3\n: ${N:=1} \"${M:=2}\"",
	"((N = 3))", "N=0\n((N++))\n((N += 2))", "N=3\n((M = 0))", "let N=1+2",
}

// These leave N at 3 too, but only bash can tell.
var otherSetups = []string{
	": ${N:=3}", "printf -v N %d 3", "let 'N = 1 + 2'", "mapfile -t A <<< 3\nN=${A[0]}", "read -r -d '' N <<E\n3\nE",
	"for x in 1 2; do N=$((N + x)); done", "set -- -n 3\nwhile getopts n: o; do case $o in n) N=$OPTARG;; esac; done",
	"set -- --n 3\nwhile [[ $# -gt 0 ]]; do case $1 in --n) N=$2; shift 2;; *) shift;; esac; done",
	"pick() { N=$1; }\npick 3", "if [ ! -d nowhere ] && ! test -f nothing; then N=3; fi",
	"N=3\ncase x in x) [ -d nowhere ] && N=1;; esac", "set -e\nN=3\nif true; then ((M = 0)); fi", "while read -r x; do N=$x; done <<< 3",
}

func TestAStatementThatOnlySetsVariablesIsSetup(t *testing.T) {
	cases := map[string]string{
		"case x in x) cd nowhere;; esac\nshow": "…esac (1)",
		"read N < nothing\nshow":               "…read N < nothing (1)",
	}
	for _, setup := range append(knownSetups, otherSetups...) {
		cases[setup+"\nshow $N"] = "[2,3] 3 (0)"
		if tasks := readTextTasks(t, setup+"\n"); len(tasks) > 0 {
			t.Errorf("%q has the task %q", setup, tasks[0].Command)
		}
	}
	checkUnderBash(t, task.Launch{}, cases)
}

func TestLoopsCountOnlyOnValuesThatAreKnown(t *testing.T) {
	const loop = "\n#gq each\nfor ((i = 0; i < N; i++)); do run $i; done\n"
	for _, setup := range knownSetups {
		if tasks := readTextTasks(t, setup+loop); len(tasks) != 3 {
			t.Errorf("%q gives %d tasks (%s), want 3", setup, len(tasks), tasks[0].Problem)
		}
	}
	for _, setup := range otherSetups {
		if tasks := readTextTasks(t, "N=\n"+setup+loop); len(tasks) != 3 && tasks[0].Problem == "" {
			t.Errorf("%q gives %d tasks, which is a wrong guess", setup, len(tasks))
		}
	}
}

func TestGPUsAreCountedThroughSuchSetup(t *testing.T) {
	for _, setup := range append(knownSetups, ": ${N:=3}", "S=${S:-big}\ncase $S in big) N=3;; *) N=1;; esac") {
		if got := readTextTasks(t, setup+"\ntorchrun --nproc_per_node $N a.py\n")[0].GPUs; got != 3 {
			t.Errorf("after %q the task wants %d GPUs, not 3", setup, got)
		}
	}
}

func TestAStatementThatRunsAProgramIsATask(t *testing.T) {
	for _, text := range []string{
		"if probe; then N=1; fi", "case $(probe) in a) N=1;; esac", "read N < <(probe)", "((N = $(probe)))", "case x in x) N=1; run;; esac",
		"probe | read N", "read -p 'go on?'", ": > file", "case x in x) N=1; echo x > file;; esac", "N=1; echo $N", "(N=1)", "true", "((N > 1))",
		"for s in 1 2; do source run.sh; done", "for s in 1 2; do N=$s; echo $N; done", "f() { N=1; run; }\nf", "f() { N=1; f; }\nf",
		"while [ ! -f x ]; do ((n++)); sleep 1; done", "case x in x) N=$(sbatch a);; esac",
	} {
		if tasks := readTextTasks(t, text+"\n"); len(tasks) != 1 {
			t.Errorf("%q gives %d tasks, want 1", text, len(tasks))
		}
	}
	if warnings := readTextTasks(t, "mapfile -t A < <(ls)\n")[0].Warnings; !strings.Contains(strings.Join(warnings, ""), "#gq setup") {
		t.Errorf("variables that reach no task are not warned of: %q", warnings)
	}
}

func TestEachCountsAsBashDoes(t *testing.T) {
	const above = "N=3\nA=(a b c d)\nHALF=0.5\n"
	for head, want := range map[string]string{
		"((i=0; i<N; i++))": "0 1 2", "(( i = 1; i <= $N * 2; i += 2 ))": "1 3 5", "((i=${#A[@]}-1; i>=0; --i))": "3 2 1 0",
		"((i=1; i<${#A[*]}; i=i*2))": "1 2", "((i=8; i; i>>=2))": "8 2",
		"((i=0; i<M; i++))": "$M has no literal value", "((i=0; i<HALF; i++))": "not a whole number", "((;;))": "one counter",
		"((i=0, j=0; i<N; i++))": "one counter", "((i=0; i<N; i+=0))": "does not move", "((i=0; i<$(nproc); i++))": "only the output of seq",
	} {
		tasks := readTextTasks(t, above+"#gq each\nfor "+head+"; do $i; done\n")
		var values []string
		for _, tk := range tasks {
			values = append(values, tk.Command)
		}
		if got := strings.Join(values, " "); got != want && !strings.Contains(tasks[0].Problem, want) {
			t.Errorf("for %s gives %q (%s), want %q", head, got, tasks[0].Problem, want)
		}
	}
	if got := readTextTasks(t, "#gq each\nfor ((i=0; i<3; i++)); do run; ((i++)); done\n")[0].Problem; !strings.Contains(got, "changes $i") {
		t.Errorf("a body that counts too has the problem %q", got)
	}
	checkUnderBash(t, task.Launch{}, map[string]string{
		above + "#gq each\nfor ((i=0; i<2; i++)); do\n case $i in 0) M=1;; *) M=3;; esac\n for ((j=i; j<M; j++)); do show ${A[i]}${A[$j]}; done\ndone": "[2,3] bc (0)",
	})
}

func TestAShellThatFailsEarlyDoesNotWaitForItsJobs(t *testing.T) {
	// The job outlasts a shell that does not wait, and then sees that it has gone.
	const job = "{ sleep 0.5; builtin kill -0 $$ 2>/dev/null && show waited; } &"
	const forever = "while builtin kill -0 $$ 2>/dev/null; do sleep 0.05; done &"
	checkUnderBash(t, task.Launch{}, map[string]string{
		forever + " fail 3 || exit 4; show":       "(4)",
		"set -e\n" + forever + " fail 3; show":    "(3)",
		"( " + forever + " exit 5; show )":        "(5)",
		job + " fail 3":                           "[2,3] waited (3)",
		job + " exit 0":                           "[2,3] waited (0)",
		"( " + job + " fail 3 )":                  "[2,3] waited (3)",
		"(\n" + job + "\nfail 3|cat\n)":           "[2,3] waited (3)",
		"trap 'kill $!' USR1; " + job + " fail 3": "[2,3] waited (3)",
	})
}

func TestTheBodyOfABrokenBlockDoesNotRun(t *testing.T) {
	for _, block := range []string{
		"for\u00a0s in 1 2; do\n a\ndone", "\u00a0 for s in 1 2\ndo a\n b\ndone", "for s in 1; do\n a\ndone\u00a0", "if\u3000[ x ]; then\n a\nfi",
		"case\u00a0$x in\n x)\n a\n ;;\nesac", "\ufeffwhile x; do\n a\ndone", "For s in 1 2; do\n a\ndone", "if[ -f x ]; then # why\n a\nelse\n b\nfi",
		"for s in 1; do\n fro r in 1; do\n a\n done\n b\ndone",
	} {
		tasks := readTextTasks(t, block+"\nlast\n")
		if len(tasks) != 2 || tasks[0].Problem == "" || tasks[1].Problem != "" {
			t.Errorf("%q gives %d tasks, the first with the problem %q", block, len(tasks), tasks[0].Problem)
		}
	}
	if got := readTextTasks(t, "for\u00a0s in 1 2; do\n a\ndone\n")[0].Problem; !strings.Contains(got, "U+00A0") {
		t.Errorf("the problem %q does not name the character", got)
	}
}
