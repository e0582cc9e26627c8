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
	reasons "gpuqueue/internal/reason"
	"gpuqueue/internal/results"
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
	header := []string{"ID", "STATE", "GPUS", "TIME", "ENDED", "NAME", "COMMAND"}
	// What has ended comes first, so that it is what scrolls off a short screen.
	tasks := slices.SortedStableFunc(slices.Values(status.Tasks), func(a, b dispatch.TaskStatus) int {
		return cmp.Or(cmp.Compare(tableOrder[a.State], tableOrder[b.State]), cmp.Compare(a.Place, b.Place))
	})
	var rows []Row
	hidden := status.Counts[dispatch.Waiting] + status.Counts[dispatch.Invalid]
	for i, t := range tasks {
		r := statusRow(t, now, len(tasks) <= 200)
		sameAsAbove := i > 0 && r.Remark == rows[i-1].Remark && t.State == tasks[i-1].State
		r.Known = r.Remark == status.Paused || slices.Contains(status.Limited, r.Remark) || sameAsAbove
		rows = append(rows, r)
		if t.State == dispatch.Waiting || t.State == dispatch.Invalid {
			hidden--
		}
	}
	if s.IsTerminal() {
		for i, label := range Labels(tasks) {
			rows[i].Label = label
		}
	}
	if !slices.ContainsFunc(tasks, func(t dispatch.TaskStatus) bool { return t.Name != "" }) {
		header = dropColumn("NAME", header, rows)
	}
	if !s.IsTerminal() || !slices.ContainsFunc(tasks, func(t dispatch.TaskStatus) bool { return DateIfOld(&t, now) != "" }) {
		header = dropColumn("ENDED", header, rows)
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

// dropColumn takes a column out of the rows, and returns the header without it.
func dropColumn(heading string, header []string, rows []Row) []string {
	at := slices.Index(header, heading)
	for i := range rows {
		rows[i].Cells = slices.Delete(rows[i].Cells, at, at+1)
	}
	return slices.Delete(header, at, at+1)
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
	case t.State == dispatch.Failed && lastWords && !NamesCause(&t):
		if last := strings.TrimSpace(strings.Join(text.Tail(t.Log, 1), "")); last != "" {
			reason += ": " + text.Clip(last, 120)
		}
	case reason == string(t.State):
		reason = ""
	}
	cells := []string{
		strconv.FormatInt(*t.ID, 10), string(t.State), cmp.Or(gpus, "-"), cmp.Or(took, "-"),
		cmp.Or(DateIfOld(&t, now), "-"), text.Clip(cmp.Or(t.Name, "-"), 24), t.Command,
	}
	return Row{Cells: cells, Colour: ColourOf(t.State), Remark: reason, News: Join(": ", Going(&t), t.LastLine)}
}

// NamesCause reports whether a failure's reason says more than its exit status, as with a line from its log.
func NamesCause(t *dispatch.TaskStatus) bool {
	exited := t.ReasonCode == string(reasons.CodeExitStatus) && t.ExitCode != nil
	return exited && t.Reason != reasons.ExitStatus{Status: *t.ExitCode}.String()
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
	lines := slices.Concat([]string{status.File + ": " + runner, summary, status.Paused}, status.Limited, status.SetAside, learnedNotes(status.Tasks))
	return s.paragraphs(append(lines, InLine(status.Waiters, time.Now()), results.CodeNote(status.Tasks)))
}
