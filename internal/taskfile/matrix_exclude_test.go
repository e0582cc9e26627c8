package taskfile

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const twoModels = "model: [{size: s, lr: 1e-3}, {lr: 1e-4, size: b}]"

// combinationReadings show each task as its command and parameters, or its problem.
var combinationReadings = []struct{ text, want string }{
	{"- run: t {a}{b}\n  matrix: {a: [1, 2], b: [x, y]}\n  exclude: [{a: 1, b: y}, {b: x, a: 2}]\n", "t 1x[{a 1} {b x}] t 2y[{a 2} {b y}]"},
	{"- run: t {a}\n  exclude: {a: [1, 3]}\n  matrix: {a: [1, 2, 3]}\n", "t 2[{a 2}]"},
	{"- run: t {a}\n  matrix:\n    a: [1, 2]\n    exclude:\n      - a: 2\n", "t 1[{a 1}]"},
	{"- run: t {exclude}\n  matrix: {exclude: [p]}\n", "t p[{exclude p}]"},
	{"- run: t {size} {lr} {n}\n  matrix: {" + twoModels + ", n: [7]}\n", "t s 1e-3 7[{size s} {lr 1e-3} {n 7}] t b 1e-4 7[{size b} {lr 1e-4} {n 7}]"},
	{"- run: t {model.lr}\n  matrix: {" + twoModels + "}\n  exclude: [{model: {size: s}}]\n", "t 1e-4[{size b} {model.lr 1e-4}]"},
	{"- run: t {lr} {model.lr}\n  matrix: {" + twoModels + ", lr: [0]}\n  exclude: [{size: b}]\n", "t 0 1e-3[{size s} {model.lr 1e-3} {lr 0}]"},
	{"- run: t {a}\n  matrix: {a: [1e-3, 2]}\n  exclude: [{a: 0.001}]\n", `exclude: a has no value "0.001"`},
	{"- run: t {seed}\n  matrix: {seed: [1, 2]}\n  exclude: [{sead: 1}]\n", `exclude: sead is no key of the matrix; did you mean "seed"`},
	{"- run: t {a}\n  matrix: {a: [1]}\n  exclude: [{a: 1}]\n", "exclude drops every combination"},
	{"- run: t {a}\n  matrix: {a: [1]}\n  exclude: [1]\n", "exclude: list the combinations"},
	{"- run: t\n  exclude: [{a: 1}]\n", "exclude drops combinations of a matrix"},
	{"- run: t {a}\n  matrix: {m: [{a: 1}, {a: 2, b: 3}]}\n", "matrix: the mappings of m differ"},
	{"- run: t {a}\n  matrix: {m: [{a: 1}, 2]}\n", "matrix: m: either all values"},
	{"- run: t {a}\n  matrix: {m: [{a: [1, 2]}]}\n", "matrix: m: a takes one value"},
	{"- run: t {model}\n  matrix: {" + twoModels + "}\n", "{model} stands for mappings; write {size}"},
}

func TestMatrixExcludesAndKeepsValuesTogether(t *testing.T) {
	for _, c := range combinationReadings {
		var got []string
		for _, made := range mustParseYAML(t, c.text, Config{})[0].Tasks {
			got = append(got, fmt.Sprint(made.Command, made.Params.List())+strings.Join(made.Warnings, ""))
			if strings.HasPrefix(made.Problem, c.want) {
				got = []string{c.want}
			} else if made.Problem != "" {
				got = []string{made.Problem}
			}
		}
		if got := strings.Join(got, " "); got != c.want {
			t.Errorf("%q gives\n%s\nwant\n%s", c.text, got, c.want)
		}
	}
}

func TestASampleIsDrawnFromWhatIsNotExcluded(t *testing.T) {
	const entry = "- run: t {a} {b}\n  sample: 6\n  matrix: {a: [1, 2, 3], b: [1, 2, 3, 4]}\n"
	first := mustParseYAML(t, entry, Config{})[0]
	var commands []string
	for _, made := range mustParseYAML(t, entry+"  exclude: [{a: 1}]\n", recalling(first, ""))[0].Tasks {
		commands = append(commands, made.Command)
	}

	excluded := func(command string) bool { return strings.HasPrefix(command, "t 1") }
	if len(commands) != 6 || slices.ContainsFunc(commands, excluded) {
		t.Errorf("it drew %q", commands)
	}
	for _, made := range first.Tasks {
		if !excluded(made.Command) && !slices.Contains(commands, made.Command) {
			t.Errorf("%q is no longer among %q", made.Command, commands)
		}
	}
}

func TestValuesThatOnlyOptionsUseTellTasksApart(t *testing.T) {
	tasks := mustParseYAML(t, "- run: t\n  env: {LR: '{lr}'}\n  after-any: [a, 'b*']\n  matrix: {"+twoModels+"}\n", Config{})[0].Tasks
	if len(tasks) != 2 || tasks[0].Variant() == tasks[1].Variant() || !slices.Equal(tasks[1].AfterAny, []string{"a", "b*"}) {
		t.Errorf("got %+v and %+v", tasks[0], tasks[len(tasks)-1])
	}
}
