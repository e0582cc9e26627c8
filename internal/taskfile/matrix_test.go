package taskfile

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestMatrixValuesReachBashAsTyped(t *testing.T) {
	values := []string{"1e-3", "2", "", "a b; touch oops", `it's "$HOME" \n ` + "`id`", "*", "~", "{x}", "é\\"}
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, strconv.Quote(value))
	}
	before52 := exec.Command("bash", "-c", "((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 502))").Run() == nil
	for _, command := range []string{
		`printf '<%s>' {x}`,
		`printf '<%s>' {x}</dev/null`,
		`printf '<%s>' '{x}'`,
		`printf '<%s>' "{x}"`,
		`printf '<%s>' $'{x}'`,
		`printf '<%s>' "$(printf %s {x})"`,
		`printf '<%s>' $unset{x}`,
		`printf '<%s>' "$unset{x}"`,
		`: "it's" \'; printf '<%s>' {x} # it's`,
		"{ printf '<'; head -c -1; printf '>'; } <<E\n{x}\nE",
		"{ printf '<'; head -c -1; printf '>'; } <<'E'\n{x}\nE",
		"printf '<%s>' \"$(cat <<E\n{x}\nE\n)\"",
		"printf '<%s>' \"$(cat <<'E'\n{x}\nE\n)\"",
	} {
		if strings.Contains(command, "$(cat <<") && before52 {
			t.Logf("skipped, since bash before 5.2 cannot end a line of a here-document in $( ) with a backslash: %q", command)
			continue
		}
		text := fmt.Sprintf("- run: %q\n  matrix: {x: [%s]}\n", command, strings.Join(quoted, ", "))
		var script string
		for _, tk := range mustParseYAML(t, text, Config{})[0].Tasks {
			script += tk.Problem + tk.Command + "\n"
		}
		bash := exec.Command("bash", "-c", script)
		bash.Dir = t.TempDir()
		got, err := bash.CombinedOutput()
		if want := "<" + strings.Join(values, "><") + ">"; err != nil || string(got) != want {
			t.Errorf("%s\ngot  %s (%v)\nwant %s", script, got, err, want)
		}
	}
}

func TestMatrixValuesThatCannotBeQuoted(t *testing.T) {
	for _, command := range []string{"echo `echo {x}`", "echo $(({x} + 1))", "echo ${y:-{x}}"} {
		for value, valid := range map[string]bool{"1": true, "a b": false} {
			tk := mustParseYAML(t, "- run: "+command+"\n  matrix: {x: ["+value+"]}\n", Config{})[0].Tasks[0]
			if (tk.Problem == "") != valid {
				t.Errorf("%s with %q: problem %q", command, value, tk.Problem)
			}
		}
	}
}

func TestMatrixWarnings(t *testing.T) {
	for text, want := range map[string]string{
		"- run: a {x}\n  matrix: {x: 1, seed: [1, 2]}\n":      "nothing uses the matrix key seed",
		"- run: a {seed} '{sed}'\n  matrix: {seed: [1, 2]}\n": "{sed} is no key",
		"- cd x\n":        "own shell",
		"- cd x && a\n":   "",
		"- a --lr {lr}\n": "no matrix",
		"- awk '{print}' {gpu} {id} ${x} {a,b} {}\n": "",
	} {
		tk := mustParseYAML(t, text, Config{})[0].Tasks[0]
		got := strings.Join(slices.DeleteFunc(tk.Warnings, func(w string) bool { return strings.Contains(w, "not found") }), "\n")
		if tk.Problem != "" || !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: problem %q, warnings %q; want %q", text, tk.Problem, got, want)
		}
	}
}

// recalling returns a reader that remembers the facts of c.
func recalling(c *Chunk, dir string) Config {
	return Config{Dir: dir, Recall: func(key string) (string, bool) {
		for _, f := range c.Facts {
			if f.Key == key {
				return f.Value, true
			}
		}
		return "", false
	}}
}

func TestMatrixSample(t *testing.T) {
	for _, keys := range []int{2, 40} { // 10^40 combinations do not fit in 64 bits
		entry := func(command string, n int) string {
			matrix := ""
			for i := range keys {
				command += fmt.Sprintf(" {k%d}", i)
				matrix += fmt.Sprintf("    k%d: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\n", i)
			}
			return fmt.Sprintf("- run: %s\n  sample: %d\n  matrix:\n%s", command, n, matrix)
		}
		first := mustParseYAML(t, entry("a", 50), Config{})
		drawn := sketchYAML(first)
		if slices.Equal(drawn, sketchYAML(mustParseYAML(t, entry("a", 50), Config{}))) {
			t.Errorf("two new entries drew the same sample")
		}
		larger := sketchYAML(mustParseYAML(t, entry("a", 99)+"  gpus: 1\n", recalling(first[0], "")))
		for i, command := range drawn {
			if larger[i] != command+" @GPUs=1" {
				t.Fatalf("after an edit, draw %d is %q, not %q", i, larger[i], command)
			}
		}
		slices.Sort(larger)
		if len(drawn) != 50 || len(slices.Compact(larger)) != 99 {
			t.Errorf("the samples have %d tasks, and repeat some or lack some of 99: %q", len(drawn), larger)
		}
	}
	if got := sketchYAML(mustParseYAML(t, "- run: a {x}\n  matrix: {x: [1, 2], sample: 5}\n", Config{})); !slices.Equal(got, []string{"a 1", "a 2"}) {
		t.Errorf("a sample larger than its matrix gives %q", got)
	}
}

func TestMatrixGlob(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "[odd]")
	t.Setenv("HOME", dir)
	touch := func(name string) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"c/b.y", "c/a 1.y", "c/.hidden.y", "c/sub/z"} {
		touch(name)
	}
	entry := func(pattern, options string) string {
		return "- run: a {f}\n  matrix: {f: {glob: '" + pattern + "'}}\n" + options
	}
	for text, want := range map[string]string{
		entry("c/*.y", ""):               "a 'c/a 1.y'|a c/b.y",
		entry("./c/[!a]*.y", ""):         "a ./c/b.y",
		entry("c/*/", ""):                "a c/sub/",
		entry("../b*", "  dir: c/sub\n"): "a ../b.y @Dir=c/sub",
		entry("b*", "  dir: ~/c\n"):      "a b.y @Dir=~/c",
		entry("~/c/b*", ""):              "a '" + dir + "/c/b.y'",
		entry("*.none", ""):              "! matrix: f: no file matches",
		entry("**/z", ""):                "! matrix: f: a glob cannot hold **",
	} {
		got := strings.Join(sketchYAML(mustParseYAML(t, text, Config{Dir: dir})), "|")
		if got != want && (want[0] != '!' || !strings.HasPrefix(got, want)) {
			t.Errorf("%q\ngot  %s\nwant %s", text, got, want)
		}
	}
	first := mustParseYAML(t, entry("c/*.y", ""), Config{Dir: dir})
	touch("c/new.y")
	again := mustParseYAML(t, entry("c/*.y", ""), recalling(first[0], dir))
	if !slices.Equal(sketchYAML(again), sketchYAML(first)) || !slices.Equal(again[0].Facts, first[0].Facts) || !first[0].Facts[0].FromDisk {
		t.Errorf("a second reading gives %q with %v", sketchYAML(again), again[0].Facts)
	}
}
