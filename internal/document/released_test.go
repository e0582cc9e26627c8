package document

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
)

// testdata/released.golden holds task files, and what the first release made of
// each. Checkpoints and ledgers on users' disks hold these hashes and this JSON:
// if a hash changes, a started line looks new and runs again. So the file is
// never generated anew. Its lines are:
//
//	text "..."  a task file (or yaml, or cluster for text under --backend slurm)
//	mark ...    the three hashes of a task, or of an entry without tasks
//	task {...}  the task of the mark above, as stored
//	fact ...    what the entry drew or found on disk
type releasedCase struct {
	format, text string
	lines        []string
}

func releasedCases(t *testing.T) (cases []releasedCase) {
	data, err := os.ReadFile("testdata/released.golden")
	if err != nil {
		t.Fatal(err)
	}
	for block := range strings.SplitSeq(strings.TrimSpace(string(data)), "\n\n") {
		lines := strings.Split(block, "\n")
		format, quoted, _ := strings.Cut(lines[0], " ")
		text, err := strconv.Unquote(quoted)
		if err != nil {
			t.Fatalf("%s: %v", lines[0], err)
		}
		cases = append(cases, releasedCase{format, text, lines[1:]})
	}
	return cases
}

// releasedDir makes the files that the cases name.
func releasedDir(t *testing.T) string {
	t.Setenv("HOME", "/home/me")
	t.Setenv("USER", "me")
	dir := t.TempDir()
	for name, content := range map[string]string{
		"job.sh":       "#!/bin/bash\n#SBATCH --gres=gpu:1\ntrue\n",
		"sub/inner.sh": "#!/bin/sh -e\n#SBATCH -J inner -t 1:30:00 -o %x-%j.out\ntrue\n",
		"array.sh":     "#!/usr/bin/env python\n#SBATCH --array=1-5:2%2 -p big --gres=gpu:K20:2 -c 4\n",
		"cfg/a.yaml":   "",
		"cfg/b c.yaml": "",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// read returns the lines that the case gives today.
func (c releasedCase) read(t *testing.T, dir string) (lines []string) {
	fixedSeed := func(key string) (string, bool) { return "7", strings.HasPrefix(key, "sample ") }
	chunks, err := ParserFor(c.format == "yaml")(c.text, taskfile.Config{Dir: dir, Cluster: c.format == "cluster", Recall: fixedSeed})
	if err != nil {
		return []string{"refused"}
	}
	for _, e := range newEntries(chunks, 1) {
		for i, m := range e.marks {
			lines = append(lines, fmt.Sprintf("mark %x %x %x", m.entryHash, m.setupHash, m.commandHash))
			if i < len(e.Tasks) {
				lines = append(lines, "task "+strings.ReplaceAll(storedWithoutWording(t, *e.Tasks[i]), dir, "/DIR"))
			}
		}
		for _, f := range e.Facts {
			lines = append(lines, fmt.Sprintf("fact %q %q", f.Key, f.Value))
		}
	}
	return lines
}

// storedWithoutWording leaves out the messages, which any release may reword.
func storedWithoutWording(t *testing.T, stored task.Task) string {
	stored.Warnings = nil
	if stored.Problem != "" {
		stored.Problem = "invalid"
	}
	data, err := json.Marshal(stored)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// addedFields are those of a stored task that the first release neither writes nor reads.
var addedFields = []string{"params", "sweep"}

// recounted holds the files in which the first release saw no GPU count, and that count. It is no part of a task's identity.
var recounted = map[string]int{"docker run -e CUDA_VISIBLE_DEVICES=0,1 x\n": 2}

func sameStoredTask(t *testing.T, released, now string) bool {
	var old, current map[string]any
	if err := json.Unmarshal([]byte(released), &old); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(now), &current); err != nil {
		t.Fatal(err)
	}
	for _, field := range addedFields {
		delete(current, field)
	}
	return reflect.DeepEqual(old, current)
}

// readBetterNow marks the cases that are meant to read otherwise: a statement that has become
// set-up, and a loop that has become valid. TestAHalfDrainedQueueOfTheFirstRelease covers such queues.
var readBetterNow = []string{"((i<<=1))", "#gq each\nfor ((a=0;"}

func TestFilesReadAsInTheFirstRelease(t *testing.T) {
	cases, dir := releasedCases(t), releasedDir(t)
	for _, c := range cases {
		if slices.ContainsFunc(readBetterNow, func(part string) bool { return strings.Contains(c.text, part) }) {
			continue
		}
		got := c.read(t, dir)
		if len(got) != len(c.lines) {
			t.Errorf("%s %q gives\n%s\nwant\n%s", c.format, c.text, strings.Join(got, "\n"), strings.Join(c.lines, "\n"))
			continue
		}
		for i, want := range c.lines {
			if gpus, ok := recounted[c.text]; ok {
				want = strings.Replace(want, `"gpus":-1`, `"gpus":`+strconv.Itoa(gpus), 1)
			}
			released, wantsTask := strings.CutPrefix(want, "task ")
			now, isTask := strings.CutPrefix(got[i], "task ")
			if c.format == "cluster" && strings.Contains(released, `"gpus":0`) {
				now = strings.Replace(now, `,"no_mask":true`, "", 1) // a job that says nothing of GPUs now keeps those that Slurm gives it
			}
			if got[i] == want || wantsTask && isTask && sameStoredTask(t, released, now) {
				continue
			}
			t.Errorf("%s %q gives\n%s\nwant\n%s", c.format, c.text, got[i], want)
		}
	}
}

func TestTasksOfTheFirstReleaseSurviveJSON(t *testing.T) {
	for _, c := range releasedCases(t) {
		for _, line := range c.lines {
			released, ok := strings.CutPrefix(line, "task ")
			if !ok {
				continue
			}
			var stored task.Task
			if err := json.Unmarshal([]byte(released), &stored); err != nil {
				t.Fatalf("%s: %v", released, err)
			}
			if again := storedWithoutWording(t, stored); !sameStoredTask(t, released, again) {
				t.Errorf("%s came back as\n%s", released, again)
			}
		}
	}
}
