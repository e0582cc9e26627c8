package screen

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

var stateColours = map[dispatch.State]ansi.BasicColor{
	dispatch.Running: ansi.Cyan, dispatch.Done: ansi.Green, dispatch.Failed: ansi.Red, dispatch.Lost: ansi.Red,
	dispatch.Invalid: ansi.Red, dispatch.Skipped: ansi.Yellow,
}

// ColourOf is the colour of a state's name.
func ColourOf(state dispatch.State) ansi.BasicColor { return stateColours[state] }

// Status is what `gpuqueue status` prints.
func (s Screen) Status(status dispatch.Status, view dispatch.View, now time.Time) string {
	header := []string{"ID", "STATE", "GPUS", "TIME", "NAME", "COMMAND"}
	// What has ended comes first, so that it is what scrolls off a short screen.
	tasks := slices.SortedStableFunc(slices.Values(status.Tasks), func(a, b dispatch.TaskStatus) int {
		return cmp.Or(cmp.Compare(tableOrder[a.State], tableOrder[b.State]), cmp.Compare(a.Place, b.Place))
	})
	var rows []Row
	hidden := status.Counts[dispatch.Waiting] + status.Counts[dispatch.Invalid]
	for i, t := range tasks {
		r := statusRow(t, now, len(tasks) <= 200)
		sameAsAbove := i > 0 && r.Remark == rows[i-1].Remark && t.State == tasks[i-1].State
		r.Known = r.Remark == status.Paused || sameAsAbove
		rows = append(rows, r)
		if t.State == dispatch.Waiting || t.State == dispatch.Invalid {
			hidden--
		}
	}
	if !slices.ContainsFunc(tasks, func(t dispatch.TaskStatus) bool { return t.Name != "" }) {
		header = slices.Delete(header, 4, 5)
		for i := range rows {
			rows[i].Cells = slices.Delete(rows[i].Cells, 4, 5)
		}
	}
	out := s.Table(header, rows)
	if view.Waiting > 0 && hidden > 0 {
		out += fmt.Sprintf("and %d more in the queue; --all shows them\n", hidden)
	}
	if out != "" {
		out += "\n"
	}
	return out + s.statusFooter(status)
}

var tableOrder = map[dispatch.State]int{dispatch.Running: 1, dispatch.Waiting: 2, dispatch.Invalid: 3}

// statusRow adds the last line of a failed task's log if asked, which costs a read.
func statusRow(t dispatch.TaskStatus, now time.Time, lastWords bool) Row {
	gpus := text.Ints(t.GPUs)
	took := ""
	reason := t.Reason
	if t.Started != nil {
		took = text.Duration(cmp.Or(t.Ended, &now).Sub(*t.Started))
	}
	switch {
	case t.State == dispatch.Invalid:
		gpus = ""
		reason = fmt.Sprintf("line %d: %s", t.Line, reason)
	case t.State == dispatch.Waiting:
		gpus = fmt.Sprintf("(%d)", t.WantGPUs)
	case t.State == dispatch.Failed && lastWords:
		if last := strings.TrimSpace(strings.Join(text.Tail(t.Log, 1), "")); last != "" {
			reason += ": " + text.Clip(last, 120)
		}
	case reason == string(t.State):
		reason = ""
	}
	cells := []string{strconv.FormatInt(*t.ID, 10), string(t.State), cmp.Or(gpus, "-"), cmp.Or(took, "-"), text.Clip(cmp.Or(t.Name, "-"), 24), t.Command}
	return Row{Cells: cells, Colour: ColourOf(t.State), Remark: reason}
}

func (s Screen) statusFooter(status dispatch.Status) string {
	summary := dispatch.Summary(status.Counts)
	if summary == dispatch.Summary(nil) && len(status.Tasks) > 0 {
		summary += " in this run"
	}
	if status.Left > 0 && status.Paused == "" {
		summary += ", about " + text.Duration(status.Left) + " left"
	}
	runner := "no runner is up"
	if status.Runner != "" {
		runner = "run by " + status.Runner
	}
	out := ""
	for _, line := range append([]string{status.File + ": " + runner, summary, status.Paused}, status.SetAside...) {
		if line != "" {
			out += s.Hang("", text.Line(line)) + "\n"
		}
	}
	return out
}
