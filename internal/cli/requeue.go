package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
)

func requeueCommand(s *settings) *cobra.Command {
	var out changes
	c := withTasks(s, &cobra.Command{
		Use:   "requeue TASK...",
		Short: "Stop running tasks, and have them wait again",
		Long: `Make running tasks give way. Each gets its signal (TERM unless it sets one), and
KILL after the grace. It then waits again in its old place, so it starts again
at once unless something is ahead of it. Tasks that depend on it go on waiting.`,
		Example: "  gpuqueue requeue 12\n  gpuqueue pause && gpuqueue requeue --state running",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() {
			return errors.New("say which tasks to requeue, by id or name, or give --state running")
		}
		result, _, err := client.Ask(command.Requeue, chosen, command.Arguments{})
		if err != nil {
			return err
		}
		if len(result.Tasks) > 0 {
			defer askIfIdle(client)
		}
		return out.conclude(client, chosen, result, "requeued", "no chosen task is running")
	})
	return out.takeFlag(c)
}
