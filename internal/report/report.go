// Package report makes one HTML page of a queue, which loads nothing from outside.
//
// A [Source] reads the [Facts], and [Write] makes the page of them. A [Site] serves it, with what is going on now.
// All of it is drawn here, the charts as SVG. Its one script sorts the results and, if it is served, fetches it again.
package report

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

// The lists are cut so that a browser can open the page; the sums count everything.
const (
	mostFailures = 50
	mostGroups   = 15
	mostTasks    = 1000
	tailLines    = 15
)

type page struct {
	Name, File, Written, Paused string

	Hours, Wasted string
	GaveWay       string // the GPU-hours of attempts that gave way
	Counts        []count
	Live          *live // nil unless the page is served
	Results       resultTable
	Charts        []chart
	MostLines     int // 0 unless the charts leave some runs out
	Timeline      timeline
	Groups        []group
	Failures      []task
	Tasks         []task

	AllFailures, AllTasks int
}

type count struct {
	State dispatch.State
	N     int
}

// Write writes the page, with times in now's zone. It reads the ends of the logs that it shows.
func Write(w io.Writer, f Facts, now time.Time) error {
	labels := labelsOf(f.Status.Tasks)
	p := newPage(f.Status, f.Attempts, labels, now)
	if f.Machine != nil {
		p.Written = now.Format("15:04:05 MST")
		p.Live = newLive(f.Status, *f.Machine, labels, now)
	}

	var err error
	p.Results, err = newResultTable(f.Runs, f.Notes)
	if err != nil {
		return err
	}
	p.Charts = newCharts(f.Runs, p.Results.metrics, labels)
	p.Results.markLines(p.Charts)
	if len(f.Runs) > mostLines {
		p.MostLines = mostLines
	}
	return p.write(w)
}

func (p *page) write(w io.Writer) error {
	// The page's policy lets the browser run only the script with this hash, whatever else finds its way in.
	hash := sha256.Sum256([]byte(pageScript))
	parts := template.FuncMap{
		"style":      func() template.CSS { return template.CSS(pageStyle) },
		"script":     func() template.JS { return template.JS(pageScript) },
		"scriptHash": func() string { return base64.StdEncoding.EncodeToString(hash[:]) },
	}

	// Parsed here, so that no other command pays for it at start-up.
	t, err := template.New("report").Funcs(parts).Parse(pageTemplate)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	if err := t.Execute(out, p); err != nil {
		return err
	}
	return out.Flush()
}

// labelsOf names each task, as "12 sweep lr=1e-3 seed=2", or by its command if nothing else tells it apart.
func labelsOf(tasks []dispatch.TaskStatus) map[int64]string {
	labels := map[int64]string{}
	for i, label := range screen.Labels(tasks) {
		if t := &tasks[i]; t.ID != nil {
			words := cmp.Or(screen.Join(" ", t.Name, label.Full), t.Command)
			labels[*t.ID] = fmt.Sprint(*t.ID, " ", plain(words, 100))
		}
	}
	return labels
}

func newPage(s dispatch.Status, attempts []dispatch.Attempt, labels map[int64]string, now time.Time) page {
	p := page{
		Name: plain(filepath.Base(s.File), 100), File: plain(s.File, 300), Paused: plain(s.Paused, 300),
		Written: now.Format("2006-01-02 15:04 MST"), AllTasks: len(s.Tasks),
	}
	byID := map[int64]*dispatch.TaskStatus{}
	counts := map[dispatch.State]int{}
	var failures []*dispatch.TaskStatus
	for i := range s.Tasks {
		t := &s.Tasks[i]
		counts[t.State]++
		if t.ID != nil {
			byID[*t.ID] = t
		}
		if bad(t.State) {
			failures = append(failures, t)
		}
	}
	for _, state := range []dispatch.State{
		dispatch.Done, dispatch.Failed, dispatch.Lost, dispatch.Invalid, dispatch.Running,
		dispatch.Waiting, dispatch.Skipped, dispatch.Cancelled, dispatch.Removed,
	} {
		if counts[state] > 0 {
			p.Counts = append(p.Counts, count{state, counts[state]})
		}
	}
	runs := finish(attempts, now)
	p.Timeline = newTimeline(runs, byID)
	p.account(runs, byID)

	p.AllFailures = len(failures)
	slices.SortStableFunc(failures, func(a, b *dispatch.TaskStatus) int {
		return cmp.Or(b.Ended, &now).Compare(*cmp.Or(a.Ended, &now))
	})
	for _, t := range failures[:min(len(failures), mostFailures)] {
		p.Failures = append(p.Failures, newFailure(t, labels, now))
	}
	// The newest that have started, and as many of those still to come as then fit.
	last := len(s.Tasks)
	for last > 0 && s.Tasks[last-1].Started == nil {
		last--
	}
	first := max(0, last-mostTasks)
	for i := range s.Tasks[first:min(len(s.Tasks), first+mostTasks)] {
		p.Tasks = append(p.Tasks, newTask(&s.Tasks[first+i], labels, now))
	}
	return p
}

func bad(s dispatch.State) bool {
	return s == dispatch.Failed || s == dispatch.Lost || s == dispatch.Invalid
}

