package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/adding"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
)

func addCommand(s *settings) *cobra.Command {
	c := &cobra.Command{
		Use:   "add [options] -- COMMAND...",
		Short: "Append a task to the file, and print its id",
		Long: `Append a task with its arguments intact. It runs in the current directory and
Python environment, in place of the file's set-up lines. One argument in quotes
is read as a shell command. With - as the command, each line of stdin is one.

The same options go after #gq in a text file (#gq gpus=2 time=6h), and are keys
in YAML.`,
		Example: `  gpuqueue add -- python train.py --lr 1e-3
  gpuqueue add --gpus 2 --name big --time 6h -- python train.py --big
  gpuqueue add --after big 'python eval.py | tee scores.txt'
  python make_sweep.py | gpuqueue add --env WANDB_PROJECT -`,
		Args: needCommand,
	}
	s.give(c, fileFlags)
	options := takeOptions(c)
	var out changes
	out.takeFlag(c)
	for _, flag := range []string{"after", "after-any"} {
		_ = c.RegisterFlagCompletionFunc(flag, completeTasks(s)) // the flag exists
	}
	c.RunE = func(_ *cobra.Command, args []string) error {
		client, err := s.client()
		if err != nil {
			return err
		}
		err = add(client, args, options, out)
		if fault, ok := errors.AsType[*taskfile.RequestError](err); ok {
			return fmt.Errorf("nothing is queued, because of line %d of stdin: %w", fault.Line, fault.Cause)
		}
		return err
	}
	return c
}

func add(client dispatch.Client, args []string, options *taskOptions, out changes) error {
	dir, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("%w; run this from a directory that exists", err)
	}
	caller := adding.Caller{Dir: dir, Environ: os.Environ()}

	requests, err := requestsOf(args)
	if err != nil {
		return err
	}
	if len(requests) == 0 {
		tell("stdin has no task, so nothing is queued")
		return out.print(nil)
	}
	for i, r := range requests {
		requests[i].Options = caller.Options(slices.Concat(options.typed, r.Options))
	}

	entries, err := taskfile.NewEntries(client.File, requests)
	if err != nil {
		return err
	}
	job := adding.Job{Client: client, Entries: entries, Variables: caller.Dropped(requests), Notify: func(message string) { tell("%s", message) }}
	outcome, err := job.Run()
	if err != nil {
		return err
	}

	if outcome.Appended > 0 {
		tellOfPlaceholders(requests, entries)
		tellOfSecrets(client.File, options.carried)
		if len(outcome.Lacking) > 0 {
			tell("%s", adding.DroppedNote(outcome.Lacking, outcome.Runner && !outcome.Older))
		}
	}
	return concludeAdd(client.File, outcome, out)
}

// requestsOf returns the tasks that add's arguments stand for, with no options but their own.
func requestsOf(args []string) ([]taskfile.Request, error) {
	switch {
	case args[0] != "-":
		return []taskfile.Request{{Args: args}}, nil
	case len(args) > 1:
		return nil, errors.New("- reads the tasks from stdin, and nothing may follow it; put the options before it")
	case isTerminal(os.Stdin):
		tell("type one task on each line, then Ctrl-D")
	}
	return adding.ReadLines(os.Stdin)
}

func tellOfPlaceholders(requests []taskfile.Request, entries []taskfile.Entry) {
	for i, r := range requests {
		switch kept := adding.KeptPlaceholder(entries[i].Command()); {
		case kept == "":
			continue
		case len(r.Args) > 1:
			tell("%s stays as typed, like any argument; to have it filled in, give the command in quotes: gpuqueue add 'python train.py --out runs/%[1]s'", kept)
		default:
			tell("%s stays as typed, since it stands in quotes within the command; to have it filled in, move it out of them", kept)
		}
		return
	}
}

func tellOfSecrets(file string, carried []string) {
	secrets := slices.DeleteFunc(slices.Clone(carried), func(name string) bool { return !adding.IsSecret(name) })
	if len(secrets) == 0 {
		return
	}
	message := fmt.Sprintf("the value of %s now stands in %s", strings.Join(secrets, " and "), file)
	if info, err := os.Stat(file); err == nil && info.Mode()&0o044 != 0 {
		message += fmt.Sprintf(", which others may read; `chmod 600 %s` keeps it to you", shell.Word(file))
	}
	tell("%s", message)
}

// concludeAdd prints the id of each entry, which for an array is that of its last task.
func concludeAdd(file string, outcome adding.Outcome, out changes) error {
	var tasks, earlier []dispatch.TaskStatus
	var ids strings.Builder
	var invalid error
	for _, entry := range outcome.Entries {
		tasks = append(tasks, entry.Tasks...)
		if entry.Earlier {
			earlier = append(earlier, entry.Tasks...)
		}
		for i, t := range entry.Tasks {
			if i == len(entry.Tasks)-1 || entry.Earlier && len(outcome.Entries) > 1 {
				fmt.Fprintln(&ids, *t.ID)
			}
			if t.State == dispatch.Invalid && invalid == nil {
				invalid = invalidTask(t, outcome)
			}
		}
	}

	if len(earlier) == 1 {
		tell("task %d (%s) has that key, and is not queued again", *earlier[0].ID, earlier[0].State)
	} else if len(earlier) > 1 {
		tell("%s have that key, and are not queued again", text.Count(len(earlier), "task"))
	}
	if !out.asJSON {
		fmt.Print(ids.String())
	}
	if err := out.print(tasks); err != nil {
		return err
	}

	switch {
	case outcome.Unknown != nil:
		tell("added to %s, but its id is not known: %v", file, outcome.Unknown)
	case invalid == nil && outcome.Appended > 0:
		tellIfNothingStarts(file, outcome.Runner, outcome.Paused)
	}
	return invalid
}

func invalidTask(t dispatch.TaskStatus, outcome adding.Outcome) error {
	message := t.Reason + "; the task stays in the file until you mend or cancel it"
	if len(outcome.Entries) > 1 {
		message = fmt.Sprintf("task %d: %s", *t.ID, message)
	}
	if outcome.Older {
		message += "\nthe runner is older than this command; if that is why, restart it, which leaves its tasks running"
	}
	return errors.New(message)
}
