package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

const (
	// Attempts shorter than this share of the timeline, two pixels or so, merge with their neighbours.
	grain = 500
	// Past this many lanes in a row, bars are drawn over each other.
	mostLanes = 12

	unknownRow = math.MaxInt - 1
	cpuRow     = math.MaxInt
)

type timeline struct {
	Span  string
	Ticks []tick
	Rows  []row

	from, to time.Time
}

type tick struct {
	At    float64
	Label string
}

// A row is one GPU. Tasks that shared it lie in lanes of their own.
type row struct {
	Name  string
	Busy  string // the share of the timeline in which it ran anything
	Lanes [][]bar
}

// A bar is one attempt, or several that are too short to tell apart. Places are percentages.
type bar struct {
	Left, Width  float64
	Failed       float64 // how much of a merged bar is drawn as failed
	State        dispatch.State
	Label, Title string

	first         *dispatch.Attempt
	end           time.Time
	count, failed int
}

// newTimeline lays out runs, which are in order of their starts.
func newTimeline(runs []dispatch.Attempt, byID map[int64]*dispatch.TaskStatus) timeline {
	if len(runs) == 0 {
		return timeline{}
	}
	t := timeline{from: runs[0].Started, to: runs[0].Started.Add(time.Second)}
	byRow := map[int][]*dispatch.Attempt{}
	for i := range runs {
		a := &runs[i]
		t.to = later(t.to, a.Ended)
		rows := a.GPUs
		if a.Count == 0 {
			rows = []int{cpuRow}
		} else if len(rows) == 0 {
			rows = []int{unknownRow}
		}
		for _, r := range rows {
			byRow[r] = append(byRow[r], a)
		}
	}
	t.Span = fmt.Sprintf("%s to %s (%s)", t.from.Format("Jan 2 15:04"), t.to.Format("Jan 2 15:04"), text.Duration(t.to.Sub(t.from)))
	t.Ticks = t.ticks()
	for _, index := range slices.Sorted(maps.Keys(byRow)) {
		r := row{Lanes: t.lanes(byRow[index])}
		switch index {
		case cpuRow:
			r.Name = "no GPU"
		case unknownRow:
			r.Name = "cluster"
		default:
			r.Name = fmt.Sprintf("GPU %d", index)
			r.Busy = fmt.Sprintf("%.0f%%", t.share(busy(byRow[index])))
		}
		for _, lane := range r.Lanes {
			for i := range lane {
				t.finishBar(&lane[i], byID[lane[i].first.Task])
			}
		}
		t.Rows = append(t.Rows, r)
	}
	return t
}

// lanes puts each attempt in the first lane that is free, else in the one that frees soonest.
func (t timeline) lanes(runs []*dispatch.Attempt) [][]bar {
	var lanes [][]bar
	short := t.to.Sub(t.from) / grain
	end := func(lane []bar) time.Time { return lane[len(lane)-1].end }
	for _, a := range runs {
		b := bar{first: a, end: a.Ended, count: 1}
		if bad(a.State) {
			b.failed = 1
		}
		i := slices.IndexFunc(lanes, func(lane []bar) bool { return !end(lane).After(a.Started) })
		if i < 0 && len(lanes) < mostLanes {
			lanes = append(lanes, []bar{b})
			continue
		}
		crowded := i < 0
		if crowded {
			i = 0
			for j := range lanes {
				if end(lanes[j]).Before(end(lanes[i])) {
					i = j
				}
			}
		}
		last := &lanes[i][len(lanes[i])-1]
		if a.Started.Sub(last.first.Started) < short && (crowded || a.Ended.Sub(a.Started) < short) {
			last.end = later(last.end, a.Ended)
			last.count++
			last.failed += b.failed
		} else {
			lanes[i] = append(lanes[i], b)
		}
	}
	return lanes
}

// finishBar gives a bar its place, its label and its title.
func (t timeline) finishBar(b *bar, task *dispatch.TaskStatus) {
	a := b.first
	b.Left = t.share(a.Started.Sub(t.from))
	b.Width = t.share(b.end.Sub(a.Started))
	b.State = a.State
	when := fmt.Sprintf("%s for %s", a.Started.Format("Jan 2 15:04:05"), text.Duration(b.end.Sub(a.Started)))
	if b.count > 1 {
		b.State = "many"
		b.Title = fmt.Sprintf("%d attempts, %d failed\n%s", b.count, b.failed, when)
		if b.failed > 0 { // one in a thousand still shows
			b.Failed = max(12, percent(float64(b.failed), float64(b.count)))
		}
		return
	}
	name := fmt.Sprint(a.Task)
	command := ""
	if task != nil {
		command = "\n" + plain(task.Command, 160)
		if task.Name != "" {
			name += " " + plain(task.Name, 40)
		}
	}
	if b.Width >= 2 {
		b.Label = name
	}
	b.Title = fmt.Sprintf("task %s, attempt %d: %s\n%s on %s%s", name, a.Number, a.State, when, text.Count(a.Count, "GPU"), command)
}

// busy is the time in which any of runs was running.
func busy(runs []*dispatch.Attempt) (total time.Duration) {
	var until time.Time
	for _, a := range runs {
		if a.Ended.After(until) {
			total += a.Ended.Sub(later(until, a.Started))
			until = a.Ended
		}
	}
	return total
}

// ticks marks about eight round times, by the clock on the wall.
func (t timeline) ticks() []tick {
	const day = 24 * 3600
	least := int(t.to.Sub(t.from).Seconds())/8 + 1
	step := (least/day + 1) * day
	steps := []int{1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 2 * 3600, 3 * 3600, 6 * 3600, 12 * 3600}
	if i, _ := slices.BinarySearch(steps, least); i < len(steps) {
		step = steps[i]
	}
	var ticks []tick
	year, month, date := t.from.Date()
	hour, minute, _ := t.from.Clock()
	for second := (hour*3600 + minute*60) / step * step; ; second += step {
		at := time.Date(year, month, date, 0, 0, second, 0, t.from.Location())
		layout := "15:04"
		switch {
		case at.After(t.to):
			return ticks
		case at.Before(t.from):
			continue
		case step < 60:
			layout = "15:04:05"
		case second%day == 0:
			layout = "Jan 2"
		}
		ticks = append(ticks, tick{t.share(at.Sub(t.from)), at.Format(layout)})
	}
}

func (t timeline) share(d time.Duration) float64 {
	return percent(d.Seconds(), t.to.Sub(t.from).Seconds())
}

func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return math.Round(part/whole*1e4) / 100
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
