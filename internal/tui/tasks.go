package tui

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/params"
	reasons "gpuqueue/internal/reason"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

// Each section has rows of its own, so that no number of tasks in one hides another.
const (
	running = iota
	waiting
	ended
	sections
)

func sectionOf(t *dispatch.TaskStatus) int {
	switch t.State {
	case dispatch.Running:
		return running
	case dispatch.Waiting, dispatch.Invalid:
		return waiting
	}
	return ended
}

// arrange orders tasks by section, with invalid tasks, the next to start and the latest ends at the top of theirs.
func arrange(tasks []dispatch.TaskStatus) []*dispatch.TaskStatus {
	rows := make([]*dispatch.TaskStatus, len(tasks))
	for i := range tasks {
		rows[i] = &tasks[i]
	}
	rank := func(t *dispatch.TaskStatus) int64 {
		switch {
		case t.State == dispatch.Invalid:
			return -1
		case sectionOf(t) == ended && t.Ended != nil:
			return -t.Ended.UnixMicro()
		}
		return int64(t.Place)
	}
	slices.SortStableFunc(rows, func(a, b *dispatch.TaskStatus) int {
		return cmp.Or(sectionOf(a)-sectionOf(b), cmp.Compare(rank(a), rank(b)))
	})
	return rows
}

func (m *model) bounds(section int) (start, end int) {
	from := func(s int) int {
		return sort.Search(len(m.rows), func(i int) bool { return sectionOf(m.rows[i]) >= s })
	}
	return from(section), from(section + 1)
}

// share deals out lines: to each section a heading and a row, starting with the
// cursor's, and then rows in turn.
func (m *model) share(lines int) (rows [sections]int) {
	first := sectionOf(m.selected())
	for before := -1; before != lines; {
		before = lines
		for turn := range sections {
			s := turn
			cost := 1
			if rows[first] == 0 || rows[turn] == 0 {
				cost = 2
			}
			if rows[first] == 0 {
				s = first
			}
			if start, end := m.bounds(s); rows[s] < end-start && cost <= lines {
				rows[s]++
				lines -= cost
			}
		}
	}
	return rows
}

func (m *model) taskPane(lines int) []string {
	switch {
	case !m.loaded:
		return []string{m.rule("tasks", ""), faint.Render(" reading the queue…")}
	case len(m.rows) == 0:
		return []string{m.rule("tasks", ""), " No tasks. Queue one with: gpuqueue add -- python train.py"}
	}
	idWidth := 2
	for _, t := range m.rows {
		if t.ID != nil {
			idWidth = max(idWidth, len(strconv.FormatInt(*t.ID, 10)))
		}
	}

	// A sweep may be spread over all sections, so its labels come from all the rows in sight.
	counts := m.share(lines)
	var inSight []dispatch.TaskStatus
	for s, count := range counts {
		for _, t := range m.rows[m.top(s, count):][:count] {
			inSight = append(inSight, *t)
		}
	}
	labels := screen.Labels(inSight)

	var out []string
	for s, count := range counts {
		if count == 0 {
			continue
		}
		start, end := m.bounds(s)
		top := m.top(s, count)
		place := ""
		if count < end-start {
			place = fmt.Sprintf("%d-%d of %d", top-start+1, top-start+count, end-start)
		}
		out = append(out, m.rule(m.heading(s, end-start), place))
		out = append(out, m.taskRows(top, labels[:count], idWidth)...)
		labels = labels[count:]
	}
	return out
}

// top is the first of the rows that a section shows.
func (m *model) top(section, count int) int {
	start, end := m.bounds(section)
	if start <= m.cursor && m.cursor < end {
		return start + clamp(m.cursor-start-count/2, end-start-count)
	}
	return start
}

func (m *model) heading(section, tasks int) string {
	var parts []string
	for _, state := range [sections][]dispatch.State{
		running: {dispatch.Running},
		waiting: {dispatch.Waiting, dispatch.Invalid},
		ended:   {dispatch.Done, dispatch.Failed, dispatch.Lost, dispatch.Skipped, dispatch.Cancelled},
	}[section] {
		if n := m.status.Counts[state]; n > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", n, state))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), fmt.Sprintf("%d %s", tasks, [...]string{"running", "waiting", "ended"}[section]))
}

func (m *model) taskRows(top int, labels []params.Label, idWidth int) []string {
	count := len(labels)
	rows := m.rows[top : top+count]
	notes := make([]string, count)
	whatWidth := 0
	noteWidth := 0
	for i, t := range rows {
		notes[i] = screen.Join(": ", note(t, m.now), plain(t.LastLine))
		whatWidth = max(whatWidth, width(what(t, labels[i], m.width)))
		noteWidth = max(noteWidth, width(notes[i]))
	}
	room := m.width - idWidth - 6
	noteWidth = min(noteWidth, max(room/2, room-whatWidth))
	out := make([]string, count)
	for i, t := range rows {
		id := "-"
		if t.ID != nil {
			id = strconv.FormatInt(*t.ID, 10)
		}
		left := fmt.Sprintf(" %*s  %s  ", idWidth, id, fit(what(t, labels[i], room-noteWidth), room-noteWidth))
		if right := fit(notes[i], noteWidth); top+i == m.cursor {
			out[i] = reverse.Render(">" + left + right)
		} else {
			out[i] = " " + left + stateStyle(t.State).Render(right)
		}
	}
	return out
}

// what says in w columns which task this is.
func what(t *dispatch.TaskStatus, label params.Label, w int) string {
	name := ""
	if t.Name != "" {
		name = "[" + plain(text.Clip(t.Name, max(4, min(24, w/3)))) + "] "
	}
	return name + screen.Labelled(label, plain(t.Command), w-width(name))
}

// note says how a task stands: where it runs, why it waits or how it ended.
func note(t *dispatch.TaskStatus, now time.Time) string {
	var parts []string
	reason := plain(t.Reason)
	switch t.State {
	case dispatch.Waiting:
		return cmp.Or(reason, "waiting")
	case dispatch.Running:
		if len(t.GPUs) > 0 {
			parts = append(parts, "GPU "+text.Ints(t.GPUs))
		}
		if t.Started != nil {
			parts = append(parts, text.Duration(now.Sub(*t.Started)))
		}
		if t.Attempts > 1 {
			parts = append(parts, fmt.Sprintf("attempt %d", t.Attempts))
		}
		parts = append(parts, screen.Going(t))
	default:
		state := string(t.State)
		if t.State == dispatch.Failed && t.ExitCode != nil && !screen.NamesCause(t) {
			state += fmt.Sprintf(" (exit %d)", *t.ExitCode)
			if t.ReasonCode == string(reasons.CodeExitStatus) {
				reason = "" // it would say the same
			}
		}
		if date := screen.DateIfOld(t, now); date != "" {
			state += " " + date
		} else if t.Ended != nil {
			state += " " + text.Duration(now.Sub(*t.Ended)) + " ago"
		}
		parts = append(parts, state)
	}
	return screen.Join(", ", append(parts, reason)...)
}

func title(t *dispatch.TaskStatus) string {
	s := fmt.Sprintf("line %d", t.Line)
	if t.ID != nil {
		s = fmt.Sprintf("task %d", *t.ID)
	}
	if t.Name != "" {
		s += " (" + plain(text.Clip(t.Name, 24)) + ")"
	}
	return s
}
