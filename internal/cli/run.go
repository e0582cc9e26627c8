package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/console"
	"gpuqueue/internal/foreground"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/task"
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
	stderr := console.New(os.Stderr)
	began := time.Now()
	told := false
	defer stderr.FinishWithin(beforeStart)
	wish.OnWait = func(reason string) {
		if !told {
			told = true
			if !stderr.IsTerminal() {
				console.Tell(stderr, "waiting: %s", reason)
			}
			if note := s.inheritedLimit(); note != "" {
				console.Tell(stderr, "%s", note)
			}
		}
		stderr.Show(fmt.Sprintf("waited %s: %s", text.Duration(time.Since(began)), reason))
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
		f, err := foreground.Read(args, options.typed)
		if cannot, ok := errors.AsType[foreground.CannotRun](err); ok {
			return exit{cannot.Status, cannot.Message}
		}
		if err != nil {
			return err
		}
		machine, done, err := s.openMachine()
		if err != nil {
			return err
		}
		defer done()

		wanted := queue.Options(*f.Task.Options)
		ctx, stop := interrupted()
		grant, err := s.claim(ctx, machine, dispatch.Wish{Options: &wanted, Claim: true, Interval: s.Interval, Environ: environ()})
		stop()
		if errors.Is(err, context.Canceled) {
			return exit{status: 130}
		}
		if err != nil {
			return err
		}

		program, err := f.Prepare(grant.GPUs)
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

// beforeStart is the longest that a message may stand between a reading of the GPUs and their use.
const beforeStart = 100 * time.Millisecond

// tellBeforeStart is tell for a command that has chosen GPUs, and must use them while its reading is fresh.
func tellBeforeStart(format string, args ...any) {
	stderr := console.New(os.Stderr)
	console.Tell(stderr, format, args...)
	stderr.FinishWithin(beforeStart)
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
	status, err := proc.Run(foreground.BashArgv(program.Script), spec)
	if err != nil {
		return exit{status, err.Error()}
	} else if status != 0 {
		return exit{status: status}
	}
	return nil
}
