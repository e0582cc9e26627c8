package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/command"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/limiting"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
	"gpuqueue/internal/usage"
	"gpuqueue/internal/when"
)

// This file has the commands that change a queue's rules: set, limit, pause and resume.

const aboutWhen = "WHEN is a duration such as 90m or 2d, 22:00, 'mon 9:00', or a date with or\nwithout a time."

func setCommand(s *settings) *cobra.Command {
	var out changes
	var words []inforce.Word
	c := withTasks(s, &cobra.Command{
		Use:   "set TASK... key=value...",
		Short: "Change the options of tasks",
		Long: `Change any option of waiting tasks, and time, stall and preemptible of running
ones. "gpuqueue add --help" lists the options. A list such as after is replaced,
or emptied by after= alone; env adds a variable. The line stays as it is, and a
later edit of the same option there holds over the change.`,
		Example: `  gpuqueue set 12 time=2d
  gpuqueue set sweep --state waiting hold=yes
  gpuqueue set big gpus=2 begin='mon 9:00'`,
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		if chosen.Empty() || len(words) == 0 {
			return errors.New("say which tasks to change and how, as in: gpuqueue set 12 time=6h")
		}
		result, _, err := client.Ask(command.Set, chosen, command.Arguments{Options: words})
		if err != nil {
			return err
		}
		return out.conclude(client, chosen, result, "changed", "no chosen task is running or waiting")
	})

	onTasks := c.RunE
	c.RunE = func(c *cobra.Command, args []string) error {
		tasks, options := splitAtOptions(args)
		dir, err := os.Getwd()
		if err != nil {
			return fmt.Errorf("%w; run this from a directory that exists", err)
		}
		words, err = inforce.ParseWords(options, dir, time.Now())
		if err != nil {
			return err
		}
		return onTasks(c, tasks)
	}
	c.ValidArgsFunction = completeOptions(c.ValidArgsFunction)
	return out.takeFlag(c)
}

// splitAtOptions tells tasks from options.
func splitAtOptions(args []string) (tasks, options []string) {
	for _, arg := range task.JoinBegin(args) {
		if inforce.IsWord(arg) {
			options = append(options, arg)
		} else {
			tasks = append(tasks, arg)
		}
	}
	return tasks, options
}

