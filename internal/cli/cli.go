// Package cli is the gpuqueue command: flags and settings in, text and exit statuses out.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
	"gpuqueue/proc"
)

// An exit is an error that chooses the exit status. Any other error gives 2.
type exit struct {
	status  int
	message string // may be empty
}

func (e exit) Error() string { return e.message }

func failf(format string, args ...any) error { return exit{1, fmt.Sprintf(format, args...)} }

// Main runs the command line and returns the exit status.
func Main() int {
	proc.Main(gpustate.Using)
	err := Command().Execute()
	if err == nil {
		return 0
	}
	e := exit{2, err.Error()}
	errors.As(err, &e)
	if e.message != "" {
		tell("%s", e.message)
	}
	return e.status
}

// tell writes a message for the user, which may quote their text, to stderr.
func tell(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	fmt.Fprintln(os.Stderr, "gpuqueue: "+strings.Join(lines, "\n"))
}

// Command returns the tree of commands.
func Command() *cobra.Command {
	s := newSettings()
	root := &cobra.Command{
		Use:   "gpuqueue",
		Short: "Run the lines of a task file on idle GPUs",
		Long: `gpuqueue watches a task file, starts each line on idle GPUs with
CUDA_VISIBLE_DEVICES set, and takes the line out. Lines run side by side.
Leave it in tmux; tasks outlive it. Edit the file whenever you like.

A comment gives a task its options:

  python train.py --big   #gq gpus=2 time=6h name=big
  python eval.py          #gq vram=8G after=big

"gpuqueue add --help" lists the options, and "gpuqueue check --help" shows
how to write a sweep.

A setting comes from its flag, else GPUQUEUE_<FLAG>, else
~/.config/gpuqueue/config.yaml, else /etc/gpuqueue/config.yaml.`,
		Example: `  gpuqueue                                      run ~/task_queue.txt
  echo "python train.py" >> ~/task_queue.txt    queue a task
  gpuqueue --file tasks.yaml --max-per-user 2   hold at most two GPUs
  gpuqueue status                               see what runs, and why the rest waits
  gpuqueue demo                                 try it, with or without a GPU`,
		Version: version(), Args: noCommand, SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error { return s.runQueue() },
	}
	s.give(root, fileFlags, readingFlags, gpuFlags, placingFlags, runnerFlags)
	root.SetVersionTemplate("gpuqueue {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlag)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"See the queue:", []*cobra.Command{statusCommand(s), logsCommand(s), topCommand(s), waitCommand(s), checkCommand(s), reportCommand(s)}},
		{"Change the queue:", []*cobra.Command{addCommand(s), editCommand(s), bumpCommand(s), cancelCommand(s), retryCommand(s),
			pauseCommand(s, true), pauseCommand(s, false), pruneCommand(s)}},
		{"Without a queue:", []*cobra.Command{runCommand(s), pickCommand(s), gpusCommand(s), doctorCommand(s), demoCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, c := range group.commands {
			c.GroupID = group.title
			root.AddCommand(c)
		}
	}
	return root
}

// Words that users of other queues try first.
var synonyms = map[string]string{
	"ls": "status", "list": "status", "ps": "status", "kill": "cancel", "stop": "cancel", "rm": "cancel", "remove": "cancel",
	"submit": "add", "restart": "retry", "clean": "prune", "follow": "logs", "tail": "logs", "version": "--version",
}

func noCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, c := range root.Commands() {
		names = append(names, c.Name())
	}
	hint := text.Suggest(args[0], names)
	if _, err := os.Stat(args[0]); err == nil {
		hint = "; to run that file, use: gpuqueue --file " + args[0]
	} else if meant := synonyms[args[0]]; meant != "" {
		hint = fmt.Sprintf("; did you mean %q?", meant)
	} else if hint == "" {
		hint = "; `gpuqueue --help` lists the commands"
	}
	return fmt.Errorf("unknown command %q%s", args[0], hint)
}

func explainFlag(c *cobra.Command, err error) error {
	if words := c.Flags().Args(); !c.HasParent() && len(words) > 0 {
		return noCommand(c, words) // the flag may be that of a mistyped command
	}
	hint := ""
	if name, unknown := strings.CutPrefix(err.Error(), "unknown flag: "); unknown {
		var names []string
		c.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, "--"+f.Name) })
		hint = text.Suggest(name, names)
	}
	if hint == "" {
		hint = fmt.Sprintf("; see `%s --help`", c.CommandPath())
	}
	return fmt.Errorf("%w%s", err, hint)
}

// release is set by the linker for a packaged build.
var release string

func version() string {
	if release != "" {
		return release
	}
	name, commit := "devel", "unknown"
	if info, ok := debug.ReadBuildInfo(); ok {
		if v := info.Main.Version; v != "" && v != "(devel)" {
			name = v
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				commit = fmt.Sprintf("%.12s", setting.Value)
			}
		}
	}
	return fmt.Sprintf("%s (commit %s)", name, commit)
}
