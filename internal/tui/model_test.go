package tui

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/text"
)

// tasks are numbered from 1: those that run, then those that wait, then those that failed.
func tasks(run, wait, fail int) dispatch.Status {
	s, code := dispatch.Status{File: "/home/u/tasks.txt", Runner: "pid 1 on host"}, 2
	for i := range run + wait + fail {
		id, at := int64(i+1), time.Now()
		t := dispatch.TaskStatus{ID: &id, Command: fmt.Sprint("python train.py --config configs/resnet50.yaml --lr 1e-3 --seed ", id)}
		switch {
		case i < run:
			t.State = dispatch.Running
			t.GPUs = []int{i}
			t.Started = &at
		case i < run+wait:
			t.State, t.Reason = dispatch.Waiting, "no idle GPU"
		default:
			t.State = dispatch.Failed
			t.ExitCode = &code
			t.Ended = &at
		}
		s.Tasks = append(s.Tasks, t)
	}
	return s
}

func cards(n int) (gpus []gpustate.GPU) {
	for i := range n {
		gpus = append(gpus, gpustate.GPU{
			Index: i, Name: "NVIDIA A100-SXM4-80GB", Total: 80 * text.GiB, Used: 40 * text.GiB, Load: 0.9,
			Claims: []gpustate.Claim{{User: fmt.Sprint("u", i), Task: 1}},
		})
	}
	return gpus
}

func load(m *model, s dispatch.Status) { m.Update(statusMsg{s, arrange(s.Tasks), nil}) }

func newModel(w, h int, s dispatch.Status, gpus []gpustate.GPU) (*model, chan action) {
	actions := make(chan action, 8)
	m := &model{actions: actions}
	m.Update(tea.WindowSizeMsg{Width: w, Height: h})
	m.Update(gpusMsg{gpus: gpus})
	load(m, s)
	return m, actions
}

func press(m *model, keys string) {
	for key := range strings.FieldsSeq(keys) {
		m.press(key)
	}
}

func wantOnScreen(t *testing.T, m *model, parts ...string) {
	t.Helper()
	screen := ansi.Strip(m.View().Content)
	for _, part := range parts {
		if !strings.Contains(screen, part) {
			t.Errorf("no %q in:\n%s", part, screen)
		}
	}
}

func TestASmallScreenShowsEveryGPUAndEachKindOfTask(t *testing.T) {
	for _, n := range []int{8, 16} {
		m, _ := newModel(80, 24, tasks(n, 10_000, 500), cards(n))
		m.Update(logMsg{"", nil})
		for i := range n {
			wantOnScreen(t, m, fmt.Sprintf("90%%  u%d task 1", i))
		}
		wantOnScreen(t, m, "seed=1 ", "GPU 0, 0s", "no idle GPU", "of 10000", "failed (exit 2)", "─ task 1 ─", "p pause")
	}
}

func TestTheCursorFollowsItsTask(t *testing.T) {
	m, _ := newModel(80, 24, tasks(1, 100, 0), nil)
	press(m, "tab down down")
	s := tasks(1, 100, 0)
	s.Tasks[3].State = dispatch.Done
	s.Tasks = s.Tasks[2:]
	load(m, s)
	wantOnScreen(t, m, ">   4  seed=4")
	load(m, tasks(0, 2, 0))
	wantOnScreen(t, m, ">  2  seed=2")
	load(m, dispatch.Status{})
	press(m, "down c r b enter tab")
	wantOnScreen(t, m, "No tasks", "no runner")
}

