package screen

import (
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/dispatch"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/results"
	"gpuqueue/internal/task"
)

func expect(t *testing.T, got string, width int, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
	for line := range strings.Lines(got) {
		if width > 0 && ansi.StringWidth(line) > width || strings.Contains(line, "\x1b") {
			t.Errorf("%q is too wide, or has an escape", line)
		}
	}
}

func TestOnlyATerminalGetsLabelsDatesAndProgress(t *testing.T) {
	now := time.Date(2031, 2, 9, 12, 0, 0, 0, time.Local)
	old := now.AddDate(0, 0, -6)
	const command = "python train.py --data /datasets/cifar100/train --model resnet50_wide --out runs/{id}"
	status := dispatch.Status{File: "q", Tasks: []dispatch.TaskStatus{
		{ID: new(int64(1)), State: dispatch.Done, Command: command, Params: task.ParamList{{Name: "lr", Value: "\x1b[2J"}}, Started: &old, Ended: &old},
		{
			ID: new(int64(2)), State: dispatch.Running, Command: command, Params: task.ParamList{{Name: "lr", Value: "1e-3"}}, Started: &now,
			Progress: new(0.29), WholeRun: true, SecondsLeft: new(int64(240)), SilentSeconds: new(int64(30)), LastLine: strings.Repeat("loss 1 ", 20),
		},
	}}

	expect(t, Screen{Width: 80}.Status(status, dispatch.View{}, now), 80,
		`2031-02-03  lr=\x1b[2J  python`, "lr=1e-3  python", "└ 29%, about 4m left, silent for 30s: loss 1")
	expect(t, Screen{}.Status(status, dispatch.View{}, now), 0,
		"ID  STATE    GPUS  TIME  COMMAND\n1   done     -     0s    "+command+"\n2   running  -     0s    "+command+"\n\n")
}

func TestDifferentCodeIsToldOf(t *testing.T) {
	var status dispatch.Status
	for i, code := range []string{"aaaaaaaaa", "aaaaaaaaa", "", "bbbbbbbbb"} {
		status.Tasks = append(status.Tasks, dispatch.TaskStatus{ID: new(int64(i + 1)), State: dispatch.Done, Attempts: 1, Code: code})
	}
	expect(t, Screen{}.Status(status, dispatch.View{}, time.Now()), 0, "ran different code: aaaaaaa (tasks 1-2), bbbbbbb (task 4)")

	status.Tasks[3].Attempts = 0
	if got := (Screen{}).Status(status, dispatch.View{}, time.Now()); strings.Contains(got, "code") {
		t.Errorf("a task that has not run counts:\n%s", got)
	}
}

func TestWideResultsFitAndKeepTheirNumbers(t *testing.T) {
	run := results.Run{TaskStatus: dispatch.TaskStatus{
		ID: new(int64(7)), State: dispatch.Done, Params: task.ParamList{{Name: "data", Value: "/a/" + strings.Repeat("long/", 20) + "z\x1b"}},
	}}
	var options results.Options
	for _, name := range strings.Fields("a b c d e f") {
		run.Metrics = append(run.Metrics, reading.Metric{Name: "validation/" + name, Value: -0.123456})
		options.Metrics = append(options.Metrics, "validation/"+name)
	}
	table, err := results.Build([]results.Run{run}, options)
	if err != nil {
		t.Fatal(err)
	}

	got := Screen{Width: 80}.Results(table)
	expect(t, got, 80, "7   done   /a/lon…", "\n\nID  validation/d")
	if n := strings.Count(got, "-0.123456"); n != 6 {
		t.Errorf("%d whole numbers in:\n%s", n, got)
	}
	if got := (Screen{}).Results(table); strings.Count(got, "\n") != 2 || strings.Contains(got, "…") {
		t.Errorf("a pipe got:\n%s", got)
	}
}
