package unroll_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestSplitKeepsTheLoopsParameters(t *testing.T) {
	got := ""
	for _, made := range readTextTasks(t, "#gq each split\nfor m in p; do a; for s in 1; do b; c; done; d; done\n") {
		got += fmt.Sprint(made.Params.List())
	}
	if want := "[{m p}][{m p} {s 1}][{m p} {s 1}][{m p}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSplitRefusesWhatWouldNotWork(t *testing.T) {
	for body, want := range map[string]string{
		"a; [ $s = 1 ] && continue; b":        "continue cannot",
		"a || break":                          "break cannot",
		"n=$((n+1)); a":                       "carries over",
		"a & b & wait; c":                     "wait holds nothing back",
		"a; . run.sh":                         "add #gq task",
		"cd x #gq gpus=2\na":                  "this is set-up",
		"a #gq setup=no\n":                    "above the loop",
		"a\n#gq gpus=2\n":                     "no statement follows",
		"a #gq gpsu=2\n":                      `a: #gq: unknown option "gpsu"`,
		"a #gq name=$t\n":                     "only the loop's own",
		"cat <<E; b\nx\nE\n":                  "below the heredoc",
		"for t in {1..1000000}; do a; done\n": "over 1000000 tasks",
	} {
		tasks := readTextTasks(t, "#gq each split\nfor s in 1 2; do "+strings.TrimSuffix(body, "\n")+"\ndone\n")
		if len(tasks) != 1 || !strings.Contains(tasks[0].Problem, want) {
			t.Errorf("%q gives %d tasks and %q, want %q", body, len(tasks), tasks[0].Problem, want)
		}
	}
	for text, want := range map[string]string{"a; b #gq each split\n": "needs a for loop", "for s in 1; do a; done #gq split\n": "write #gq each split"} {
		if got := readTextTasks(t, text)[0].Problem; !strings.Contains(got, want) {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
