package tui

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
	"charm.land/lipgloss/v2"
	"github.com/charmbracelet/x/ansi"

	"gpuqueue/dispatch"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

// The terminal's own colours suit a light background as well as a dark one.
var (
	bold    = lipgloss.NewStyle().Bold(true)
	faint   = lipgloss.NewStyle().Faint(true)
	reverse = lipgloss.NewStyle().Reverse(true)
	red     = lipgloss.NewStyle().Foreground(lipgloss.Red)
	green   = lipgloss.NewStyle().Foreground(lipgloss.Green)
	yellow  = lipgloss.NewStyle().Foreground(lipgloss.Yellow)
	cyan    = lipgloss.NewStyle().Foreground(lipgloss.Cyan)
)

func stateStyle(s dispatch.State) lipgloss.Style {
	switch s {
	case dispatch.Running:
		return cyan
	case dispatch.Waiting:
		return yellow
	case dispatch.Done:
		return green
	case dispatch.Failed, dispatch.Lost, dispatch.Invalid:
		return red
	}
	return faint
}

func (m *model) View() tea.View {
	v := tea.NewView(strings.Join(m.lines(), "\n"))
	v.AltScreen = true
	return v
}

// lines draws the screen: never more lines than it has, nor wider ones.
func (m *model) lines() []string {
	if m.width < 30 || m.height < 6 {
		return []string{fit("too small; q quits", m.width)}
	}
	room := m.height - 2
	var body []string
	if t := m.selected(); t != nil && m.zoomed {
		body = slices.Concat([]string{m.rule(title(t), "")}, m.facts(t), m.logPane(t, "log", m.logRoom(t)))
	} else {
		body = m.gpuPane(room * 2 / 5)
		if inLine := screen.InLine(m.status.Waiters, m.now); inLine != "" {
			body = append(body, yellow.Render(fit(" "+inLine, m.width)))
		}
		left := room - len(body)
		forLog := left / 3
		if forLog < 2 {
			forLog = 0
		}
		body = append(body, m.taskPane(left-forLog)...)
		left = room - len(body)
		if t != nil && left >= 2 {
			body = append(body, m.logPane(t, title(t), left-1)...)
		}
	}
	body = append(body, make([]string, room)...)[:room]
	out := slices.Concat([]string{m.header()}, body, []string{m.footer()})
	for i := range out {
		out[i] = ansi.Truncate(out[i], m.width, "")
	}
	return out
}

func (m *model) header() string {
	s := m.status
	state := "runner " + plain(s.Runner)
	style := faint
	switch {
	case m.statusErr != nil:
		state = plain(m.statusErr.Error())
		style = red
	case !m.loaded:
		state = ""
	case s.Paused != "":
		state = "PAUSED" + pauseCause(plain(s.Paused))
		style = yellow.Bold(true)
	case s.Runner == "":
		state = "no runner: nothing starts until you run gpuqueue"
		style = yellow
	case len(s.Limited) > 0:
		state = plain(strings.Join(s.Limited, "; "))
		style = yellow
	case s.Left > 0:
		state = "about " + text.Duration(s.Left) + " left, " + state
		style = lipgloss.NewStyle()
	}
	file := plain(s.File)
	if width(file)+width(state)+12 > m.width && file != "" {
		file = screen.Squeeze(filepath.Base(file), m.width/4)
	}
	left := " " + bold.Render("gpuqueue") + " " + file + "  "
	room := m.width - width(left)
	return left + strings.Repeat(" ", max(0, room-width(state))) + style.Render(ansi.Truncate(state, room, "…"))
}

