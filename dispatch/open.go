package dispatch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/gpustate"
	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// Config is all that a Runner is told.
type Config struct {
	File               string
	Keep, Split, Trust bool // as in queue.Config
	Machine            gpustate.Config
	Limits             Limits
	DefaultGPUs        int           // for a task that does not say
	Interval           time.Duration // between readings of the GPUs; 0 means a second
	Grace              time.Duration // between TERM and KILL
	PauseAfter         int           // quick failures in a row; 0 never pauses
	Append             string        // arguments for every task's command
	LogDir             string        // absolute; "" for the state directory
	ExitWhenEmpty      bool
	TakeOver           bool     // the last owner's host is gone for good, so its locks count for nothing
	Dir                string   // the tasks' default directory, absolute
	Environ            []string // the tasks' environment, without secrets
	Registry           string   // a directory in which to note the running file; see RunningFiles

	// NewCluster, if set, supplies the backend in place of this machine's GPUs.
	// Its argument is a directory of its own.
	NewCluster func(dir string) (Cluster, error)

	// The callbacks run on the runner's goroutine, and must not block.
	Log        zerolog.Logger
	OnEvent    func(Event)
	OnProgress func(Progress) // about once a second while something runs or waits
}

// An Event is something that a user may want to be told of.
type Event struct {
	Kind    string      // start, done, failed, paused or empty
	Task    *TaskStatus // nil for paused and empty
	Message string
}

// Open takes charge of a task file: it checks the set-up, takes the lock, reads
// the file, and adopts the tasks that an earlier runner left. It starts nothing.
// The program must have called proc.Main.
func Open(config Config) (_ *Runner, err error) {
	if config.Interval <= 0 {
		config.Interval = time.Second
	}
	r := &Runner{
		config: config, environ: withoutDevices(config.Environ), calls: make(chan func()), done: make(chan struct{}),
		drafted: make(chan error, 1), said: map[string]bool{}, unenrol: func() {},
		engine: engine{shown: config.File, dir: config.Dir, log: config.Log, onEvent: config.OnEvent, pauseAfter: config.PauseAfter},
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	r.at, err = control.Locate(config.File)
	if err != nil {
		return nil, err
	}
	r.tag = tagOf(r.at)
	r.beforeJudging = func() { r.look(false) }

	for _, step := range []func() error{r.openMachine, r.makeState, r.takeLock} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if err := r.openQueue(true); err != nil {
		return nil, err
	}
	r.unenrol = enrol(config.Registry, r.at)
	r.server.Serve()
	return r, nil
}

// openQueue reads all that the queue's last owner left. Unless newRun is set, the run goes on, with its counts.
func (r *Runner) openQueue(newRun bool) error {
	if err := r.openState(newRun); err != nil {
		return err
	}
	if err := r.openBackend(); err != nil {
		return err
	}
	return r.firstRead()
}

// makeState leaves no state beside a file that it refuses: on a colleague's file, that would lock them out.
func (r *Runner) makeState() error {
	if err := r.at.Distrust(); err != nil && !r.config.Trust {
		return err
	}
	return r.at.MakeState()
}

func (r *Runner) openMachine() (err error) {
	if r.config.NewCluster != nil {
		return nil
	}
	machine := r.config.Machine
	machine.Queue = r.tag
	if machine.Simulate > 0 {
		if err := r.makeState(); err != nil {
			return err
		}
		machine.LockDir = filepath.Join(r.at.State, "simulated-claims")
	}
	r.machine, err = gpustate.Open(machine)
	return err
}

func (r *Runner) openState(newRun bool) error {
	if err := r.openLedger(ledger.Options{Verify: true}); err != nil {
		return err
	}
	m, c := &r.memory, &r.config
	m.Limits, m.DefaultGPUs, m.Cluster, m.Cards = c.Limits, c.DefaultGPUs, c.NewCluster != nil, nil
	if err := r.load(r.fileConfig()); err != nil {
		return err
	}
	if err := r.checkLogs(); err != nil {
		return err
	}
	if first := r.firstID(); first > 1 {
		r.log.Warn().Msgf("%s has logs but no ledger, so every line in the file counts as new; ids go on from %d", r.at.State, first)
	}
	if python := pythonEnvironment(); python != m.Python {
		if m.Python != "" {
			r.log.Warn().Msgf("the Python environment is now %s; the last runner's was %s", text.Line(python), text.Line(m.Python))
		}
		m.Python = python
	}
	if newRun {
		m.Run++
		r.counts = map[State]int{}
	}
	r.unsaved[memoryKey], r.unsaved[countsKey] = m, r.counts
	return r.file.Attach()
}

func (r *Runner) fileConfig() queue.Config {
	c := &r.config
	return queue.Config{Dir: c.Dir, Keep: c.Keep, Split: c.Split, Trust: c.Trust, Cluster: c.NewCluster != nil}
}

func (r *Runner) openBackend() error {
	if err := os.MkdirAll(filepath.Join(r.at.State, "logs"), 0o700); err != nil {
		return err
	}
	if r.config.NewCluster != nil {
		cluster, err := r.config.NewCluster(filepath.Join(r.at.State, "cluster"))
		if err == nil {
			r.backend = cluster
		}
		return err
	}
	here, err := newLocal(filepath.Join(r.at.State, "results"), true, r.environ)
	if err != nil {
		return err
	}
	r.backend = here
	keep := map[string]bool{}
	for token := range r.board.running {
		keep[token] = true
	}
	// A ledger that was set aside may know of results that this one does not.
	if r.memory.Run > 1 {
		here.sweep(keep)
	}
	return nil
}

func (r *Runner) firstRead() error {
	now := time.Now()
	r.look(true)
	r.log.Info().Msgf("running %s %s", text.Line(r.shown), r.where())
	if err := r.read(now); err != nil {
		return err
	}
	if err := r.file.Hold(); errors.As(err, new(*queue.Refusal)) {
		return err
	}
	r.adopt()
	r.collect(now)
	for _, t := range r.board.running {
		if t.running.elsewhere != "" {
			r.log.Warn().Msgf("%s %s", t.label(), text.Line(t.running.elsewhere))
		} else {
			r.log.Info().Msgf("%s is still running, and is adopted", t.label())
		}
	}
	if r.memory.Paused {
		r.log.Warn().Msg(r.paused())
	}
	r.since, r.replan = now, true
	return nil
}

// where says what tasks will run on.
func (r *Runner) where() string {
	where := "through Slurm"
	if r.machine != nil {
		all, allowed, noun := len(r.survey.GPUs), 0, "GPU"
		for _, g := range r.survey.GPUs {
			if g.State != gpustate.Excluded {
				allowed++
			}
		}
		if r.config.Machine.Simulate > 0 {
			noun = "pretend GPU"
		}
		if where = "on " + text.Count(all, noun); allowed < all {
			where = fmt.Sprintf("on %d of %s", allowed, text.Count(all, noun))
		}
	}
	if limit := r.config.Limits.MaxPerUser; limit > 0 {
		where += fmt.Sprintf(", at most %d at once", limit)
	}
	return where
}
