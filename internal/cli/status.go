package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// A taskList is what `status --json` and `check --json` print.
type taskList struct {
	Tasks []dispatch.TaskStatus `json:"tasks"`
}

func statusCommand(s *settings) *cobra.Command {
	var all, asJSON bool
	show := func(status dispatch.Status, view dispatch.View) error {
		if asJSON {
			return printJSON(taskList{status.Tasks})
		}
		return emit(statusText(status, view, time.Now()))
	}
	c := withTasks(s, &cobra.Command{
		Use:   "status [TASK...]",
		Short: "Show tasks, why each waits, and the time left",
		Long:  "Show the running tasks, the next to start with the reason why each waits,\nand the last to end.",
		Example: `  gpuqueue status
  gpuqueue status --state failed --since 1d
  gpuqueue status --all --json`,
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		view := dispatch.View{}
		unchosen := !all && chosen.Empty()
		switch {
		case unchosen && asJSON:
			view.Ended = 50
		case unchosen && isTerminal(os.Stdout):
			view = dispatch.View{Waiting: 8, Ended: 5}
		case unchosen:
			view = dispatch.View{Waiting: 15, Ended: 10}
		}
		status, err := client.Status(chosen, view)
		if err != nil {
			return err
		}
		return show(status, view)
	})
	// Before a first task there is no default file, which is an empty queue and no mistake.
	run := c.RunE
	c.RunE = func(c *cobra.Command, args []string) error {
		var missing missingFile
		if err := run(c, args); !errors.As(err, &missing) || s.File != "" || len(args) > 0 {
			return err
		}
		tell("%v", missing)
		return show(dispatch.Status{File: string(missing), Tasks: []dispatch.TaskStatus{}}, dispatch.View{})
	}
	c.Flags().BoolVar(&all, "all", false, "show every task")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

var stateColours = map[dispatch.State]ansi.BasicColor{
	dispatch.Running: ansi.Cyan, dispatch.Done: ansi.Green, dispatch.Failed: ansi.Red, dispatch.Lost: ansi.Red,
	dispatch.Invalid: ansi.Red, dispatch.Skipped: ansi.Yellow,
}

func statusText(status dispatch.Status, view dispatch.View, now time.Time) string {
	header := []string{"ID", "STATE", "GPUS", "TIME", "NAME", "COMMAND"}
	// What has ended comes first, so that it is what scrolls off a short screen.
	tasks := slices.SortedStableFunc(slices.Values(status.Tasks), func(a, b dispatch.TaskStatus) int {
		return cmp.Or(cmp.Compare(tableOrder[a.State], tableOrder[b.State]), cmp.Compare(a.Place, b.Place))
	})
	var rows []row
	hidden := status.Counts[dispatch.Waiting] + status.Counts[dispatch.Invalid]
	for i, t := range tasks {
		r := statusRow(t, now, len(tasks) <= 200)
		sameAsAbove := i > 0 && r.remark == rows[i-1].remark && t.State == tasks[i-1].State
		r.known = r.remark == status.Paused || sameAsAbove
		rows = append(rows, r)
		if t.State == dispatch.Waiting || t.State == dispatch.Invalid {
			hidden--
		}
	}
	if !slices.ContainsFunc(tasks, func(t dispatch.TaskStatus) bool { return t.Name != "" }) {
		header = slices.Delete(header, 4, 5)
		for i := range rows {
			rows[i].cells = slices.Delete(rows[i].cells, 4, 5)
		}
	}
	out := table(header, rows)
	if view.Waiting > 0 && hidden > 0 {
		out += fmt.Sprintf("and %d more in the queue; --all shows them\n", hidden)
	}
	if out != "" {
		out += "\n"
	}
	return out + statusFooter(status)
}

var tableOrder = map[dispatch.State]int{dispatch.Running: 1, dispatch.Waiting: 2, dispatch.Invalid: 3}

// statusRow adds the last line of a failed task's log if asked, which costs a read.
func statusRow(t dispatch.TaskStatus, now time.Time, lastWords bool) row {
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
	return row{cells: cells, colour: stateColours[t.State], remark: reason}
}

func statusFooter(status dispatch.Status) string {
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
			out += hang("", text.Line(line)) + "\n"
		}
	}
	return out
}