func TestKeysActOnTheChosenTask(t *testing.T) {
	for keys, want := range map[string]string{
		"c y": "cancel 1", "c n": "", "c enter": "", "c": "", "tab c y": "cancel 2", "tab down b": "bump 3",
		"G r": "retry 4", "G c y": "", "r": "", "b": "", "p": "pause true", "enter c y": "cancel 1",
		"w y": "requeue 1", "w n": "", "tab w y": "", "tab down B y": "now 3", "tab down B": "", "tab down h": "hold true 3", "h": "",
	} {
		m, actions := newModel(80, 24, tasks(1, 2, 1), nil)
		press(m, keys)
		close(actions)
		src := new(source)
		for a := range actions {
			if err := a.do(src); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(src.calls, "; "); got != want {
			t.Errorf("%q did %q, want %q", keys, got, want)
		}
	}
}

func TestCancelMeansTheTaskThatWasAskedAbout(t *testing.T) {
	m, actions := newModel(80, 24, tasks(2, 0, 0), nil)
	press(m, "c")
	s := tasks(2, 0, 0)
	s.Tasks = s.Tasks[1:]
	load(m, s)
	wantOnScreen(t, m, "Cancel task 1? y/n")
	press(m, "y")
	src := new(source)
	if err := (<-actions).do(src); err != nil || src.calls[0] != "cancel 1" {
		t.Errorf("%v, %v", src.calls, err)
	}
}

func TestTroubleIsShownBesideTheLastGoodStatus(t *testing.T) {
	m, _ := newModel(80, 24, tasks(1, 0, 0), cards(1))
	m.Update(statusMsg{err: errors.New("the ledger is locked")})
	m.Update(gpusMsg{err: errors.New("no driver")})
	m.Update(answerMsg{err: errors.New("the file is read-only")})
	wantOnScreen(t, m, "the ledger is locked", "GPUs: no driver", "the file is read-only", "--seed 1")
}

func TestTheLogScrolls(t *testing.T) {
	s := tasks(1, 0, 0)
	s.Tasks[0].Log = "1.log"
	m, _ := newModel(80, 24, s, nil)
	log := logMsg{path: "1.log"}
	for i := range 200 {
		log.lines = append(log.lines, fmt.Sprintf("step %d;", i))
	}
	m.Update(log)
	wantOnScreen(t, m, "step 199;")
	press(m, "enter g")
	wantOnScreen(t, m, "step 0;", "lines below")
	press(m, "G")
	wantOnScreen(t, m, "step 199;")
}

func TestAnythingFitsAnyScreenAndStaysText(t *testing.T) {
	piece := rapid.SampledFrom([]string{"\x1b[5m", "\x1b]0;x\x07", "\u009b", "\n", "\r", "\t", "\xff", "é", "宽字符", "😀", "a", strings.Repeat("宽a", 60)})
	words := rapid.Custom(func(t *rapid.T) string { return strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "pieces"), "") })
	keys := rapid.SampledFrom(strings.Fields("up down pgdown G g tab enter c r b p esc"))
	property.Check(t, func(t *rapid.T) {
		number := func(least, most int) int { return rapid.IntRange(least, most).Draw(t, "number") }
		s := tasks(number(0, 9), number(0, 30), number(0, 9))
		gpus := cards(number(0, 60))
		w := words.Draw(t, "words")
		s.File, s.Paused = w, words.Draw(t, "paused")
		for i := range s.Tasks {
			task := &s.Tasks[i]
			task.Command = words.Draw(t, "command")
			task.Name = w
			task.Reason = w
			task.Dir = w
			task.Log = w
			task.Warnings = []string{w}
		}
		for i := range gpus {
			gpus[i].Name = w
			gpus[i].Claims[0].User = w
			gpus[i].Reason = w
			gpus[i].State = gpustate.State(i % 6)
		}
		m, _ := newModel(number(25, 200), number(4, 60), s, gpus)
		for _, key := range rapid.SliceOfN(keys, 0, 6).Draw(t, "keys") {
			m.press(key)
		}
		screen := m.View().Content
		lines := strings.Split(ansi.Strip(screen), "\n")
		if len(lines) > m.height || strings.Contains(screen, "\x1b[5m") || strings.Contains(screen, "\x1b]") {
			t.Fatalf("too tall, or not text: %q", screen)
		}
		for _, line := range lines {
			if width(line) > m.width || strings.ContainsFunc(line, unicode.IsControl) {
				t.Fatalf("too wide, or not text: %q", line)
			}
		}
		if len(lines) > 1 && len(s.Tasks) > 0 && !m.zoomed && !strings.Contains(strings.Join(lines, "\n"), "\n>") {
			t.Fatalf("the cursor is out of sight:\n%s", screen)
		}
	})
}

func BenchmarkRefresh10k(b *testing.B) {
	s := tasks(8, 5000, 5000)
	m, _ := newModel(80, 24, s, cards(8))
	for b.Loop() {
		load(m, s)
		m.View()
	}
}
