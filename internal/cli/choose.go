package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/when"
)

const choosing = `

Tasks are chosen by id (12), range (12-40) or name, and narrowed by --match,
--state and --since.`

// A chooser is the shared way of choosing tasks.
type chooser struct {
	dispatch.Selection
	states []string
}

func stateNames() (names []string) {
	for _, state := range dispatch.States() {
		names = append(names, string(state))
	}
	return names
}

// withTasks makes c a command that acts on chosen tasks of a queue.
func withTasks(s *settings, c *cobra.Command, run func(dispatch.Client, dispatch.Selection) error) *cobra.Command {
	var ch chooser
	s.give(c, fileFlags)
	c.Long += choosing
	c.Flags().StringVar(&ch.Match, "match", "", "only tasks whose command contains this `text`")
	c.Flags().StringSliceVar(&ch.states, "state", nil, "only tasks in these `states`: "+strings.Join(stateNames(), ", "))
	c.Flags().Var(setting.NewValue(&ch.Since, "WHEN", "", parseSince), "since", "only tasks that ended since then, as in 2d, 9:00 or a date, or have not ended")
	offer(c, "state", stateNames()...)
	c.ValidArgsFunction = completeTasks(s)
	c.RunE = func(_ *cobra.Command, args []string) error {
		for _, state := range ch.states {
			if err := setting.OneOf(state, stateNames()); err != nil {
				return fmt.Errorf("--state: %s", setting.Quoting(state, err.Error()))
			}
			ch.States = append(ch.States, dispatch.State(state))
		}
		for _, arg := range args {
			if strings.Trim(arg, "0123456789,-") == "" {
				ch.Tasks = append(ch.Tasks, strings.Split(arg, ",")...)
			} else {
				ch.Tasks = append(ch.Tasks, arg)
			}
		}
		client, err := s.existingClient()
		if err != nil {
			return err
		}
		return run(client, ch.Selection)
	}
	return c
}

func parseSince(typed string) (time.Duration, error) { return when.Ago(typed, time.Now()) }

// offer completes the value of a flag that c has.
func offer(c *cobra.Command, flag string, values ...string) {
	_ = c.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// completeTasks completes the names of the queue's tasks.
func completeTasks(s *settings) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) (matches []string, _ cobra.ShellCompDirective) {
		if s.resolve() != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		client, _ := s.client() // without a queue there is nothing to complete
		names, _ := client.Names()
		for _, name := range names {
			// Completion scripts hand their words to the shell, so only plain ones are offered.
			if strings.HasPrefix(name, typed) && !strings.ContainsFunc(name, specialToShell) {
				matches = append(matches, name)
			}
		}
		return matches, cobra.ShellCompDirectiveNoFileComp
	}
}

func specialToShell(r rune) bool { return r < ' ' || strings.ContainsRune("$`\\\"';&|<>()", r) }
