package tui

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

// gpuPane gives each GPU a line where there is room, and else sets them in columns.
func (m *model) gpuPane(lines int) []string {
	if m.gpuErr != nil {
		return []string{yellow.Render(fit(" GPUs: "+plain(m.gpuErr.Error()), m.width))}
	}
	if len(m.gpus) == 0 || lines < 1 {
		return nil
	}
	const narrowest = 13
	columns := min((len(m.gpus)+lines-1)/lines, max(1, m.width/narrowest))
	lines = min(lines, (len(m.gpus)+columns-1)/columns)
	w := m.width / columns
	nameWidth := 0
	for _, g := range m.gpus {
		nameWidth = max(nameWidth, width(modelName(g)))
	}
	out := make([]string, lines)
	for i, g := range m.gpus {
		if left := len(m.gpus) - i; i == lines*columns-1 && left > 1 {
			out[i%lines] += fit(fmt.Sprintf(" +%d more", left), w)
			break
		}
		out[i%lines] += gpuCell(g, w, nameWidth)
	}
	return out
}

func modelName(g gpustate.GPU) string {
	return strings.TrimPrefix(strings.TrimPrefix(plain(g.Name), "NVIDIA "), "GeForce ")
}

// gpuCell draws g in w columns. As they run short, the model goes first, and who is on it last.
func gpuCell(g gpustate.GPU, w, nameWidth int) string {
	memory := 0.0
	used := "-"
	load := "-"
	if g.Total > 0 {
		memory = float64(g.Used) / float64(g.Total)
		used = fmt.Sprintf("%.0f/%.0fG", float64(g.Used)/float64(text.GiB), float64(g.Total)/float64(text.GiB))
	}
	if g.Load >= 0 {
		load = strconv.Itoa(int(math.Round(100*g.Load))) + "%"
	}
	s := bold.Render(fmt.Sprintf("%2d ", g.Index))
	switch {
	case w >= 76:
		bars := min(5+(w-76)/8, 24)
		s += fit(modelName(g), min(nameWidth, 10+(w-76)/4)) + faint.Render(" mem ") + bar(memory, bars) +
			fmt.Sprintf(" %-8s", used) + faint.Render(" load ") + bar(g.Load, bars) + fmt.Sprintf(" %-4s ", load)
	case w >= 38:
		bars := 3 + (w-38)/6
		s += faint.Render("m") + bar(memory, bars) + faint.Render(" l") + bar(g.Load, bars) + fmt.Sprintf(" %-4s ", load)
	default:
		s += bar(memory, 2) + " "
	}
	who := screen.Who(g)
	style := yellow
	switch {
	case g.Idle():
		who = ""
		style = green
	case g.State == gpustate.Unavailable:
		who = ""
		style = red
	case g.State == gpustate.Excluded:
		who = strings.TrimSuffix("excluded; "+who, "; ")
		style = faint
	case g.State != gpustate.Occupied && len(g.Claims) == 0:
		who = ""
	case g.Mine:
		style = cyan
	}
	return s + style.Render(fit(cmp.Or(who, screen.Verdict(g)), w-width(s)-1)) + " "
}

// bar fills a share of w columns, in halves. Its two parts differ without colour too.
func bar(share float64, w int) string {
	halves := clamp(int(math.Round(share*float64(2*w))), 2*w)
	style := green
	if share >= 0.8 {
		style = red
	} else if share >= 0.1 {
		style = yellow
	}
	return style.Render(strings.Repeat("█", halves/2)+strings.Repeat("▌", halves%2)) + faint.Render(strings.Repeat("░", w-(halves+1)/2))
}