// finish gives each attempt that began an end and a GPU count, and sorts them by start.
func finish(attempts []dispatch.Attempt, now time.Time) []dispatch.Attempt {
	runs := make([]dispatch.Attempt, 0, len(attempts))
	for _, a := range attempts {
		if a.Started.IsZero() {
			continue
		}
		if a.Ended.IsZero() && a.State == dispatch.Running {
			a.Ended = now
		}
		if a.Ended.Before(a.Started) { // nobody saw it end, or the clock was set back
			a.Ended = a.Started
		}
		a.Started = a.Started.In(now.Location())
		a.Ended = a.Ended.In(now.Location())
		a.Count = max(a.Count, len(a.GPUs))
		runs = append(runs, a)
	}
	slices.SortStableFunc(runs, func(a, b dispatch.Attempt) int { return a.Started.Compare(b.Started) })
	return runs
}

// A group is the attempts of the tasks that share a name or, without one, a program.
type group struct {
	Name, Hours      string
	Attempts, Failed int
	Percent          float64
	hours            float64
}

func (p *page) account(runs []dispatch.Attempt, byID map[int64]*dispatch.TaskStatus) {
	groups := map[string]group{}
	var total, wasted, gaveWay float64
	for _, a := range runs {
		name := "(no longer listed)"
		if t := byID[a.Task]; t != nil {
			name = cmp.Or(t.Name, program(t.Command))
		}
		g := groups[name]
		h := a.Ended.Sub(a.Started).Hours() * float64(a.Count)
		g.Name = name
		g.Attempts++
		g.hours += h
		total += h
		if bad(a.State) {
			g.Failed++
			wasted += h
		}
		if a.State == dispatch.State(state.GaveWay) {
			gaveWay += h
		}
		groups[name] = g
	}
	p.Hours = hours(total)
	p.Wasted = hours(wasted)
	p.GaveWay = hours(gaveWay)
	p.Groups = slices.SortedFunc(maps.Values(groups), func(a, b group) int {
		return cmp.Or(cmp.Compare(b.hours, a.hours), cmp.Compare(a.Name, b.Name))
	})
	if len(p.Groups) > mostGroups+1 {
		rest := group{Name: fmt.Sprintf("(%d others)", len(p.Groups)-mostGroups)}
		for _, g := range p.Groups[mostGroups:] {
			rest.Attempts += g.Attempts
			rest.Failed += g.Failed
			rest.hours += g.hours
		}
		p.Groups = append(p.Groups[:mostGroups], rest)
	}
	for i := range p.Groups {
		g := &p.Groups[i]
		g.Name = plain(g.Name, 80)
		g.Hours = hours(g.hours)
		g.Percent = percent(g.hours, total)
	}
}

// program is a command's first two words, or only the first where an option follows.
func program(command string) string {
	words := strings.Fields(text.Clip(command, 200))
	if len(words) > 2 && words[1] == "-m" {
		return strings.Join(words[:3], " ")
	}
	if len(words) > 1 && strings.HasPrefix(words[1], "-") {
		return words[0]
	}
	return strings.Join(words[:min(len(words), 2)], " ")
}

func hours(h float64) string {
	switch {
	case h > 0 && h < 0.01:
		return "<0.01"
	case h > 0 && h < 10:
		return fmt.Sprintf("%.2f", h)
	case h > 0 && h < 1000:
		return fmt.Sprintf("%.1f", h)
	}
	return fmt.Sprintf("%.0f", h)
}

// A task is a row of the list, or a failure.
type task struct {
	ID, Label, Name, Command, Reason, Exit, GPUs, Started, Took, Peak, Log, Tail string

	State dispatch.State
}

func newTask(t *dispatch.TaskStatus, labels map[int64]string, now time.Time) task {
	row := task{
		ID: fmt.Sprintf("line %d", t.Line), Name: plain(t.Name, 60), Command: plain(t.Command, 300),
		State: t.State, Reason: plain(t.Reason, 300), GPUs: text.Ints(t.GPUs), Log: plain(t.Log, 300),
	}
	if t.ID != nil {
		row.ID = strconv.FormatInt(*t.ID, 10)
		row.Label = labels[*t.ID]
	}
	if t.ExitCode != nil {
		row.Exit = strconv.Itoa(*t.ExitCode)
	}
	if row.Reason == "exit status "+row.Exit {
		row.Reason = ""
	}
	if t.Started != nil {
		row.Started = t.Started.In(now.Location()).Format("Jan 2 15:04")
		if t.Ended != nil || t.State == dispatch.Running {
			row.Took = text.Duration(cmp.Or(t.Ended, &now).Sub(*t.Started))
		}
	}
	if t.PeakVRAMMiB != nil {
		row.Peak = text.Size(*t.PeakVRAMMiB * text.MiB)
	}
	return row
}

func newFailure(t *dispatch.TaskStatus, labels map[int64]string, now time.Time) task {
	f := newTask(t, labels, now)
	f.Command = plain(t.Command, 2000)
	f.Tail = tailOf(t.Log, tailLines)
	return f
}

// tailOf returns the last n lines of a log, each cut short.
func tailOf(log string, n int) string {
	lines := text.Tail(log, n)
	for i := range lines {
		lines[i] = text.Clip(lines[i], 500)
	}
	return strings.Join(lines, "\n")
}

// plain shows control characters; the template does the escaping.
func plain(s string, most int) string { return text.Line(text.Clip(s, most)) }
