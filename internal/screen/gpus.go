package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"
)

// GPUs is what `gpuqueue gpus` prints.
func (s Screen) GPUs(survey gpustate.Survey) string {
	var rows []Row
	for _, g := range survey.GPUs {
		memory := "-"
		load := "-"
		if g.Total > 0 {
			memory = text.Size(g.Used) + "/" + text.Size(g.Total)
		}
		if g.Load >= 0 {
			load = fmt.Sprintf("%.0f%%", 100*g.Load)
		}
		r := Row{Cells: []string{strconv.Itoa(g.Index), "idle", g.Name, memory, load, cmp.Or(Who(g), "-")}, Colour: ansi.Green}
		if !g.Idle() {
			r.Cells[1] = "busy"
			r.Colour = ansi.Yellow
			r.Remark = Verdict(g)
			r.Known = g.State == gpustate.Quiet // claimed, and the row says by whom
		}
		if g.State == gpustate.Unavailable || g.State == gpustate.Excluded {
			r.Cells[1] = "off"
			r.Colour = ansi.Red
		}
		rows = append(rows, r)
	}
	out := s.Table([]string{"GPU", "STATE", "MODEL", "MEMORY", "LOAD", "WHO"}, rows)
	if inLine := InLine(survey.Waiters, time.Now()); inLine != "" {
		out += "\n" + s.Hang("", inLine) + "\n"
	}
	return out
}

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
		o.borrowed = o.borrowed || c.Loan.Borrowed
		o.inClaims += max(0, c.Used)
		if c.Task > 0 && c.Queue != gpurule.ForegroundTag {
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
	claimed, borrowed     bool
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
	if o.borrowed {
		s += " borrowed"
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
