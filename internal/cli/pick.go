package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/usage"
)

func pickCommand(s *settings) *cobra.Command {
	var wait, relax, orCPU bool
	c := &cobra.Command{
		Use:   "pick",
		Short: "Print the indices of idle GPUs",
		Long: `Print idle GPUs as CUDA_VISIBLE_DEVICES wants them, such as 0,3. The exit status
is 1 if there are too few. They are not claimed: "gpuqueue run" does that.`,
		Example: "  CUDA_VISIBLE_DEVICES=$(gpuqueue pick --gpus 2 --wait) python train.py",
		Args:    usage.AtMost(0),
	}
	options := takeOptions(c, "gpus", "vram", "device")
	c.Flags().BoolVar(&wait, "wait", false, "wait until there are enough")
	c.Flags().BoolVar(&relax, "relax", false, "if too few are idle, accept load and memory up to 0.5, then 0.9")
	c.Flags().BoolVar(&orCPU, "or-cpu", false, "if there are too few, or no driver, print an empty line and succeed")
	s.give(c, placingFlags, gpuFlags)
	c.RunE = func(*cobra.Command, []string) error {
		visible, err := pick(s, dispatch.Wish{Options: options.read}, wait, relax)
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

func pick(s *settings, wish dispatch.Wish, wait, relax bool) (string, error) {
	ctx, stop := interrupted()
	defer stop()
	thresholds := []float64{0}
	if relax {
		thresholds = append(thresholds, 0.5, 0.9)
	}
	var last error
	for i, threshold := range thresholds {
		m := &s.Machine
		m.MaxLoad = max(m.MaxLoad, threshold)
		m.MaxMemory = max(m.MaxMemory, threshold)
		m.IgnoreProcesses = m.IgnoreProcesses || i > 0
		if wait && i == len(thresholds)-1 {
			wish.Interval = s.Interval
		}
		machine, done, err := s.openMachine()
		if err != nil {
			return "", err
		}
		grant, err := s.acquire(ctx, machine, wish)
		done()
		last = err
		if !errors.As(err, new(*dispatch.Shortage)) {
			return grant.Visible, err
		}
	}
	return "", last
}
