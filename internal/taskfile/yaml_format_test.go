package taskfile

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/shell"
)

func TestFormatYAML(t *testing.T) {
	args := []string{"a b", "", `"it's" \`, "x: y, #gq gpus=9", "{lr}", "- two\nlines\u2028\u0085", "\xff\t😀", "$HOME"}
	line, err := formatYAML(append([]string{"printf", "<%s>"}, args...),
		[][2]string{{"dir", "/a: b"}, {"env", "A=1,2"}, {"gpus", "1"}, {"env", "B=\n"}, {"GPUS", "2"}, {"name", "null"}})
	if err != nil || strings.Count(line, "\n") != 1 {
		t.Fatalf("got %q, %v; want one line", line, err)
	}
	for _, above := range []string{"", "tasks: [a]\n", "- run: |\n    a\n", "tasks:\n- run: a\n  after:\n  - b\n", "defaults:\n  dir: d\n  setup:\n  - s\n"} {
		chunks := mustParseYAML(t, above+line, Config{})
		last := chunks[len(chunks)-1]
		tk := last.Tasks[0]
		if last.Text != line || tk.Problem != "" || tk.Setup != nil || tk.Dir != "/a: b" || tk.GPUs != 2 || tk.Name != "null" ||
			!slices.Equal(tk.Env, []string{"A=1,2", "B=\n"}) {
			t.Fatalf("below %q, %q reads as %q", above, line, sketchYAML(chunks))
		}
		got, err := exec.Command("bash", "-c", tk.Command).Output()
		if want := "<" + strings.Join(args, "><") + ">"; err != nil || string(got) != want {
			t.Errorf("got %q (%v), want %q", got, err, want)
		}
	}
	for _, option := range [][2]string{{"gpus", "x"}, {"dir", "\xff"}, {"env", "A=" + strings.Repeat("x", shell.MaxBytes)}} {
		if _, err := formatYAML([]string{"a"}, [][2]string{option}); err == nil {
			t.Errorf("%.40q was accepted", option)
		}
	}
	if _, err := formatYAML([]string{"a #gq each"}, nil); err == nil {
		t.Error("a line that reads as invalid was accepted")
	}
}

func formatYAML(args []string, options [][2]string) (string, error) {
	entry, err := NewEntry("tasks.yaml", args, options)
	return entry.Text, err
}
