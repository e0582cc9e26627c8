package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/control"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/taskfile"
	"gpuqueue/queue"
)

// The task options, as flags.
var optionFlags = []struct{ name, kind, usage string }{
	{"name", "name", "a name to choose it by; several tasks may share one"},
	{"gpus", "N", "how many GPUs: a count, 0 for none, or a range such as 2-4"},
	{"vram", "size", "memory needed on each GPU, such as 20G; lets it share a GPU"},
	{"share", "yes|no", "no: never share a GPU"},
	{"device", "GPUs", "indices, UUIDs or part of a model name, such as A100"},
	{"after", "tasks", "names, ids or prev that must succeed first"},
	{"priority", "N", "higher starts first"},
	{"time", "duration", "time limit, such as 6h"},
	{"retries", "N", "further attempts after a failure or a reboot"},
	{"dir", "dir", "working directory (default: the current one)"},
	{"env", "NAME=value", "a variable; may be repeated"},
	{"log", "file", "where its output goes"},
	{"mask", "yes|no", "no: leave every GPU visible, for scripts that use cuda:{gpu}"},
	{"preemptible", "yes|no", "yes: it may fill any gap, and gives way when its GPUs are needed"},
	{"signal", "name", "what tells it to save and end, such as USR1 (default TERM)"},
	{"hold", "yes|no", "yes: it waits until \"gpuqueue set TASK hold=no\""},
	{"stall", "duration", "fail it once it has been silent this long with idle GPUs"},
	{"snapshot", "yes|no", "yes: run the code as it is now, whatever is edited meanwhile"},
	{"sbatch", "options", "extra sbatch options under the Slurm backend"},
}

// taskOptions collects options from flags, both as typed and as read.
type taskOptions struct {
	typed [][2]string
	read  *queue.Options
}

// takeOptions gives c flags for the named task options, or for all. Words after the first argument are the user's command.
func takeOptions(c *cobra.Command, names ...string) *taskOptions {
	o := &taskOptions{read: queue.NewOptions()}
	for _, f := range optionFlags {
		if len(names) == 0 || slices.Contains(names, f.name) {
			c.Flags().Var(setting.NewValue(new(string), f.kind, "", func(value string) (string, error) {
				o.typed = append(o.typed, [2]string{f.name, value})
				return value, o.read.Set(f.name, value)
			}), f.name, f.usage)
		}
	}
	c.Flags().SortFlags = false
	c.Flags().SetInterspersed(false)
	return o
}

func needCommand(c *cobra.Command, args []string) error {
	if len(args) == 0 {
		return fmt.Errorf("give a command, as in: %s -- python train.py", c.CommandPath())
	}
	return nil
}

func addCommand(s *settings) *cobra.Command {
	c := &cobra.Command{
		Use:   "add [options] -- COMMAND...",
		Short: "Append a task to the file, and print its id",
		Long: `Append a task with its arguments intact. It runs in the current directory and
Python environment, in place of the file's set-up lines. One argument in quotes
is read as a shell command.

The same options go after #gq in a text file (#gq gpus=2 time=6h), and are keys
in YAML.`,
		Example: `  gpuqueue add -- python train.py --lr 1e-3
  gpuqueue add --gpus 2 --name big --time 6h -- python train.py --big
  gpuqueue add --after big 'python eval.py | tee scores.txt'`,
		Args: needCommand,
	}
	s.give(c, fileFlags)
	options := takeOptions(c)
	var out changes
	out.takeFlag(c)
	_ = c.RegisterFlagCompletionFunc("after", completeTasks(s)) // the flag exists
	c.RunE = func(_ *cobra.Command, args []string) error {
		client, err := s.client()
		if err != nil {
			return err
		}
		typed, err := withCaller(options.typed)
		if err != nil {
			return err
		}
		return add(client, args, typed, out)
	}
	return c
}

// withCaller adds the caller's directory and Python environment to a task's options.
func withCaller(typed [][2]string) ([][2]string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("%w; run this from a directory that exists", err)
	}
	var options, env [][2]string
	for _, option := range typed {
		switch given := option[1]; {
		case option[0] == "env":
			env = append(env, option)
		case option[0] != "dir":
			options = append(options, option)
		case filepath.IsAbs(given) || given[0] == '~':
			dir = given
		default:
			dir = filepath.Join(dir, given)
		}
	}
	options = append(options, [2]string{"dir", dir})
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV", "PYTHONPATH", "LD_LIBRARY_PATH", "PATH"} {
		if value := os.Getenv(name); value != "" {
			options = append(options, [2]string{"env", name + "=" + value})
		}
	}
	return append(options, env...), nil
}

