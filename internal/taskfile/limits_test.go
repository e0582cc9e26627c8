package taskfile

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// bytesAllocatedBy tells whether tasks were made, without a clock.
func bytesAllocatedBy(work func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAFilePastALimitIsRefusedBeforeItsTasksAreMade(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "job.sbatch"), []byte("#!/bin/bash\necho\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	values := "[" + strings.Repeat("1,", 899) + "1]"
	matrix := "- {run: 'x {a} {b}', matrix: {a: " + values + ", b: " + values + "}}\n"
	loop := "for i in {1..900}; do for j in {1..900}; do x $i $j; done; done #gq each\n"

	for _, c := range []struct {
		name   string
		parse  Parser
		text   string
		others int
		line   int
		cause  string
	}{
		{"lines", ParseText, strings.Repeat("x\n", MaxTasks+1), 0, MaxTasks + 1, tooManyTasks},
		{"blank lines", ParseText, strings.Repeat("\n", MaxTasks+1), 0, MaxTasks + 1, tooManyComments},
		{"loops", ParseText, loop + "x\n" + loop, 0, 3, tooManyTasks},
		{"arrays", ParseText, strings.Repeat("sbatch --array=1-100000 job.sbatch\n", 20), MaxTasks / 2, 8, tooManyTasks},
		{"arrays in a loop", ParseText, "for i in {1..90}; do sbatch --array=1-9000 job.sbatch $i; done #gq each\n", MaxTasks / 2, 1, tooManyTasks},
		{"long loops", ParseText, strings.Repeat("for i in {1..1000}; do x "+strings.Repeat("a", 200_000)+"; done #gq each\n", 2), 0, 2, tooMuchText},
		{"invalid loops", ParseText, strings.Repeat("for ((i=0; i<9000000; i++)); do x; done #gq each\n", 9), 0, 3, tooMuchWaste},
		{"an append", ParseText, "x\n# y\nz\n", MaxTasks - 1, 3, tooManyTasks},
		{"a small loop appended", ParseText, "for i in 1 2; do x $i; done #gq each\n", MaxTasks - 1, 1, tooManyTasks},
		{"entries", ParseYAML, strings.Repeat("- x\n", MaxTasks+1), 0, MaxTasks + 1, tooManyTasks},
		{"entries in brackets", ParseYAML, "[a,\n b,\n c]\n", MaxTasks - 2, 2, tooManyTasks},
		{"matrices", ParseYAML, matrix + matrix, 0, 2, tooManyTasks},
		{"aliases", ParseYAML, "- &a {run: " + strings.Repeat("a", 200_000) + "}\n" + strings.Repeat("- *a\n", 1000), 0, 505, tooMuchGrowth},
	} {
		var err error
		allocated := bytesAllocatedBy(func() { _, err = c.parse(c.text, Config{Dir: dir, Others: c.others}) })

		fault, refused := errors.AsType[*SyntaxError](err)
		if !refused || fault.Cause != c.cause || fault.Line != c.line {
			t.Errorf("%s: got %#v, want line %d: %s", c.name, err, c.line, c.cause)
		}
		if allocated > 100<<20 {
			t.Errorf("%s: the refusal took %d MiB", c.name, allocated>>20)
		}
	}
}

func TestAFileAtTheLimitIsRead(t *testing.T) {
	chunks, err := ParseText("x\n# y\nfor i in {1..30000}; do x $i; done #gq each\n", Config{Others: MaxTasks - 30_001})
	if err != nil || len(chunks[2].Tasks) != 30_000 {
		t.Fatalf("got %d chunks, %v", len(chunks), err)
	}
}

func TestCountingUsesUpNoFact(t *testing.T) {
	values := "[" + strings.Repeat("1,", 149) + "1]"
	text := "- {run: 'x {a} {b}', matrix: {a: " + values + ", b: " + values + "}}\n- {run: 'y {f}', matrix: {f: {glob: 'gone/*'}}}\n"
	recalled := false
	once := func(string) (string, bool) {
		first := !recalled
		recalled = true
		return "\"gone/1\"\n", first
	}
	chunks, err := ParseYAML(text, Config{Dir: t.TempDir(), Recall: once})
	if err != nil || chunks[1].Tasks[0].Command != "y gone/1" {
		t.Fatalf("got %v, %v", chunks, err)
	}
}