// completeOptions completes tasks, and after the first also options.
func completeOptions(tasks cobra.CompletionFunc) cobra.CompletionFunc {
	return func(c *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		matches, directive := tasks(c, args, typed)
		if len(args) == 0 {
			return matches, directive
		}
		for _, f := range optionFlags {
			words := []string{f.name + "="}
			if f.kind == "yes|no" {
				words = []string{f.name + "=yes", f.name + "=no"}
			}
			matches = append(matches, slices.DeleteFunc(words, func(w string) bool { return !strings.HasPrefix(w, typed) || w == "key=" })...)
		}
		if len(matches) == 1 && strings.HasSuffix(matches[0], "=") {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
		return matches, directive
	}
}

// takeUntil gives c the flag --until, which it reads into at before it runs. As c takes no arguments, a WHEN needs no quotes.
func takeUntil(c *cobra.Command, at *time.Time) {
	typed := c.Flags().String("until", "", "end by itself at `WHEN`")
	offer(c, "until", "1h", "tomorrow", "mon", "tue", "wed", "thu", "fri", "sat", "sun")
	c.Args = func(c *cobra.Command, args []string) (err error) {
		if !c.Flags().Changed("until") {
			return usage.AtMost(0)(c, args)
		}
		*at, err = when.Future(strings.Join(append([]string{*typed}, args...), " "), time.Now())
		if err != nil {
			return fmt.Errorf("--until: %w", err)
		}
		return nil
	}
}

func pauseCommand(s *settings) *cobra.Command {
	var out changes
	var until time.Time
	c := s.give(&cobra.Command{
		Use:     "pause",
		Short:   "Start no more tasks until resume; running ones go on",
		Long:    "Start no more tasks until resume, or until a time. Running ones go on.\n\n" + aboutWhen,
		Example: "  gpuqueue pause\n  gpuqueue pause --until 18:00",
	}, fileFlags)
	takeUntil(c, &until)
	c.RunE = func(*cobra.Command, []string) error {
		client, err := s.existingClient()
		if err != nil {
			return err
		}
		verb := command.Pause
		if !until.IsZero() {
			verb = command.PauseUntil
		}
		result, _, err := client.Ask(verb, dispatch.Selection{}, command.Arguments{Until: until})
		if err != nil {
			return err
		}
		tell("%s", reason.Paused{Resume: commandLine(s.File, "resume"), Until: when.Words(until, time.Now())})
		tellAll(result.Notes)
		return out.print(nil)
	}
	return out.takeFlag(c)
}

func tellAll(notes []string) {
	for _, note := range notes {
		tell("%s", note)
	}
}

func resumeCommand(s *settings) *cobra.Command {
	var out changes
	c := &cobra.Command{
		Use:   "resume",
		Short: "Start tasks again after a pause",
		Long:  "Start tasks again after a pause, and on GPUs that were set aside as faulty.",
		Args:  usage.AtMost(0),
	}
	c.RunE = func(*cobra.Command, []string) error {
		client, err := s.existingClient()
		if err != nil {
			return err
		}
		if err := client.Pause(false); err != nil {
			return err
		}
		tell("resumed")
		askIfIdle(client)
		return out.print(nil)
	}
	return out.takeFlag(s.give(c, fileFlags))
}

func limitCommand(s *settings) *cobra.Command {
	var out changes
	var wish command.LimitWish
	c := s.give(&cobra.Command{
		Use:   "limit",
		Short: "Take fewer GPUs for a while",
		Long: `Tighten the runner's limits without a restart. The limit outlasts the runner,
and a task that it blocks only waits. Each flag replaces its own part of the
limit. Without flags, print what holds.

` + aboutWhen,
		Example: `  gpuqueue limit --max-per-user 2 --until 'mon 9:00'
  gpuqueue limit --exclude 2,3 --until 2d --now
  gpuqueue limit --clear`,
	}, fileFlags)
	c.Flags().Var(setting.NewValue(&wish.MaxPerUser, "N", "", parseLimitCap), "max-per-user", "the most GPUs you hold; 0 for none at all")
	c.Flags().Var(setting.NewValue(&wish.Exclude, "GPUs", "", func(typed string) ([]string, error) { return moreGPUs(wish.Exclude, typed) }),
		"exclude", "leave these alone, by index or UUID")
	takeUntil(c, &wish.Until)
	c.Flags().BoolVar(&wish.Now, "now", false, "make the running tasks beyond it give way")
	c.Flags().BoolVar(&wish.Clear, "clear", false, "end the limit")

	c.RunE = func(*cobra.Command, []string) error {
		tightens := !wish.None() || !wish.Until.IsZero() || wish.Now
		if tightens && wish.Clear {
			return errors.New("--clear ends the whole limit; give it alone")
		}
		client, err := s.existingClient()
		if err != nil {
			return err
		}
		verb := command.ShowLimit
		if tightens || wish.Clear {
			verb = command.Limit
		}
		result, answer, err := client.Ask(verb, dispatch.Selection{}, command.Arguments{Limit: wish})
		if err != nil {
			return err
		}
		return showLimit(answer.Limit, result, out.asJSON, verb == command.ShowLimit)
	}
	return out.takeFlag(c)
}

func parseLimitCap(typed string) (*int, error) {
	if typed == "none" {
		return nil, errors.New("give a number of GPUs; --clear ends the limit")
	}
	n, err := setting.ParseCount(typed, 0)
	return &n, err
}

func moreGPUs(given []string, typed string) ([]string, error) {
	more := strings.Fields(strings.ReplaceAll(typed, ",", " "))
	if len(more) == 0 {
		return nil, errors.New("give indices or UUIDs, as in 2,3")
	}
	return append(given, more...), nil
}

// A limitJSON is what `limit --json` prints.
type limitJSON struct {
	Tasks []dispatch.TaskStatus `json:"tasks"` // those that give way
	Limit *limiting.Limit       `json:"limit"` // nil if there is none
}

// showLimit says what holds: on stdout if that was the question, and else as any command says what it did.
func showLimit(limit limiting.Limit, result dispatch.Result, asJSON, asked bool) error {
	printed := limitJSON{Tasks: append([]dispatch.TaskStatus{}, result.Tasks...)}
	words := "no limit is set"
	if !limit.None() {
		limit.Exclude = append([]string{}, limit.Exclude...)
		printed.Limit = &limit
		words = limit.Reason(when.Words(limit.Until, time.Now())).String()
	}

	if !asked {
		tell("%s", words)
	}
	for _, t := range result.Tasks {
		tell("task %d gives way: %s", *t.ID, text.Clip(text.Line(t.Command), 100))
	}
	tellAll(result.Notes)
	switch {
	case asJSON:
		return printJSON(printed)
	case asked:
		return emit(words + "\n")
	}
	return nil
}
