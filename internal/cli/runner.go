package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"mvdan.cc/sh/v3/shell"

	"gpuqueue/dispatch"
	"gpuqueue/internal/metrics"
	"gpuqueue/internal/notify"
	"gpuqueue/internal/slurm"
	"gpuqueue/internal/text"
)

// interrupted ends with Ctrl-C, TERM or a closed terminal. Under nohup, HUP stays ignored.
func interrupted() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signal.NotifyContext(context.Background(), signals...)
}

func newLog(out io.Writer) zerolog.Logger {
	return zerolog.New(zerolog.ConsoleWriter{Out: out, NoColor: !colourful(os.Stderr), TimeFormat: time.DateTime}).With().Timestamp().Logger()
}

// runQueue is gpuqueue without a command.
func (s *settings) runQueue() (err error) {
	ctx, stop := interrupted()
	defer stop()
	screen := newLiveLine(os.Stderr)
	defer screen.show("")
	config, err := s.runnerConfig(screen)
	if err != nil {
		return err
	}
	warn := func(message string) { config.Log.Warn().Msg(text.Line(message)) }
	if s.backend == "slurm" {
		config.NewCluster = s.newCluster(warn)
	}
	notifier, err := notify.New(notify.Config{URLs: s.notify, On: s.notifyOn, Command: s.onEvent, Environ: config.Environ, Warn: warn})
	if err != nil {
		return err
	}
	defer notifier.Close()
	config.OnEvent = func(e dispatch.Event) {
		notifier.Send(notify.Event{Kind: e.Kind, File: config.File, Task: e.Task, Message: e.Message})
	}
	runner, err := dispatch.Open(config)
	if err != nil {
		return err
	}
	well, err := s.drain(ctx, runner, warn)
	stop() // a second Ctrl-C need not wait for the last notification
	if err == nil && !well {
		return exit{status: 1}
	}
	return err
}

func (s *settings) runnerConfig(screen *liveLine) (config dispatch.Config, err error) {
	config = s.Config
	config.Environ, config.Registry, config.Log = environ(), registry(), newLog(screen)
	if screen.terminal {
		config.OnProgress = func(p dispatch.Progress) { screen.show(progressLine(p, time.Now())) }
	}
	if config.File == "" {
		if config.File, err = defaultFile(); err != nil {
			return config, err
		}
	}
	if config.Dir, err = os.Getwd(); err != nil {
		return config, fmt.Errorf("%w; start gpuqueue from a directory that exists", err)
	}
	if config.LogDir != "" {
		if !filepath.IsAbs(config.LogDir) {
			config.LogDir = filepath.Join(config.Dir, config.LogDir)
		}
		if err := os.MkdirAll(config.LogDir, 0o777); err != nil {
			return config, fmt.Errorf("--log-dir: %w", err)
		}
	}
	return config, nil
}

// drain runs an open runner with its metrics, and closes both.
func (s *settings) drain(ctx context.Context, runner *dispatch.Runner, warn func(string)) (well bool, err error) {
	var closers []io.Closer
	defer func() {
		// The runner goes first, which frees whoever waits for a sample.
		if problem := runner.Close(); problem != nil {
			warn(problem.Error())
		}
		for _, c := range closers {
			c.Close()
		}
	}()
	sample := func() metrics.Sample {
		gpus, counts, paused := runner.Sample()
		return metrics.Sample{GPUs: gpus, Counts: counts, Paused: paused}
	}
	if s.metrics != "" {
		server, err := metrics.Serve(s.metrics, sample)
		if err != nil {
			return false, err
		}
		closers = append(closers, server)
	}
	if s.tensorboard != "" {
		board, err := metrics.Board(s.tensorboard, max(s.Interval, time.Second), sample, warn)
		if err != nil {
			return false, err
		}
		closers = append(closers, board)
	}
	return runner.Run(ctx)
}

func (s *settings) newCluster(warn func(string)) func(dir string) (dispatch.Cluster, error) {
	return func(dir string) (dispatch.Cluster, error) {
		args, err := shell.Fields(s.sbatchArgs, os.Getenv)
		if err != nil {
			return nil, fmt.Errorf("--sbatch-args: %w; quote the options as for a shell", err)
		}
		config := slurm.Config{Dir: dir, Args: args, MaxPending: s.maxPending, Environ: environ(), Warn: warn}
		// A second suits a driver. A controller that a whole site shares has a slower default.
		if s.flags.Changed("interval") {
			config.Interval = s.Interval
		}
		return slurm.New(config)
	}
}

func progressLine(p dispatch.Progress, now time.Time) string {
	line := dispatch.Summary(p.Counts)
	if p.Left > 0 {
		line += ", about " + text.Duration(p.Left) + " left"
	}
	switch {
	case p.Reason != "" && !p.Since.IsZero():
		line += fmt.Sprintf(" | waited %s: %s", text.Duration(now.Sub(p.Since)), p.Reason)
	case p.Reason != "":
		line += " | " + p.Reason
	case p.Counts[dispatch.Running]+p.Counts[dispatch.Waiting] == 0:
		line += " | append a line to the file to start a task"
	}
	return line
}
