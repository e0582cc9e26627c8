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
	"gpuqueue/internal/console"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/usage"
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
func tell(format string, args ...any) { console.Tell(os.Stderr, format, args...) }

// helpSections keep the rarer flags out of the way, in every command that has them. The everyday ones are in none.
var helpSections = []usage.Section{
	{Title: "Choosing tasks", Flags: []string{"match", "state", "since"}},
	{Title: "When it starts and stops", Flags: []string{"priority", "begin", "hold", "retries", "stall", "preemptible", "signal"}},
	{Title: "Rarely needed", Flags: []string{"key", "share", "mask", "sbatch"}},
	{Title: "Taking GPUs", Flags: []string{"leave-free", "hours", "borrow", "share-with-others", "order", "patience", "warm-up"}},
	{Title: "Running tasks", Flags: []string{"append", "log-dir", "max-log", "pause-after", "grace"}},
	{Title: "The task file", Flags: []string{"split", "keep-file", "trust-file", "take-over"}},
	{Title: "Notifications and metrics", Flags: tellingFlags},
	{Title: "Slurm", Flags: slurmFlags},
	{Title: "Which GPUs count as idle", Flags: []string{
		"max-load", "max-memory", "settle", "interval", "ignore-processes", "user", "avoid-containers", "lock-files", "lock-dir", "simulate",
	}},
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
  gpuqueue status                               see what runs, and why any waits
  gpuqueue demo                                 try it, with or without a GPU`,
		Version: version(), SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error { return s.runQueue() },
	}
	s.give(root, fileFlags, readingFlags, placingFlags, gpuFlags, runnerFlags, tellingFlags, slurmFlags)
	// This is no setting: left in a config file, it would push aside every runner that is only cut off.
	root.Flags().BoolVar(&s.TakeOver, "take-over", false, "take the queue from a host that is gone for good")
	offer(root, "backend", backends...)
	offer(root, "order", orders...)
	offer(root, "notify-on", events...)
	root.SetVersionTemplate("gpuqueue {{.Version}}\n")
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"See the queue:", []*cobra.Command{statusCommand(s), showCommand(s), logsCommand(s), resultsCommand(s), topCommand(s), waitCommand(s),
			checkCommand(s), reportCommand(s)}},
		{"Change the queue:", []*cobra.Command{addCommand(s), editCommand(s), bumpCommand(s), requeueCommand(s), cancelCommand(s), retryCommand(s),
			setCommand(s), limitCommand(s), pauseCommand(s), resumeCommand(s), pruneCommand(s)}},
		{"Without a queue:", []*cobra.Command{runCommand(s), pickCommand(s), gpusCommand(s), doctorCommand(s), demoCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, c := range group.commands {
			c.GroupID = group.title
			c.DisableFlagsInUseLine = strings.Contains(c.Use, "[options]")
			if c.Flags().Lookup("file") == nil { // so that an alias with --file works for every command
				c.Flags().AddFlag(&pflag.Flag{Name: "file", Value: setting.Path(new(string), "file"), Hidden: true})
			}
			if c.ValidArgsFunction == nil && !strings.Contains(c.Use, " ") {
				c.ValidArgsFunction = cobra.NoFileCompletions
			}
			root.AddCommand(c)
		}
	}
	usage.Polish(root, helpSections)
	return root
}

// release is set by the linker for a packaged build.
var release string

func version() string {
	if release != "" {
		return release
	}
	name := "devel"
	commit := "unknown"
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
