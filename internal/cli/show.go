package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/show"
)

func showCommand(s *settings) *cobra.Command {
	var asJSON bool
	c := withTasks(s, &cobra.Command{
		Use:   "show TASK",
		Short: "Tell everything about one task",
		Long: `Tell everything about one task: its command as run, set-up, options, environment
and code, its metrics with the line that each came from, and its attempts.`,
		Example: "  gpuqueue show 12\n  gpuqueue show 12 --diff",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() {
			return errors.New("name a task, as in: gpuqueue show 12")
		}
		t, err := show.Load(client, chosen)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(t)
		}
		return emit(t.Text(stdout(), time.Now()))
	})
	c.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return c
}
