package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/show"
)

func showCommand(s *settings) *cobra.Command {
	var asJSON, diff bool
	c := withTasks(s, &cobra.Command{
		Use:   "show TASK",
		Short: "Tell everything about one task",
		Long: `Tell everything about one task: its command as run, its set-up, options,
environment and code, its attempts, and the line that each metric came from.`,
		Example: "  gpuqueue show 12\n  gpuqueue show 12 --diff",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() {
			return errors.New("name a task, as in: gpuqueue show 12")
		}
		t, err := show.Load(client, chosen)
		if err != nil {
			return err
		}
		if diff {
			if err := t.LoadDiff(); err != nil {
				return failf("%v", err)
			}
		}

		switch {
		case asJSON:
			return printJSON(t)
		case !diff:
			return emit(t.Text(stdout(), time.Now()))
		case *t.Diff == "":
			tell("the code of task %d is commit %.12s, unchanged", *t.ID, t.Commit)
		}
		return emit(t.Patch(stdout()))
	})
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	c.Flags().BoolVar(&diff, "diff", false, "print how its code differs from its commit, as a patch")
	return c
}
