package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/dispatch"
)

var now = time.Date(2026, 3, 2, 10, 0, 0, 0, time.UTC)

func hour(h float64) time.Time { return now.Add(time.Duration((h - 10) * float64(time.Hour))) }

func write(t *testing.T, s dispatch.Status, attempts []dispatch.Attempt) string {
	t.Helper()
	var b strings.Builder
	if err := Write(&b, Facts{Status: s, Attempts: attempts}, now); err != nil {
		t.Fatal(err)
	}
	withoutScript := strings.Replace(b.String(), "<script>"+pageScript+"</script>", "", 1)
	for _, wrong := range []string{"ZgotmplZ", "NaN", "Inf", "<script", "<img", "<link", "url(", "://", "\x1b"} {
		if strings.Contains(withoutScript, wrong) {
			t.Errorf("the page holds %q", wrong)
		}
	}
	return b.String()
}

func wantAll(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(page, part) {
			t.Errorf("the page lacks %q", part)
		}
	}
}

func TestAnEmptyQueue(t *testing.T) {
	wantAll(t, write(t, dispatch.Status{File: "/q.txt"}, nil), "No task has started yet", "<b>0</b>GPU-hours")
}

func TestTimelineAndHours(t *testing.T) {
	attempts := []dispatch.Attempt{
		{Task: 2, State: dispatch.Failed, GPUs: []int{1}, Count: 1, Started: hour(1), Ended: hour(5)},
		{Task: 1, State: dispatch.Done, GPUs: []int{0, 1}, Count: 2, Started: hour(0), Ended: hour(2)},
		{Task: 3, State: dispatch.Running, GPUs: []int{0}, Count: 1, Started: hour(2)},
		{Task: 4, State: dispatch.Done, Count: 4, Started: hour(3), Ended: hour(4)},
		{Task: 5, State: dispatch.Done, Started: hour(3), Ended: hour(9)},
		{Task: 6, State: dispatch.Lost, GPUs: []int{1}, Count: 1, Started: hour(8)},
		{Task: 7, State: dispatch.Cancelled, Count: 1},
	}
	p := newPage(dispatch.Status{}, attempts, nil, now)
	var got []string
	for _, r := range p.Timeline.Rows {
		for _, lane := range r.Lanes {
			line := r.Name + " " + r.Busy
			for _, b := range lane {
				line += fmt.Sprintf(" [%d %s %v+%v]", b.first.Task, b.State, b.Left, b.Width)
			}
			got = append(got, line)
		}
	}
	want := []string{
		"GPU 0 100% [1 done 0+20] [3 running 20+80]",
		"GPU 1 50% [1 done 0+20] [6 lost 80+0]",
		"GPU 1 50% [2 failed 10+40]",
		"cluster  [4 done 30+10]",
		"no GPU  [5 done 30+60]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	if got, want := fmt.Sprint(p.Timeline.Ticks), "[{0 Mar 2} {20 02:00} {40 04:00} {60 06:00} {80 08:00} {100 10:00}]"; got != want {
		t.Errorf("ticks are %s, want %s", got, want)
	}
	wantAll(t, write(t, dispatch.Status{}, attempts), "<b>20.0</b>GPU-hours", "<b>4.00</b>of them", `style="left:20%;width:80%"`)
}

func TestAFailureShowsItsLastLinesAndTextStaysText(t *testing.T) {
	const markup = `"><script>alert(1)</script><img src=x>` + "\x1b[2J"
	log := filepath.Join(t.TempDir(), "1.log")
	if err := os.WriteFile(log, []byte("too early\n"+strings.Repeat("step\n", 30)+"in <module>\n"+markup), 0o600); err != nil {
		t.Fatal(err)
	}
	id, code := int64(1), 137
	page := write(t, dispatch.Status{File: markup, Paused: markup, Tasks: []dispatch.TaskStatus{
		{ID: &id, Name: markup, Command: markup, Reason: markup, State: dispatch.Failed, ExitCode: &code, Log: log},
		{Line: 9, State: dispatch.Invalid, Reason: "unknown option"},
	}}, []dispatch.Attempt{{Task: 1, State: dispatch.Failed, GPUs: []int{0}, Started: now, Ended: now}})
	wantAll(t, page, "with exit status 137", "in &lt;module&gt;\n&#34;&gt;&lt;script&gt;", "line 9", "unknown option")
	if strings.Contains(page, "too early") {
		t.Error("the whole log is in the page")
	}
}

// history is n tasks a minute apart that each last for took. Every tenth fails.
func history(n int, took time.Duration) (s dispatch.Status, attempts []dispatch.Attempt) {
	for i := range n {
		id, started := int64(i+1), now.Add(time.Duration(i-n)*time.Minute)
		a := dispatch.Attempt{Task: id, Number: 1, State: dispatch.Done, GPUs: []int{i % 8}, Count: 1, Started: started, Ended: started.Add(took)}
		if i%10 == 0 {
			a.State = dispatch.Failed
		}
		attempts = append(attempts, a)
		s.Tasks = append(s.Tasks, dispatch.TaskStatus{ID: &id, Name: fmt.Sprint("run", i), Command: "python train.py", State: a.State, Started: &a.Started, Ended: &a.Ended})
	}
	return s, attempts
}

func TestALongHistoryMakesASmallPageThatCountsEverything(t *testing.T) {
	s, attempts := history(100_000, 6*time.Minute)
	page := write(t, s, attempts)
	if len(page) > 2<<20 {
		t.Errorf("the page has %d bytes", len(page))
	}
	wantAll(t, page, "<b>10000</b>GPU-hours", "the latest 50 of 10000", "1000 of 100000", "run99999", "(99985 others)", "--f:")
}

func TestACrowdedGPUHasFewLanesAndLosesNoAttempt(t *testing.T) {
	s, attempts := history(5000, 40*time.Hour)
	drawn := 0
	for _, r := range newPage(s, attempts, nil, now).Timeline.Rows {
		if len(r.Lanes) != mostLanes {
			t.Errorf("%s has %d lanes", r.Name, len(r.Lanes))
		}
		for _, b := range slices.Concat(r.Lanes...) {
			drawn += b.count
		}
	}
	if drawn != len(attempts) {
		t.Errorf("%d of %d attempts are drawn", drawn, len(attempts))
	}
}

func BenchmarkWrite100k(b *testing.B) {
	s, attempts := history(100_000, 6*time.Minute)
	for b.Loop() {
		if err := Write(io.Discard, Facts{Status: s, Attempts: attempts}, now); err != nil {
			b.Fatal(err)
		}
	}
}
