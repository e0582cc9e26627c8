package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/results"
	"gpuqueue/internal/screen"
)

// A taskList is what `check --json` and the commands that change the queue print.
type taskList struct {
	Tasks []dispatch.TaskStatus `json:"tasks"`
}

func statusCommand(s *settings) *cobra.Command {
	var all, asJSON bool
	show := func(file string, status dispatch.Status, view dispatch.View) error {
		if asJSON {
			return printJSON(jsonOfQueue(file, status))
		}
		return emit(stdout().Status(status, view, time.Now()))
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
		markDiverged(client, status.Tasks, asJSON)
		return show(client.File, status, view)
	})
	// Before a first task there is no default file, which is an empty queue and no mistake.
	run := c.RunE
	c.RunE = func(c *cobra.Command, args []string) error {
		var missing missingFile
		if err := run(c, args); !errors.As(err, &missing) || s.File != "" || len(args) > 0 {
			return err
		}
		tell("%v", missing)
		return show(string(missing), dispatch.Status{File: string(missing), Tasks: []dispatch.TaskStatus{}}, dispatch.View{})
	}
	c.Flags().BoolVar(&all, "all", false, "show every task")
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}

// markDiverged tells of metrics that are NaN: in JSON as a warning, and else beside the reason.
func markDiverged(client dispatch.Client, tasks []dispatch.TaskStatus, asJSON bool) {
	marks := results.Diverged(client, tasks)
	for i, t := range tasks {
		switch mark := marks[*t.ID]; {
		case mark == "":
		case asJSON:
			tasks[i].Warnings = append(t.Warnings, mark)
		default:
			tasks[i].Reason = screen.Join("; ", t.Reason, mark)
		}
	}
}
