package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
	"gpuqueue/proc"
)

// foregroundTag stands where a queue's tag does, in the claims of `run` and `doctor`.
const foregroundTag = "run"

// openMachine opens the GPUs for a command that has no queue. Call done when finished.
func (s *settings) openMachine() (machine *gpustate.Machine, done func(), err error) {
	config, private := s.Machine, ""
	config.Queue = foregroundTag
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

// acquire finds GPUs. If the wish is to wait, it shows for how long and for what.
func (s *settings) acquire(ctx context.Context, machine *gpustate.Machine, wish dispatch.Wish) (dispatch.Grant, error) {
	if wish.Limits = s.Limits; wish.Options.GPUs < 0 {
		wish.Options.GPUs = s.DefaultGPUs
	}
	screen, began, told := newLiveLine(os.Stderr), time.Now(), false
	defer screen.show("")
	wish.OnWait = func(reason string) {
		screen.show(fmt.Sprintf("waited %s: %s", text.Duration(time.Since(began)), reason))
		if !screen.terminal && !told {
			told = true
			tell("waiting: %s", reason)
		}
	}
	return dispatch.Acquire(ctx, machine, wish)
}

func runCommand(s *settings) *cobra.Command {
	c := &cobra.Command{
		Use:   "run [options] -- COMMAND...",
		Short: "Wait for GPUs, then run a command in the foreground",
		Long: `Wait for idle GPUs, claim them, and run a command in this terminal. It goes before
your own queues, and exits as the command does. {gpu} in an argument becomes the
GPUs' indices.`,
		Example: "  gpuqueue run -- python debug.py\n  gpuqueue run --gpus 2 --time 1h -- bash",
		Args:    needCommand,
	}
	options := takeOptions(c, "gpus", "vram", "share", "device", "time", "dir", "env", "mask")
	s.give(c, placingFlags, gpuFlags, []string{"grace"})
	c.RunE = func(_ *cobra.Command, args []string) error {
		machine, done, err := s.openMachine()
		if err != nil {
			return err
		}
		defer done()
		ctx, stop := interrupted()
		grant, err := s.acquire(ctx, machine, dispatch.Wish{Options: options.read, Claim: true, Interval: s.Interval, Environ: environ()})
		if stop(); errors.Is(err, context.Canceled) {
			return exit{status: 130}
		} else if err != nil {
			return err
		}
		spec := proc.Spec{
			Dir: options.read.Dir, Limit: options.read.Time, Grace: s.Grace,
			Env: slices.Concat(grant.Environ, options.read.Env, []string{"GPUQUEUE_QUEUE=" + foregroundTag, "GPUQUEUE_TASK_ID=" + strconv.Itoa(os.Getpid())}),
		}
		if grant.Hold != nil {
			spec.Claims, spec.Markers = grant.Hold.Files, grant.Hold.Markers
		}
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "{gpu}", text.Ints(grant.GPUs))
		}
		tell("CUDA_VISIBLE_DEVICES=%s", grant.Visible)
		status, err := proc.Run(args, spec)
		if err != nil {
			return exit{status, err.Error()}
		} else if status != 0 {
			return exit{status: status}
		}
		return nil
	}
	return c
}

func pickCommand(s *settings) *cobra.Command {
	var wait, relax, orCPU bool
	c := &cobra.Command{
		Use:   "pick",
		Short: "Print the indices of idle GPUs",
		Long: `Print idle GPUs as CUDA_VISIBLE_DEVICES wants them, such as 0,3. The exit status
is 1 if there are too few. They are not claimed: "gpuqueue run" does that.`,
		Example: "  CUDA_VISIBLE_DEVICES=$(gpuqueue pick --gpus 2 --wait) python train.py",
		Args:    cobra.NoArgs,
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
		fmt.Println(visible)
		return nil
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
