package tui

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"
)

// ForegroundTag stands where a queue's tag does, in the claims of `run` and `doctor`. Their task number is a process id.
const ForegroundTag = gpurule.ForegroundTag

// Who says who is on g, as "ana task 12 (20G), bo pid 4242 (8G)", or "" if nobody is.
func Who(g gpustate.GPU) string {
	var users []*occupant
	of := func(name string) *occupant {
		name = cmp.Or(text.Line(name), "unknown user")
		if i := slices.IndexFunc(users, func(o *occupant) bool { return o.name == name }); i >= 0 {
			return users[i]
		}
		users = append(users, &occupant{name: name})
		return users[len(users)-1]
	}
	for _, c := range g.Claims {
		o := of(c.User)
		o.claimed = true
		o.inClaims += max(0, c.Used)
		if c.Task > 0 && c.Queue != ForegroundTag {
			o.tasks = append(o.tasks, int(c.Task))
		}
	}
	// Displays come last: they keep nobody off the GPU.
	for _, graphics := range []bool{false, true} {
		for _, p := range g.Processes {
			if p.Graphics != graphics {
				continue
			}
			o := of(p.User)
			o.inProcesses += max(0, p.Memory)
			if !graphics {
				o.pids = append(o.pids, p.PID)
			}
		}
	}
	parts := make([]string, len(users))
	for i, o := range users {
		parts[i] = o.String()
	}
	return strings.Join(parts, ", ")
}

// An occupant is one user's share of a GPU. Their claims and their processes tell of the same memory.
type occupant struct {
	name                  string
	claimed               bool
	tasks, pids           []int
	inClaims, inProcesses int64
}

func (o *occupant) String() string {
	s := o.name
	switch {
	case len(o.tasks) > 1:
		s += " tasks " + text.Ints(o.tasks)
	case len(o.tasks) == 1:
		s += " task " + text.Ints(o.tasks)
	case len(o.pids) > 1:
		s += fmt.Sprintf(" %d processes", len(o.pids))
	case len(o.pids) == 1:
		s += " pid " + text.Ints(o.pids)
	case !o.claimed:
		s += " display"
	}
	if memory := max(o.inClaims, o.inProcesses); memory > 0 {
		s += " (" + text.Size(memory) + ")"
	}
	return s
}

// Verdict says "idle", or why a task cannot have g to itself.
func Verdict(g gpustate.GPU) string {
	switch {
	case g.Idle():
		return "idle"
	case g.State == gpustate.Quiet:
		var users []string
		for _, c := range g.Claims {
			if user := cmp.Or(text.Line(c.User), "unknown user"); !slices.Contains(users, user) {
				users = append(users, user)
			}
		}
		return "claimed by " + strings.Join(users, ", ")
	}
	return cmp.Or(text.Line(g.Reason), "busy")
}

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
	who := Who(g)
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
	return s + style.Render(fit(cmp.Or(who, Verdict(g)), w-width(s)-1)) + " "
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
