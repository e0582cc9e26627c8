package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
	"gpuqueue/internal/tui"
	"gpuqueue/proc"
	"gpuqueue/queue"
)

// openMachine opens the GPUs for a command that has no queue. Call done when finished.
func (s *settings) openMachine() (machine *gpustate.Machine, done func(), err error) {
	config, private := s.Machine, ""
	config.Queue = tui.ForegroundTag
	if config.Simulate > 0 {
		if private, err = os.MkdirTemp("", "gpuqueue-simulated-"); err != nil {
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
	if wish.Limits = s.Limits; wish.Options.GPUs < 0 {
		wish.Options.GPUs = s.DefaultGPUs
	}
	screen, began, told := newConsole(os.Stderr), time.Now(), false
	defer screen.finishWithin(beforeStart)
	wish.OnWait = func(reason string) {
		if !told {
			if told = true; !screen.terminal {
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
	options := takeOptions(c, "gpus", "vram", "share", "device", "time", "dir", "env", "mask")
	s.give(c, placingFlags, gpuFlags, []string{"grace"})
	c.RunE = func(_ *cobra.Command, typed []string) error {
		args, err := foregroundCommand(typed, options.read)
		if err != nil {
			return err
		}
		task, err := choosingTask(typed, options)
		if err != nil {
			return err
		}
		machine, done, err := s.openMachine()
		if err != nil {
			return err
		}
		defer done()
		ctx, stop := interrupted()
		grant, err := s.claim(ctx, machine, dispatch.Wish{Options: options.read, Claim: true, Interval: s.Interval, Environ: environ()})
		if stop(); errors.Is(err, context.Canceled) {
			return exit{status: 130}
		} else if err != nil {
			return err
		}
		if task != nil {
			program, err := task.Prepare(queue.Launch{GPUs: grant.GPUs})
			if err != nil {
				return err
			}
			args, options.read.Env = []string{"bash", "-c", program.Script}, program.Env
		}
		return s.runWith(grant, args, options.read)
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
func (s *settings) runWith(grant dispatch.Grant, args []string, options *queue.Options) error {
	id := strconv.Itoa(os.Getpid())
	spec := proc.Spec{
		Dir: options.Dir, Limit: options.Time, Grace: s.Grace,
		Env: slices.Concat(grant.Environ, options.Env, []string{"GPUQUEUE_QUEUE=" + tui.ForegroundTag, "GPUQUEUE_TASK_ID=" + id}),
	}
	if grant.Hold != nil {
		spec.Claims, spec.Markers = grant.Hold.Files, grant.Hold.Markers
	}
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "{gpu}", text.Ints(grant.GPUs))
	}
	if options.Time > 0 {
		notice := time.AfterFunc(options.Time, func() {
			tell("the time limit of %s is up; stopping the command, by force after %s", text.Limit(options.Time), text.Limit(s.Grace))
		})
		defer notice.Stop()
	}
	status, err := proc.Run(args, spec)
	if err != nil {
		return exit{status, err.Error()}
	} else if status != 0 {
		return exit{status: status}
	}
	return nil
}

// choosesGPUs matches the commands that may name or count GPUs themselves.
var choosesGPUs = regexp.MustCompile(`CUDA_VISIBLE_DEVICES|torchrun|torch\.distributed|accelerate|deepspeed`)

// choosingTask reads such a command as a line of a task file, so that here too it
// gets as many GPUs as it names and cannot escape them. For others it returns nil.
func choosingTask(args []string, options *taskOptions) (*queue.Task, error) {
	if !slices.ContainsFunc(slices.Concat(args, options.read.Env), choosesGPUs.MatchString) {
		return nil, nil
	}
	dir, err := os.MkdirTemp("", "gpuqueue-run-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "command")
	if _, err := queue.Add(file, args, options.typed); err != nil {
		return nil, err
	}
	tasks, _, err := queue.Check(file, queue.Config{})
	if err != nil {
		return nil, err
	}
	task := tasks[0]
	task.ID, options.read.GPUs = int64(os.Getpid()), task.GPUs
	return task, nil
}

// foregroundCommand reads args as add does, and finds now the mistakes that would else show after a long wait.
func foregroundCommand(args []string, options *queue.Options) (_ []string, err error) {
	if options.Dir != "" {
		if options.Dir, err = parsePath(options.Dir); err != nil {
			return nil, fmt.Errorf("--dir: %w", err)
		} else if info, err := os.Stat(options.Dir); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("--dir: %s is not a directory", options.Dir)
		}
	}
	program := args[0]
	if name, _, assigns := strings.Cut(program, "="); len(args) > 1 && assigns && syntax.ValidName(name) {
		return append([]string{"env"}, args...), nil
	} else if strings.Contains(program, "/") && !filepath.IsAbs(program) && options.Dir != "" {
		program = options.Dir + "/" + program
	}
	switch _, err := exec.LookPath(program); {
	case err == nil || errors.Is(err, exec.ErrDot):
		return args, nil
	case len(args) == 1 && strings.ContainsAny(args[0], " \t\n|&;<>$"):
		return []string{"bash", "-c", args[0]}, nil
	case errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist):
		return nil, exit{127, args[0] + ": command not found"}
	default:
		return nil, exit{126, fmt.Sprintf("%s: %v", args[0], errors.Unwrap(err))}
	}
}

func pickCommand(s *settings) *cobra.Command {
	var wait, relax, orCPU bool
	c := &cobra.Command{
		Use:   "pick",
		Short: "Print the indices of idle GPUs",
		Long: `Print idle GPUs as CUDA_VISIBLE_DEVICES wants them, such as 0,3. The exit status
is 1 if there are too few. They are not claimed: "gpuqueue run" does that.`,
		Example: "  CUDA_VISIBLE_DEVICES=$(gpuqueue pick --gpus 2 --wait) python train.py",
		Args:    atMost(0),
	}
	options := takeOptions(c, "gpus", "vram", "device")
	c.Flags().BoolVar(&wait, "wait", false, "wait until there are enough")
	c.Flags().BoolVar(&relax, "relax", false, "if too few are idle, accept load and memory up to 0.5, then 0.9")
	c.Flags().BoolVar(&orCPU, "or-cpu", false, "if there are too few, or no driver, print an empty line and succeed")
	s.give(c, placingFlags, gpuFlags)
	c.RunE = func(*cobra.Command, []string) error {
		visible, err := s.pick(dispatch.Wish{Options: options.read}, wait, relax)
		var shortage *dispatch.Shortage
		switch {
		case errors.Is(err, context.Canceled):
			return exit{status: 130}
		case err != nil && orCPU:
			tell("no GPU: %v", err)
		case errors.As(err, &shortage):
			return failf("%s", shortage.Reason)
		case err != nil:
			return err
		}
		return emit(visible + "\n")
	}
	return c
}

func (s *settings) pick(wish dispatch.Wish, wait, relax bool) (string, error) {
	ctx, stop := interrupted()
	defer stop()
	thresholds := []float64{0}
	if relax {
		thresholds = append(thresholds, 0.5, 0.9)
	}
	var last error
	for i, threshold := range thresholds {
		m := &s.Machine
		m.MaxLoad, m.MaxMemory, m.IgnoreProcesses = max(m.MaxLoad, threshold), max(m.MaxMemory, threshold), m.IgnoreProcesses || i > 0
		if wait && i == len(thresholds)-1 {
			wish.Interval = s.Interval
		}
		machine, done, err := s.openMachine()
		if err != nil {
			return "", err
		}
		grant, err := s.acquire(ctx, machine, wish)
		done()
		if last = err; !errors.As(err, new(*dispatch.Shortage)) {
			return grant.Visible, err
		}
	}
	return "", last
}
