package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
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
	c := s.withTasks(&cobra.Command{
		Use:   "status [TASK...]",
		Short: "Show tasks, why each waits, and the time left",
		Long:  "Show the running tasks, the next to start with the reason why each waits,\nand the last to end.",
		Example: `  gpuqueue status
  gpuqueue status --state failed --since 1d
  gpuqueue status --all --json`,
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		view := dispatch.View{Waiting: 15, Ended: 10}
		if all || !chosen.Empty() {
			view = dispatch.View{}
		} else if asJSON {
			view = dispatch.View{Ended: 50}
		}
		status, err := client.Status(chosen, view)
		if err != nil {
			return err
		} else if asJSON {
			return printJSON(taskList{status.Tasks})
		}
		printStatus(status, view, time.Now())
		return nil
	})
	c.Flags().BoolVar(&all, "all", false, "show every task")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

var stateColours = map[dispatch.State]ansi.BasicColor{
	dispatch.Running: ansi.Cyan, dispatch.Done: ansi.Green, dispatch.Failed: ansi.Red, dispatch.Lost: ansi.Red,
	dispatch.Invalid: ansi.Red, dispatch.Skipped: ansi.Yellow,
}

func printStatus(status dispatch.Status, view dispatch.View, now time.Time) {
	header := []string{"ID", "STATE", "GPUS", "TIME", "NAME", "COMMAND"}
	named := slices.ContainsFunc(status.Tasks, func(t dispatch.TaskStatus) bool { return t.Name != "" })
	var rows []row
	hidden := status.Counts[dispatch.Waiting] + status.Counts[dispatch.Invalid]
	for _, t := range status.Tasks {
		gpus, took, reason := text.Ints(t.GPUs), "", t.Reason
		if t.Started != nil {
			took = text.Duration(cmp.Or(t.Ended, &now).Sub(*t.Started))
		}
		if t.State == dispatch.Invalid {
			reason = fmt.Sprintf("line %d: %s", t.Line, reason)
		}
		if t.State == dispatch.Waiting || t.State == dispatch.Invalid {
			gpus = fmt.Sprintf("(%d)", t.WantGPUs)
			hidden--
		}
		cells := []string{strconv.FormatInt(*t.ID, 10), string(t.State), cmp.Or(gpus, "-"), cmp.Or(took, "-"), text.Clip(cmp.Or(t.Name, "-"), 24), t.Command}
		if !named {
			cells = slices.Delete(cells, 4, 5)
		}
		rows = append(rows, row{cells: cells, colour: stateColours[t.State], remark: reason})
	}
	if !named {
		header = slices.Delete(header, 4, 5)
	}
	if len(rows) > 0 {
		printTable(header, rows)
		if view.Waiting > 0 && hidden > 0 {
			fmt.Printf("and %d more in the queue; --all shows them\n", hidden)
		}
		fmt.Println()
	}
	summary := fmt.Sprintf("%s: %s", status.File, dispatch.Summary(status.Counts))
	if status.Left > 0 {
		summary += ", about " + text.Duration(status.Left) + " left"
	}
	if status.Runner == "" {
		summary += "; no runner is up"
	} else {
		summary += "; runner: " + status.Runner
	}
	fmt.Println(text.Line(summary))
	if status.Paused != "" {
		fmt.Println(text.Line(status.Paused))
	}
}
