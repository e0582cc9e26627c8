package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/editor"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/text"
)

// countsOnly is the view that lists no tasks.
var countsOnly = dispatch.View{Waiting: -1, Ended: -1}

func askIfIdle(client dispatch.Client) {
	if status, err := client.Status(dispatch.Selection{}, countsOnly); err == nil {
		tellIfIdle(status)
	}
}

func cancelCommand(s *settings) *cobra.Command {
	var out changes
	var all, force bool
	c := withTasks(s, &cobra.Command{
		Use:     "cancel TASK... | --all",
		Short:   "Stop running tasks, and take waiting ones out",
		Long:    "Stop running tasks (TERM to every process, KILL after the grace), and take\nwaiting ones out of the file. `gpuqueue retry` brings them back.",
		Example: "  gpuqueue cancel 12 20-40\n  gpuqueue cancel --match 'lr 1e-2'\n  gpuqueue cancel --all",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() && !all {
			return errors.New("say which tasks to cancel, by id or name, or give --all")
		}
		result, err := client.Cancel(chosen, force)
		if err != nil {
			return err
		}
		return out.conclude(client, chosen, result, "cancelled", "no chosen task is running or waiting")
	})
	c.Flags().BoolVar(&all, "all", false, "every running and waiting task")
	c.Flags().BoolVar(&force, "force", false, "give up, as lost, a task on a host that is gone; it is not stopped")
	return out.takeFlag(c)
}

func retryCommand(s *settings) *cobra.Command {
	var out changes
	var failed, edit bool
	c := withTasks(s, &cobra.Command{
		Use:   "retry TASK... | --failed",
		Short: "Queue ended tasks again",
		Long: `Queue ended tasks again as they were, set-up included, with the tasks that they
had skipped. A name means the last batch under it, less those that succeeded.`,
		Example: "  gpuqueue retry 12\n  gpuqueue retry --failed\n  gpuqueue retry --failed --edit",
	}, func(client dispatch.Client, chosen dispatch.Selection) (err error) {
		chosen.LastBatch = true
		switch {
		case failed && len(chosen.States) > 0:
			return errors.New("give --failed or --state, not both")
		case failed:
			chosen.States = []dispatch.State{dispatch.Failed, dispatch.Lost}
			chosen.ThisRun = true
		case chosen.Empty():
			return errors.New("say which tasks to retry, by id or name, or give --failed")
		}
		var commands map[int64]string
		if edit {
			chosen, commands, err = chooseByEditing(client, chosen)
			if err != nil {
				return err
			}
		}
		result, err := client.Retry(chosen, commands)
		if err != nil {
			return err
		}
		if len(result.Tasks) > 0 {
			defer askIfIdle(client)
		}
		none := "no chosen task has ended"
		if failed && len(result.Tasks) == 0 {
			none = "no task has failed in this run" + earlierFailures(s.File, client, chosen, edit)
		}
		return out.conclude(client, chosen, result, "queued", none)
	})
	c.Flags().BoolVar(&failed, "failed", false, "the failed and lost tasks of this run")
	c.Flags().BoolVar(&edit, "edit", false, "change their commands in your editor first")
	return out.takeFlag(c)
}

// earlierFailures says how to retry the chosen tasks that failed under earlier runners, if there are any.
func earlierFailures(file string, client dispatch.Client, chosen dispatch.Selection, edit bool) string {
	chosen.ThisRun = false
	status, err := client.Status(chosen, dispatch.View{Waiting: -1})
	if err != nil || len(status.Tasks) == 0 {
		return ""
	}
	args := append([]string{"retry"}, choosingArgs(chosen)...)
	if edit {
		args = append(args, "--edit")
	}
	return fmt.Sprintf("; for the %s that failed earlier, run `%s`", text.Count(len(status.Tasks), "task"), commandLine(file, args...))
}

func chooseByEditing(client dispatch.Client, chosen dispatch.Selection) (dispatch.Selection, map[int64]string, error) {
	status, err := client.Status(chosen, dispatch.View{Waiting: -1})
	if err != nil || len(status.Tasks) == 0 {
		return chosen, nil, err
	}
	tasks := status.Tasks
	if rest := slices.DeleteFunc(slices.Clone(tasks), func(t dispatch.TaskStatus) bool { return t.State == dispatch.Done }); len(rest) > 0 {
		tasks = rest
	}
	commands, err := editor.Commands(tasks)
	if err != nil {
		return chosen, nil, err
	}
	chosen = dispatch.Selection{}
	for _, t := range tasks {
		if commands[*t.ID] != "" {
			chosen.Tasks = append(chosen.Tasks, strconv.FormatInt(*t.ID, 10))
		}
	}
	if chosen.Empty() {
		err = failf("no command was left, so nothing is retried")
	}
	return chosen, commands, err
}

func bumpCommand(s *settings) *cobra.Command {
	var out changes
	var now bool
	c := withTasks(s, &cobra.Command{
		Use:     "bump TASK...",
		Short:   "Make a task the next to start",
		Long:    "Make waiting tasks the next to start, ahead of any priority and past any `wait`.\nThey still wait for their `after`.",
		Example: "  gpuqueue bump 42\n  gpuqueue bump --now $(gpuqueue add -- python urgent.py)",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() {
			return errors.New("say which task to bump, by id or name")
		}
		if now {
			return bumpNow(client, chosen, &out)
		}
		result, err := client.Bump(chosen)
		if err != nil {
			return err
		}
		if len(result.Tasks) > 0 {
			defer askIfIdle(client)
		}
		return out.conclude(client, chosen, result, "bumped", "no chosen task is waiting")
	})
	c.Flags().BoolVar(&now, "now", false, "also make as many running tasks give way as it needs, preemptible ones first")
	return out.takeFlag(c)
}

func pruneCommand(s *settings) *cobra.Command {
	var out changes
	var all bool
	var age time.Duration
	c := &cobra.Command{
		Use:   "prune [TASK...]",
		Short: "Drop old history and logs",
		Long: `Drop ended tasks from the history, with their logs: those that ended over 30
days ago, or the ones you choose. Logs that a task named itself stay, and so do
tasks that a waiting one depends on.`,
		Example: "  gpuqueue prune\n  gpuqueue prune --older-than 7d\n  gpuqueue prune --state removed,cancelled",
	}
	withTasks(s, c, func(client dispatch.Client, chosen dispatch.Selection) error {
		if !c.Flags().Changed("older-than") && (all || !chosen.Empty()) {
			age = 0
		}
		result, err := client.Prune(chosen, time.Now().Add(-age))
		for _, note := range result.Notes {
			tell("%s", note)
		}
		if err != nil {
			return err
		}
		message := "dropped " + text.Count(len(result.Tasks), "task")
		if age > 0 {
			message += fmt.Sprintf(" that ended over %s ago", text.Duration(age))
		}
		tell("%s", message)
		return out.print(result.Tasks)
	})
	c.Flags().Var(setting.Duration(&age, "30d"), "older-than", "only tasks that ended longer ago than this")
	c.Flags().BoolVar(&all, "all", false, "every ended task")
	return out.takeFlag(c)
}
