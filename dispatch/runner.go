package dispatch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/gpustate"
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

// Progress sums up a queue for one line of a terminal.
type Progress struct {
	Counts map[State]int
	Left   time.Duration // 0 if unknown
	Reason string        // why the next task waits
	Since  time.Time     // since when none has started
}

// A Runner drains one task file.
type Runner struct {
	engine
	config   Config
	environ  []string
	tag      string
	card     runnerCard
	lock     lockFile
	listener net.Listener
	calls    chan func()
	done     chan struct{}
	replying sync.RWMutex
	unenrol  func()

	machine  *gpustate.Machine // nil for a cluster
	survey   gpustate.Survey
	surveyed bool // in this step
	decision Decision
	since    time.Time // its place in line

	readDue  bool
	draft    *queue.Draft
	drafted  chan error
	tickAt   time.Time
	surveyAt time.Time
	retryAt  time.Time
	stale    bool // the cards have changed, so tasks must be judged again
	busy     bool // something has run or waited since the queue was last empty
	said     map[string]bool
	lastHold string
	left     estimate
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
		engine: engine{shown: config.File, log: config.Log, onEvent: config.OnEvent, pauseAfter: config.PauseAfter},
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	if r.at, err = queue.Locate(config.File); err != nil {
		return nil, err
	}
	r.tag = tagOf(r.at)
	for _, step := range []func() error{r.openMachine, r.takeLock, r.openState, r.openBackend, r.firstRead} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	r.unenrol = enrol(config.Registry, r.at)
	go r.serve()
	return r, nil
}

func (r *Runner) openMachine() (err error) {
	if r.config.NewCluster != nil {
		return nil
	}
	machine := r.config.Machine
	machine.Queue = r.tag
	if machine.Simulate > 0 {
		if err := r.at.MakeState(); err != nil {
			return err
		}
		machine.LockDir = filepath.Join(r.at.State, "simulated-claims")
	}
	r.machine, err = gpustate.Open(machine)
	return err
}

func (r *Runner) takeLock() (err error) {
	if r.lock, err = openLock(r.at); err != nil {
		return err
	}
	// An abstract socket needs no file, so it works on a full disk and on any file system.
	r.card = runnerCard{PID: os.Getpid(), Socket: "@gpuqueue-" + rand.Text()}
	r.card.Host, _ = os.Hostname()
	if r.listener, err = net.Listen("unix", r.card.Socket); err != nil {
		return err
	}
	return r.lock.becomeRunner(r.shown, r.card)
}