// add appends a task and prints its id.
//
// The file gives no id, so the task is found by its command, among those that are new
// since just before the append. Other `add` commands wait meanwhile. Asking first also
// has the owner read an editor's save, of which the new line could else seem a part.
func add(client dispatch.Client, args []string, options [][2]string, out changes) error {
	entry, err := taskfile.NewEntry(client.File, args, options)
	if err != nil {
		return err
	}

	var before int64
	var status dispatch.Status
	waitsSince := time.Now()
	lock, unknown := lockAdds(client.File)
	if unknown == nil {
		defer lock.Close()
		before, status, unknown = lastID(client, entry.Command)
	}
	// Waiting for other commands counts only if the queue is behind, or each in turn would wait in full for a stopped runner.
	if !status.Reading {
		waitsSince = time.Now()
	}

	command, err := queue.Add(client.File, args, options)
	if err != nil {
		return err
	}

	// The task is queued, whatever happens from here on.
	var added dispatch.TaskStatus
	if unknown == nil {
		// A user who thought that it hangs would press Ctrl-C, and add the task again.
		notice := time.AfterFunc(noticeAfter, func() { tell("added to %s; waiting for its id, which Ctrl-C skips", client.File) })
		added, status, unknown = awaitTask(client, command, before, waitsSince.Add(readPatience))
		notice.Stop()
		lock.Close() // before anything is printed, which may block
	}
	if unknown != nil {
		tell("added to %s, but its id is not known: %v", client.File, unknown)
		return out.print(nil)
	}
	if !out.asJSON {
		fmt.Println(*added.ID)
	}
	if err := out.print([]dispatch.TaskStatus{added}); err != nil {
		return err
	}
	if added.State == dispatch.Invalid {
		return errors.New(added.Reason + "; the task stays in the file until you mend or cancel it")
	}
	tellIfIdle(status)
	return nil
}

func lockAdds(file string) (io.Closer, error) {
	at, err := control.Locate(file)
	if err != nil {
		return nil, err
	}
	if err := at.MakeStateForCommand(); err != nil {
		return nil, err
	}
	return at.LockAdds()
}

// lastWith returns the newest task that has a command, or one without an ID.
func lastWith(client dispatch.Client, command string) (dispatch.TaskStatus, dispatch.Status, error) {
	status, err := client.Status(dispatch.Selection{Match: command, Since: time.Minute}, dispatch.View{})
	for _, t := range slices.Backward(status.Tasks) {
		if t.Command == command {
			return t, status, err
		}
	}
	return dispatch.TaskStatus{}, status, err
}

func lastID(client dispatch.Client, command string) (int64, dispatch.Status, error) {
	t, status, err := lastWith(client, command)
	if t.ID == nil {
		return 0, status, err
	}
	return *t.ID, status, err
}

const (
	// readPatience is how long add waits for its line to be read, as it is not during a save or while the runner is stopped.
	readPatience = 20 * time.Second
	// pausedPatience is the same for a queue that says why nothing starts: with a full disk or a
	// refused file it reads nothing either. Only the pauses between answers count, so a busy runner has its time.
	pausedPatience = 2 * time.Second
	// noticeAfter is when add says that it waits.
	noticeAfter = 8 * time.Second
)

// awaitTask waits for a task with this command whose id is above before.
func awaitTask(client dispatch.Client, command string, before int64, deadline time.Time) (dispatch.TaskStatus, dispatch.Status, error) {
	var pace poller
	var paused time.Duration
	for {
		t, status, err := lastWith(client, command)
		if err != nil || t.ID != nil && *t.ID > before {
			return t, status, err
		}
		if time.Now().After(deadline) || paused > pausedPatience {
			return t, status, errors.New(cmp.Or(status.Paused, "the runner has not read it yet"))
		}

		pause := pace.next(status)
		time.Sleep(pause)
		if status.Paused != "" {
			paused += pause
		}
	}
}
