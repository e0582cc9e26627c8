package taskfile

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpuqueue/internal/task"
)

func TestTasksKeepTheirParameters(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "job.sh"), []byte("#SBATCH -a 0-1\ntrue\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		parse      Parser
		text, want string
	}{
		{ParseText, "A=1\ntrain $A\n", "[]"},
		{ParseText, "#gq each\nfor lr in 1e-3 'a b'; do cd x; for s in {01..02}; do train; done; done\n", "[{lr 1e-3} {s 01}][{lr 1e-3} {s 02}][{lr a b} {s 01}][{lr a b} {s 02}]"},
		{ParseText, "#gq each\nfor a in 1 2; do for b in $(seq $a); do x; done; for a in z; do y; done; done\n", "[{a 1} {b 1}][{a z}][{a 2} {b 1}][{a 2} {b 2}][{a z}]"},
		{ParseText, "#gq each\nfor a in x; do sbatch job.sh $a; done\n", "[{a x}][{a x}]"},
		{ParseYAML, "- run: t {s}\n  env: {Z: '{z}'}\n  matrix: {z: [1e-3, 010], s: [no, 'p q']}\n- t\n", "[{z 1e-3} {s no}][{z 1e-3} {s p q}][{z 010} {s no}][{z 010} {s p q}][]"},
		{ParseYAML, "- run: t {f}\n  matrix: {f: {glob: '*.sh'}}\n", "[{f job.sh}]"},
	} {
		chunks, err := c.parse(c.text, Config{Dir: dir})
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		for _, chunk := range chunks {
			for _, read := range chunk.Tasks {
				var stored task.Task
				data, _ := json.Marshal(read)
				if err := json.Unmarshal(data, &stored); err != nil || !slices.Equal(stored.Params.List(), read.Params.List()) {
					t.Errorf("%s came back with %v (%v)", data, stored.Params.List(), err)
				}
				got += fmt.Sprint(read.Params.List())
			}
		}
		if got != c.want {
			t.Errorf("%q gives %s, want %s", c.text, got, c.want)
		}
	}
}

func TestASampleKeepsTheValuesThatItRuns(t *testing.T) {
	for _, drawn := range mustParseYAML(t, "- run: t {a} {b}\n  matrix: {a: [1, 2, 3], b: [x, y, z], sample: 5}\n", Config{})[0].Tasks {
		if p := drawn.Params.List(); len(p) != 2 || drawn.Command != "t "+p[0].Value+" "+p[1].Value {
			t.Errorf("%q has the parameters %v", drawn.Command, p)
		}
	}
}
