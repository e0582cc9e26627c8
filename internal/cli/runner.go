package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"mvdan.cc/sh/v3/shell"

	"gpuqueue/dispatch"
	"gpuqueue/internal/aside"
	"gpuqueue/internal/console"
	"gpuqueue/internal/heap"
	"gpuqueue/internal/metrics"
	"gpuqueue/internal/notify"
	"gpuqueue/internal/screen"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/slurm"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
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
	return zerolog.New(zerolog.ConsoleWriter{Out: out, NoColor: !screen.Of(os.Stderr).Colour, TimeFormat: time.DateTime}).With().Timestamp().Logger()
}

// afterSignal is how long a runner that was told to end waits for its last messages to be written.
const afterSignal = 2 * time.Second

// runQueue is gpuqueue without a command.
func (s *settings) runQueue() error {
	heap.KeepSmall()
	keepThreads()
	// In `gpuqueue 2>&1 | tee log`, tee may end first. Ignoring the signal instead would pass that on to children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	stderr := console.New(os.Stderr)
	config, err := s.runnerConfig(stderr)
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
	file, _ := filepath.Abs(config.File) // runnerConfig has found the working directory
	config.OnEvent = func(e dispatch.Event) {
		notifier.Send(notify.Event{Kind: e.Kind, File: file, Task: e.Task, Message: e.Message})
	}

	ctx, stop := interrupted()
	setting.Watch(ctx, machineConfig, func(path string) {
		warn(path + " has changed; restart the runner for that to apply, which leaves its tasks running")
	})
	well, err := s.drain(ctx, config, warn)
	signalled := ctx.Err() != nil

	// The queue's lock is gone, and from here a signal ends the process at once.
	// So nobody has to wait for the last notification, or for a stopped terminal.
	stop()
	notifier.Close()
	if !signalled {
		stderr.Finish()
	} else if !stderr.FinishWithin(afterSignal) && err != nil {
		return exit{status: 2} // its message would block too
	}

	if err == nil && !well {
		return exit{status: 1}
	}
	return err
}

// keepThreads lets the runner outlive a task that uses up the user's processes.
// Go would use a thread for each core, which one loop has no need of.
func keepThreads() {
	const cores, blockingCalls = 4, 12 // one for each of 8 cards, and a few for files
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), cores))
	aside.KeepThreads(cores + blockingCalls)
}

// vet finds the faults of settings that are read late. A bad --append would else fail task after task.
func (s *settings) vet() error {
	if err := s.vetBorrowing(); err != nil {
		return err
	}
	probe := queue.Task{Command: "python train.py", Options: queue.NewOptions()}
	if _, err := probe.Prepare(queue.Launch{Dir: "/", Append: s.Append}); err != nil {
		return err
	}
	if _, err := s.sbatchFields(); err != nil && s.backend == "slurm" {
		return err
	}
	if s.backend == "slurm" && !s.Rules.Hours.Always() {
		return errors.New("--hours cannot work under Slurm, which decides when a job starts; leave it out, or give tasks a `begin`")
	}
	if s.backend == "slurm" {
		if why := state.RefusedOnCluster(s.Rules.Defaults); why != nil {
			return fmt.Errorf("--defaults: %s", why)
		}
	}
	notifier, err := notify.New(notify.Config{URLs: s.notify}) // it contacts no service
	if err == nil {
		notifier.Close()
	}
	return err
}

func (s *settings) vetBorrowing() error {
	if s.Rules.Borrowing.On && s.backend == "slurm" {
		return errors.New("--borrow needs to see idle GPUs and who waits for them, which Slurm does not show; leave it out, or give --borrow=false")
	}
	return nil
}

// vainBorrowing says why --borrow has no effect, if it has none.
func (s *settings) vainBorrowing() string {
	switch borrowing := s.Rules.Borrowing; {
	case !borrowing.On:
	case s.Limits.MaxPerUser == 0:
		return "--borrow does nothing without a cap, since any idle GPU may be taken; set --max-per-user to your share"
	case borrowing.Most == s.Limits.MaxPerUser:
		return fmt.Sprintf("--borrow does nothing, since the cap of %d is from %s, which does not say `borrow: true`", borrowing.Most, machineConfig)
	}
	return ""
}

func (s *settings) runnerConfig(stderr *console.Console) (config dispatch.Config, err error) {
	if err := s.vet(); err != nil {
		return config, err
	}
	config = s.Config
	config.Environ = environ()
	config.Registry = registry()
	config.Log = newLog(stderr)
	if stderr.IsTerminal() {
		config.OnProgress = func(p dispatch.Progress) { stderr.Show(screen.LiveLine(p, time.Now(), stderr.Width())) }
	}
	if config.File == "" {
		config.File, err = defaultFile()
		if err != nil {
			return config, err
		}
	}
	config.Dir, err = os.Getwd()
	if err != nil {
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

// drain runs a runner with its metrics, and closes both.
func (s *settings) drain(ctx context.Context, config dispatch.Config, warn func(string)) (well bool, err error) {
	runner, err := dispatch.Open(config)
	if err != nil {
		return false, err
	}
	for _, note := range append(s.strayVariables(), s.inheritedLimit(), s.vainBorrowing()) {
		if note != "" {
			warn(note)
		}
	}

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
		events, err := metrics.TensorBoard(s.tensorboard, max(s.Interval, time.Second), sample, warn)
		if err != nil {
			return false, err
		}
		closers = append(closers, events)
	}
	return runner.Run(ctx)
}

func (s *settings) sbatchFields() ([]string, error) {
	args, err := shell.Fields(s.sbatchArgs, os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("--sbatch-args: %w; quote the options as for a shell", err)
	}
	return args, nil
}

func (s *settings) newCluster(warn func(string)) func(dir string) (dispatch.Cluster, error) {
	return func(dir string) (dispatch.Cluster, error) {
		args, err := s.sbatchFields()
		if err != nil {
			return nil, err
		}
		config := slurm.Config{Dir: dir, Args: args, MaxPending: s.maxPending, Environ: environ(), Warn: warn}
		// A second suits a driver. A controller that a whole site shares has a slower default.
		if s.flags.Changed("interval") {
			config.Interval = s.Interval
		}
		return slurm.New(config)
	}
}
