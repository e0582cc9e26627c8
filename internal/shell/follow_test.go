package shell

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func followed(dir string, lines ...string) *Scope {
	s := ScopeIn(dir, nil)
	for _, line := range lines {
		s.FollowText(line)
	}
	return s
}

func TestWhatMayNotRunIsNotTakenAsDone(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for setup, want := range map[string]string{
		"cd a\ncd b":         "/start/a/b",
		"mkdir -p a && cd a": "/start/a",
		"cd a || exit":       "/start/a",
		"[ -d a ] && cd a || { echo no; exit 1; }": "/start/a",
		"cd -P a || true":                          "/start/a",
		"pushd a\ncd /b\npopd\ncd a\ncd -":         "/start",
		"cd":                                       "/home/me",
		"D=(x y)\nE=${D[1]}\nE+=z\ncd $E":          "/start/yz",
		"(cd a); cd b & cd c | cat":                "/start",
		"f() { cd a; }":                            "/start",
		"[ -n \"$X\" ] && cd a\ncd /b":             "/b",

		"[ -n \"$X\" ] && cd a":               Unknown,
		"[[ $X ]] && A=1 && cd a":             Unknown,
		"test -d a && { A=1; cd a; }":         Unknown,
		"[ -d a ] || cd b":                    Unknown,
		"cd a || cd b":                        Unknown,
		"[ -d a ] && cd a || true":            Unknown,
		"if [ -d a ]; then cd a; fi":          Unknown,
		"[ -d a ] && pushd a\npopd":           Unknown,
		"D=a\n[ -d b ] && D=b\ncd $D":         Unknown,
		"D=a\n[ -d b ] && unset D\ncd x$D":    Unknown,
		"f() { cd a; }\ng() { f; g; }\ng":     Unknown,
		"[ -f x ] && . x\ncd $PATH":           Unknown,
		"if [ -f x ]; then . x; fi\ncd $PATH": Unknown,
		"HOME=$(pwd)\ncd ~":                   Unknown,
		"cd $(pwd)\ncd /${#PWD}":              Unknown,
	} {
		if got := followed("/start", strings.Split(setup, "\n")...).Resolve("."); got != want {
			t.Errorf("%q leads to %q, want %q", setup, got, want)
		}
	}
}

// Whatever the evaluator claims to know must be what bash finds, whichever way the tests go.
func TestTheEvaluatorAgreesWithBash(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b"} {
		if err := os.Mkdir(filepath.Join(root, name), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	step := func() string {
		return pick("cd "+root+"/a", "cd "+root+"/b", "cd "+root, "A=1", "A=2", "export B=x$A", "B+=$A", "unset A", "A=$B", "B=$(echo late)")
	}
	var script strings.Builder
	var cases []string
	for range 500 {
		lines := []string{"A=0", "B=0"}
		for range 1 + random.IntN(4) {
			line := pick("S", "S", "S && S", "T && S", "T && S && S", "T || S", "S || S", "S || exit", "T && S || S", "{ S; S; }",
				"{ T && S; S; }", "T && { S; S; }", "if T; then S; else S; fi", "S && T && S", "{ S; T; } && S")
			line = regexp.MustCompile("[ST]").ReplaceAllStringFunc(line, func(letter string) string {
				if letter == "T" {
					return pick("[ 1 = 1 ]", "[ 1 = 2 ]")
				}
				return step()
			})
			lines = append(lines, line)
		}
		cases = append(cases, strings.Join(lines, "\n"))
		fmt.Fprintf(&script, "cd %s\n%s\necho \"$PWD,$A,$B\"\n", root, strings.Join(lines, "\n"))
	}
	bash := exec.Command("bash")
	bash.Stdin = strings.NewReader(strings.ReplaceAll(script.String(), "$(echo late)", "late"))
	output, err := bash.Output()
	results := strings.Fields(string(output))
	if err != nil || len(results) != len(cases) {
		t.Fatalf("bash gave %d results for %d cases: %v", len(results), len(cases), err)
	}
	known := 0
	for i, setup := range cases {
		inDir := followed(root, setup)
		fromText := &Scope{}
		fromText.FollowText(setup)
		for _, s := range []*Scope{inDir, fromText} {
			a, _ := s.Value("A")
			b, _ := s.Value("B")
			for j, got := range []string{s.Resolve("."), a, b} {
				if !IsKnown(got) {
					continue
				}
				known++
				if want := strings.Split(results[i], ",")[j]; got != want {
					t.Errorf("after\n%s\nbash has %q, and the evaluator %q", setup, want, got)
				}
			}
		}
	}
	if known < len(cases) {
		t.Errorf("only %d values were known", known)
	}
}
