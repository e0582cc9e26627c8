package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/taskfile"
	"gpuqueue/internal/text"
	"gpuqueue/proc"
	"gpuqueue/queue"
)

// openMachine opens the GPUs for a command that has no queue. Call done when finished.
func (s *settings) openMachine() (machine *gpustate.Machine, done func(), err error) {
	config, private := s.Machine, ""
	config.Queue = gpurule.ForegroundTag
	if config.Simulate > 0 {
		private, err = os.MkdirTemp("", "gpuqueue-simulated-")
		if err != nil {
			return nil, nil, err
		}
		config.LockDir = private
	}
	machine, err = gpustate.Open(config)
	done = func() {
		if machine != nil {
			machine.Close()
		}
		os.RemoveAll(private)
	}
	if err != nil {
		done()
	}
	return machine, done, err
}

// inheritedLimit speaks of a CUDA_VISIBLE_DEVICES that the user may have forgotten, if it limits the GPUs.
func (s *settings) inheritedLimit() string {
	if m := s.Machine; m.Visible != nil && len(m.Only) == 0 && m.Simulate == 0 && s.backend != "slurm" {
		return fmt.Sprintf("this shell's CUDA_VISIBLE_DEVICES=%s acts as --only; unset it to use every GPU", *m.Visible)
	}
	return ""
}

// acquire finds GPUs. If the wish is to wait, it shows for how long and for what.
func (s *settings) acquire(ctx context.Context, machine *gpustate.Machine, wish dispatch.Wish) (dispatch.Grant, error) {
	wish.Limits = s.Limits
	if wish.Options.GPUs < 0 {
		wish.Options.GPUs = s.DefaultGPUs
	}
	screen := newConsole(os.Stderr)
	began := time.Now()
	told := false
	defer screen.finishWithin(beforeStart)
	wish.OnWait = func(reason string) {
		if !told {
			told = true
			if !screen.terminal {
				tellTo(screen, "waiting: %s", reason)
			}
			if note := s.inheritedLimit(); note != "" {
				tellTo(screen, "%s", note)
			}
		}
		screen.show(fmt.Sprintf("waited %s: %s", text.Duration(time.Since(began)), reason))
	}
	return dispatch.Acquire(ctx, machine, wish)
}

func runCommand(s *settings) *cobra.Command {
	c := &cobra.Command{
		Use:   "run [options] -- COMMAND...",
		Short: "Wait for GPUs, then run a command in the foreground",
		Long: `Wait for idle GPUs, claim them, and run a command in this terminal. It goes
before your own queues, and exits as the command does. {gpu} in an argument
becomes the GPUs' indices. One argument in quotes is read as a shell command.`,
		Example: "  gpuqueue run -- python debug.py\n  gpuqueue run --gpus 2 --time 1h -- bash",
		Args:    needCommand,
	}
	options := takeOptions(c, "gpus", "vram", "share", "device", "time", "dir", "env", "mask", "snapshot")
	c.Flags().Lookup("snapshot").Hidden = true // it is there to be refused with a reason
	s.give(c, placingFlags, gpuFlags, []string{"grace"})
	c.RunE = func(_ *cobra.Command, args []string) error {
		f, err := readForeground(args, options.typed)
		if err != nil {
			return err
		}
		machine, done, err := s.openMachine()
		if err != nil {
			return err
		}
		defer done()

		wanted := queue.Options(*f.task.Options)
		ctx, stop := interrupted()
		grant, err := s.claim(ctx, machine, dispatch.Wish{Options: &wanted, Claim: true, Interval: s.Interval, Environ: environ()})
		stop()
		if errors.Is(err, context.Canceled) {
			return exit{status: 130}
		}
		if err != nil {
			return err
		}

		program, err := f.prepare(grant.GPUs)
		if err != nil {
			return err
		}
		return s.runWith(grant, program, wanted.Time)
	}
	return c
}

// claim waits for GPUs and names them. A slow card or terminal can make their
// reading old; they are then read once more, and if one was taken the wait goes on.
func (s *settings) claim(ctx context.Context, machine *gpustate.Machine, wish dispatch.Wish) (dispatch.Grant, error) {
	for {
		grant, err := s.acquire(ctx, machine, wish)
		if err != nil {
			return grant, err
		}
		tellBeforeStart("CUDA_VISIBLE_DEVICES=%s", grant.Visible)
		if grant.Hold == nil || time.Now().Before(grant.Hold.Expires()) || grant.Hold.Confirm() {
			return grant, nil
		}
		grant.Hold.Release()
		tellBeforeStart("GPU %s was taken before the start; waiting again", text.Ints(grant.GPUs))
	}
}