func (r *Runner) openState() error {
	if err := r.openLedger(ledger.Options{Verify: true}); err != nil {
		return err
	}
	m, c := &r.memory, &r.config
	m.Limits, m.DefaultGPUs, m.Cluster, m.Cards = c.Limits, c.DefaultGPUs, c.NewCluster != nil, nil
	if err := r.load(queue.Config{Dir: c.Dir, Keep: c.Keep, Split: c.Split, Trust: c.Trust, Cluster: m.Cluster}); err != nil {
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
	m.Run++
	r.counts = map[State]int{}
	r.put(memoryKey, m)
	r.put(countsKey, r.counts)
	if err := r.loadHistory(); err != nil {
		return r.explain(err)
	}
	return r.file.Attach()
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
	where := "through Slurm"
	if r.machine != nil {
		r.look(true)
		where = "on " + text.Count(len(r.survey.GPUs), "GPU")
		if r.config.Machine.Simulate > 0 {
			where = "on " + text.Count(len(r.survey.GPUs), "pretend GPU")
		}
	}
	if limit := r.config.Limits.MaxPerUser; limit > 0 {
		where += fmt.Sprintf(", at most %d at once", limit)
	}
	r.log.Info().Msgf("running %s %s", text.Line(r.shown), where)
	if err := r.read(now, r.config.Dir, func() {}); err != nil {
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
	r.since, r.stale, r.replan = now, false, true
	return nil
}

// Run drains the file until ctx ends, which leaves tasks running, or under
// ExitWhenEmpty until nothing runs and nothing more can. It reports whether all
// was well: false if it ran to the end and some task did not succeed or is invalid.
func (r *Runner) Run(ctx context.Context) (well bool, err error) {
	changed := r.at.Watch(r.done)
	var machineChanged <-chan struct{}
	if r.machine != nil {
		machineChanged = r.machine.Changed()
	}
	timer := time.NewTimer(0)
	defer timer.Stop()
	r.readDue = true // an append may have come before the watch began
	for {
		select {
		case <-ctx.Done():
			return true, r.leave()
		case <-changed:
			r.readDue = true
		case <-r.backend.Changed():
			r.replan = true
		case <-machineChanged:
			r.replan = true
		case err := <-r.drafted:
			r.finishDraft(err)
		case call := <-r.calls:
			call()
		case <-timer.C:
		}
		select {
		case <-changed:
			r.readDue = true // never start a line that the user has just deleted
		default:
		}
		if ctx.Err() != nil {
			continue
		}
		if err := r.step(time.Now()); err != nil {
			return false, err
		}
		if r.config.ExitWhenEmpty && r.drained() {
			if over, err := r.windUp(); over || err != nil {
				return r.allWell(), err
			}
		}
		if at := r.nextWake(); at.IsZero() {
			timer.Stop()
		} else {
			timer.Reset(time.Until(at))
		}
	}
}

// drained reports whether nothing runs here and nothing more can start.
func (r *Runner) drained() bool {
	for _, t := range r.board.running {
		if t.running.elsewhere == "" {
			return false
		}
	}
	if saving, incomplete := r.file.Unsettled(); saving || incomplete || r.unwritable != nil || r.replan {
		return false
	}
	return !r.board.ready() || r.autoPause != "" || r.file.Hold() != nil
}

// windUp brings the file up to date, and reports whether the queue is still drained after that.
func (r *Runner) windUp() (bool, error) {
	if err := r.flush(); err != nil {
		return false, err
	}
	// A line may have reached the old file just before it was replaced.
	if err := r.read(time.Now(), r.config.Dir, func() {}); err != nil || !r.drained() {
		return false, err
	}
	if stuck := len(r.board.waiting) + len(r.board.light); stuck > 0 {
		r.log.Warn().Msgf("%s cannot start, and stay queued; `gpuqueue status` says why", text.Count(stuck, "task"))
	}
	return true, r.commit()
}

func (r *Runner) flush() error {
	if r.draft != nil {
		r.finishDraft(<-r.drafted)
	}
	return r.rewriteNow(r.config.Dir)
}

func (r *Runner) allWell() bool {
	return r.counts[Failed]+r.counts[Lost]+r.counts[Skipped]+r.board.invalid == 0 && r.file.Hold() == nil
}

// leave ends a run that was interrupted.
func (r *Runner) leave() error {
	for _, t := range r.board.running {
		r.batch.Save(t.row)
	}
	if err := r.flush(); err != nil {
		r.log.Warn().Msgf("the file is not up to date, which the next runner mends: %s", text.Line(err.Error()))
	}
	if n := len(r.board.running); n > 0 {
		r.log.Info().Msgf("the runner has stopped, and leaves %s running; start it again to go on, or stop them with: gpuqueue cancel --file %s --state running",
			text.Count(n, "task"), text.Line(r.shown))
	} else {
		r.log.Info().Msg("the runner has stopped; no task is running")
	}
	return nil
}

// Close lets go of the queue. Its tasks keep running.
func (r *Runner) Close() error {
	close(r.done)
	r.unenrol()
	if r.listener != nil {
		r.listener.Close()
	}
	r.replying.Lock()
	defer r.replying.Unlock()
	err := r.close()
	if r.machine != nil {
		r.machine.Close()
	}
	if r.lock.File != nil {
		r.lock.Close()
	}
	return err
}
