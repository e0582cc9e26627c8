package unroll_test

import (
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// readTextChunks reads loops as a task file does.
func readTextChunks(t *testing.T, text string) []*taskfile.Chunk {
	t.Helper()
	chunks, err := taskfile.ParseText(text, taskfile.Config{Dir: "/nonexistent"})
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return chunks
}

func readTextTasks(t *testing.T, text string) (tasks []*task.Task) {
	t.Helper()
	for _, c := range readTextChunks(t, text) {
		tasks = append(tasks, c.Tasks...)
	}
	return tasks
}

func TestEachMakesATaskPerIteration(t *testing.T) {
	for text, want := range map[string]string{
		"for a in x y; do for b in {1..2}; do\n run $a${b} &\n done; wait; done": "run x1 &|run x2 &|run y1 &|run y2 &",
		"for a in 'p q' 1e-3; do run \"$a\" '$a'; done":                          `a='p q'; run "$a" '$a'|run "1e-3" '$a'`,
		"for a in x.txt; do run $a ${a%.txt}; done":                              "a=x.txt; run $a ${a%.txt}",
		"for a in 1 2; do run; done":                                             "a=1; run|a=2; run",
		"for a in 1; do a=2; run $a; done":                                       "a=1; a=2; run $a",
		"for s in 1; do run --s $s; done":                                        "run --s 1",
		"for a in 1 2; do for b in $(seq $a); do run $a$b; done; done":           "run 11|run 21|run 22",
		"for a in 1 2; do n=x$a; for b in $n; do run $a $b; done; done":          "run 1 x1|run 2 x2",
		"for a in 1; do cat <<E\n$a\nE\ndone":                                    "cat <<E\n1\nE",
		"for a in *.yaml; do run $a; done":                                       "!pattern",
		"for a in $(ls); do run $a; done":                                        "!only the output of seq",
		"for a in $UNKNOWN; do run $a; done":                                     "!$UNKNOWN has no literal value",
		"for a in; do run; done":                                                 "!no iterations",
		"for ((a=0; a<2; a++)); do run; done":                                    "a=0; run|a=1; run",
		"for a in 1; do run; done | tee log":                                     "!needs a for loop",
		"for a in 1; do run || break; done":                                      "!break",
		"for a in 1; do i=$((i+1)); run $i; done":                                "!$i carries over",
		"for a in 1; do run $i; ((i++)); done":                                   "!$i carries over",
		"for a in {1..999999999999}; do run; done":                               "!over 1000000 tasks",
		"for a in $(seq 1000001); do run; done":                                  "!over 1000000 tasks",
		"for a in {1..1001}; do for b in {1..1000}; do run; done; done":          "!over 1000000 tasks",
	} {
		var got []string
		for _, tk := range readTextTasks(t, "#gq each\n"+text+"\n") {
			got = append(got, tk.Command+tk.Problem)
		}
		if problem, ok := strings.CutPrefix(want, "!"); ok && (len(got) != 1 || !strings.Contains(got[0][len(text):], problem)) ||
			!ok && strings.Join(got, "|") != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestEachGivesOptionsAndCountsTheLoopsValues(t *testing.T) {
	tasks := readTextTasks(t, "for n in 1 2; do\n torchrun --nproc_per_node $n a.py #gq name=run$n\ndone #gq each\n")
	if len(tasks) != 2 || tasks[0].GPUs != 1 || tasks[1].GPUs != 2 || tasks[1].Name != "run2" {
		t.Errorf("got %+v", tasks[0])
	}
}