func (m *model) footer() string {
	switch {
	case m.confirm != nil:
		question := " " + fmt.Sprintf(m.confirm.question, title(m.confirm.task)) + " y/n "
		return red.Reverse(true).Render(question) + " " + screen.Squeeze(plain(m.confirm.task.Command), m.width-width(question)-1)
	case m.notice != "":
		return bold.Render(fit(" "+plain(m.notice), m.width))
	case m.unanswered > 0:
		return " waiting for the queue…"
	}
	pause := "p pause"
	if m.status.Paused != "" {
		pause = "p resume"
	}
	keys := []string{"q quit", "↑↓ choose", "enter log"}
	if m.zoomed {
		keys = []string{"q back", "↑↓ scroll", "G follow"}
	}
	keys = append(keys, labelsFor(m.selected())...)
	keys = append(keys, pause)
	var b strings.Builder
	for _, key := range keys {
		i := strings.LastIndexByte(key, ' ')
		b.WriteString(" " + bold.Render(key[:i]) + faint.Render(key[i:]) + " ")
	}
	return b.String()
}

// rule draws a heading, with a remark at its right end.
func (m *model) rule(heading, remark string) string {
	if remark != "" {
		remark = " " + remark + " ─"
	}
	heading = ansi.Truncate(heading, m.width-width(remark)-3, "…")
	return faint.Render("─ ") + bold.Render(heading) + faint.Render(" "+strings.Repeat("─", max(0, m.width-width(heading+remark)-3))+remark)
}

// facts tells in full what a task's row has to cut, in half the screen at most.
func (m *model) facts(t *dispatch.TaskStatus) []string {
	var out []string
	for _, line := range m.wrap(note(t, m.now)) {
		out = append(out, stateStyle(t.State).Render(line))
	}
	out = append(out, m.wrap("$ "+plain(t.Command))...)
	for _, warning := range t.Warnings {
		out = append(out, m.wrap("warning: "+plain(warning))...)
	}
	if t.Dir != "" {
		out = append(out, m.wrap("in "+plain(t.Dir))...)
	}
	return out[:min(len(out), m.height/2-1)]
}

func (m *model) logRoom(t *dispatch.TaskStatus) int { return m.height - 4 - len(m.facts(t)) }

// logRows is the task's log, wrapped when it has the screen and else a row to a line.
func (m *model) logRows(t *dispatch.TaskStatus) []string {
	if m.log.path != t.Log {
		return nil
	}
	if !m.zoomed {
		return m.log.lines
	}
	return m.wrap(strings.Join(m.log.lines, "\n"))
}

func (m *model) logPane(t *dispatch.TaskStatus, heading string, lines int) []string {
	rows := m.logRows(t)
	if !m.zoomed && (sectionOf(t) == waiting || t.Log == "") {
		facts := m.facts(t)
		return append([]string{m.rule(heading, "")}, facts[:min(len(facts), lines)]...)
	}
	remark := screen.Squeeze(plain(t.Log), m.width/2)
	if m.back > 0 {
		remark = text.Count(m.back, "line") + " below"
	}
	out := []string{m.rule(heading, remark)}
	if len(m.log.lines) == 0 && m.log.path == t.Log {
		return append(out, faint.Render("(no output)"))
	}
	end := max(0, len(rows)-m.back)
	for _, row := range rows[clamp(end-lines, end):end] {
		out = append(out, ansi.Truncate(row, m.width, "…"))
	}
	return out
}

func (m *model) wrap(s string) []string {
	return strings.Split(ansi.Hardwrap(s, m.width, true), "\n")
}

// plain makes the user's text safe to draw, and a megabyte of it quick.
func plain(s string) string { return text.Line(text.Clip(s, 2000)) }

func width(s string) int { return lipgloss.Width(s) }

// fit cuts or pads s to w columns.
func fit(s string, w int) string {
	if w <= 0 {
		return ""
	}
	s = ansi.Truncate(s, w, "…")
	return s + strings.Repeat(" ", max(0, w-width(s)))
}

// pauseCause follows the word PAUSED, which most reasons start with themselves.
func pauseCause(reason string) string {
	if rest, ok := strings.CutPrefix(reason, "paused"); ok {
		return rest
	}
	return ": " + reason
}