// runWith runs a command in the foreground on the GPUs granted, and exits as it does.
func (s *settings) runWith(grant dispatch.Grant, program task.Program, limit time.Duration) error {
	id := strconv.Itoa(os.Getpid())
	spec := proc.Spec{
		Dir: program.Dir, Limit: limit, Grace: s.Grace,
		Env: slices.Concat(grant.Environ, program.Env, []string{"GPUQUEUE_QUEUE=" + gpurule.ForegroundTag, "GPUQUEUE_TASK_ID=" + id}),
	}
	if grant.Hold != nil {
		spec.Claims = grant.Hold.Files
		spec.Markers = grant.Hold.Markers
	}
	if limit > 0 {
		notice := time.AfterFunc(limit, func() {
			tell("the time limit of %s is up; stopping the command, by force after %s", text.Limit(limit), text.Limit(s.Grace))
		})
		defer notice.Stop()
	}
	status, err := proc.Run(bashArgv(program.Script), spec)
	if err != nil {
		return exit{status, err.Error()}
	} else if status != 0 {
		return exit{status: status}
	}
	return nil
}

// A foreground is the command of `run`, read as `add` would queue it.
type foreground struct {
	args    []string
	options [][2]string
	task    *task.Task
}

// readForeground also finds the mistakes that would else show after a long wait.
func readForeground(args []string, options [][2]string) (*foreground, error) {
	f := &foreground{args: args, options: options}
	if _, err := exec.LookPath(args[0]); err == nil && len(args) == 1 {
		f.args = []string{shell.Word(args[0])} // a program, whatever its name would mean to bash
	}
	var err error
	f.task, err = f.read(f.args)
	if err != nil {
		return nil, err
	}
	if f.task.Snapshot {
		return nil, errors.New("run takes no snapshot, and runs the live code; leave snapshot out, or queue the command with `gpuqueue add --snapshot yes`")
	}
	dir, err := task.ResolvePath(".", f.task.Dir)
	if err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("--dir: %s is not a directory", f.task.Dir)
	}
	// A shell command may have an answer to a missing program, as in `a || b`.
	if len(args) > 1 || !strings.ContainsAny(args[0], " \t\n|&;<>$") {
		if err := f.findProgram(dir); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *foreground) read(args []string) (*task.Task, error) {
	tasks, err := taskfile.ReadCommand(args, f.options, taskfile.Config{Dir: "."})
	if err != nil {
		return nil, err
	}
	if len(tasks) > 1 {
		return nil, fmt.Errorf("the command makes %d tasks; queue it with `gpuqueue add`", len(tasks))
	}
	tasks[0].ID = int64(os.Getpid())
	return tasks[0], nil
}

// findProgram fails as a shell would: with 127 for a program that is missing, and 126 for one that cannot run.
func (f *foreground) findProgram(dir string) error {
	if task.Missing(f.task, ".") == "" {
		return nil
	}
	name := task.FirstProgram(f.task)
	if strings.Contains(name, "/") {
		path, _ := task.ResolvePath(dir, name) // it fails only for ~, which FirstProgram leaves out
		if _, err := exec.LookPath(path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return exit{126, fmt.Sprintf("%s: %v", name, errors.Unwrap(err))}
		}
	}
	return exit{127, name + ": command not found"}
}

// prepare returns what runs on the GPUs granted. The arguments have passed through the
// user's shell already, so {gpu} counts anywhere in them, and not only outside quotes.
func (f *foreground) prepare(gpus []int) (task.Program, error) {
	args := slices.Clone(f.args)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "{gpu}", text.Ints(gpus))
	}
	t, err := f.read(args)
	if err != nil {
		return task.Program{}, err
	}
	return task.Prepare(t, task.Launch{Dir: ".", GPUs: gpus})
}

// bashArgv returns the arguments with which bash runs a script and leaves standard input to it.
// Linux takes at most 128 KiB in one argument, so a longer script goes in parts, which bash joins.
func bashArgv(script string) []string {
	const most = 100 << 10
	if len(script) <= most {
		return []string{"bash", "-c", script}
	}
	argv := []string{"bash", "-c", `printf -v __gq_script %s "$@"; set --; eval "$__gq_script"`, "bash"}
	for part := range slices.Chunk([]byte(script), most) {
		argv = append(argv, string(part))
	}
	return argv
}
