package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// changes is how a command that changes the queue says what it did: to people
// on stderr, and with --json to programs on stdout.
type changes struct{ asJSON bool }

// takeFlag gives c the flag --json, and returns c.
func (out *changes) takeFlag(c *cobra.Command) *cobra.Command {
	c.Flags().BoolVar(&out.asJSON, "json", false, "print the new or changed tasks as JSON")
	return c
}

// print prints the tasks that were changed, which may be none, if JSON was asked for.
func (out *changes) print(tasks []dispatch.TaskStatus) error {
	if !out.asJSON {
		return nil
	}
	return printJSON(taskList{append([]dispatch.TaskStatus{}, tasks...)})
}

// conclude says what a command did to the chosen tasks. none is the complaint if it found nothing to do.
func (out *changes) conclude(client dispatch.Client, chosen dispatch.Selection, result dispatch.Result, verb, none string) error {
	if err := out.print(result.Tasks); err != nil {
		return err
	}
	for _, note := range result.Notes {
		tell("%s", note)
	}
	switch n := len(result.Tasks); {
	case n == 0 && len(result.Notes) > 0:
		return exit{status: 1}
	case n == 0 && len(chosen.Tasks) > 0:
		return failf("%s%s", none, standing(client, chosen.Tasks))
	case n == 0:
		tell("%s", none)
	case n > 5:
		tell("%s %d tasks", verb, n)
	default:
		for _, t := range result.Tasks {
			tell("%s task %d: %s", verb, *t.ID, text.Clip(text.Line(t.Command), 100))
		}
	}
	return nil
}

// standing says how the named tasks stand, for a user who thought otherwise.
func standing(client dispatch.Client, tasks []string) string {
	status, _ := client.Status(dispatch.Selection{Tasks: tasks}, dispatch.View{}) // without it the complaint still holds
	counts := map[dispatch.State]int{}
	for _, t := range status.Tasks {
		counts[t.State]++
	}
	switch len(status.Tasks) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(" (task %d: %s)", *status.Tasks[0].ID, status.Tasks[0].State)
	}
	return " (" + dispatch.Summary(counts) + ")"
}
