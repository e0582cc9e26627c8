package dispatch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/internal/tracker"
	"gpuqueue/queue"
)

// Open takes charge of a task file: it checks the set-up, takes the lock, reads
// the file, and adopts the tasks that an earlier runner left. It starts nothing.
// The program must have called proc.Main.
func Open(config Config) (*Runner, error) {
	if config.Interval <= 0 {
		config.Interval = time.Second
	}
	at, err := control.Locate(config.File)
	if err != nil {
		return nil, err
	}

	r := &Runner{
		config:   config,
		at:       at,
		narrator: newNarrator(config),
		failures: state.Failures{Limit: config.PauseAfter},
		calls:    make(chan call),
		done:     make(chan struct{}),
		unenrol:  func() {},
	}
	if err := r.open(); err != nil {
		r.Close()
		return nil, err
	}
	r.unenrol = control.Enrol(at, config.Registry)
	r.server.Serve()
	return r, nil
}

func newNarrator(config Config) *narrator.Narrator {
	n := &narrator.Narrator{Log: config.Log, File: config.File, WarnsOfTasks: true}
	if config.OnEvent == nil {
		return n
	}
	n.OnEvent = func(kind string, t *state.Task, message string) {
		event := Event{Kind: kind, Message: message}
		if t != nil {
			event.Task = new(statusOf(t.View()))
		}
		config.OnEvent(event)
	}
	return n
}

func (r *Runner) open() (err error) {
	r.site, err = chooseSite(r.at, &r.config)
	if err != nil {
		return err
	}
	if err := makeState(r.at, r.config.Trust); err != nil {
		return err
	}
	if err := r.takeLock(); err != nil {
		return err
	}
	return r.openQueue(true)
}

// makeState leaves no state beside a file that it refuses: on a colleague's file, that would lock them out.
func makeState(at control.Queue, trust bool) error {
	if err := at.Distrust(); err != nil && !trust {
		return err
	}
	return at.MakeState()
}

// openQueue reads all that the queue's last owner left, and readies a loop. Unless newRun is set, the last run goes on.
func (r *Runner) openQueue(newRun bool) error {
	c := &r.config
	e := &engine{narrator: r.narrator}
	r.loop = newLoop(e, r)

	var err error
	e.queue, err = state.Open(state.Config{
		At:            r.at.Location,
		Shown:         c.File,
		Command:       r.at.InFull().Command,
		Ledger:        ledger.Options{Verify: true},
		File:          queue.Config{Dir: c.Dir, Keep: c.Keep, Split: c.Split, Trust: c.Trust, Cluster: r.site.isCluster()},
		Owner:         r.owner,
		Listener:      r.narrator,
		Failures:      &r.failures,
		Hours:         c.Rules.Hours,
		BeforeJudging: func() { e.site.ReadGPUs(false) },
	})
	if err != nil {
		return err
	}
	if err := r.beginRun(e.queue, newRun); err != nil {
		return err
	}
	if err := e.queue.File().Attach(); err != nil {
		return err
	}

	if err := os.MkdirAll(filepath.Join(r.at.State, "logs"), 0o700); err != nil {
		return err
	}
	e.tracker = tracker.ForRunner(e.queue, r.narrator, r.at.Location, c.LogDir)
	e.site, err = r.site.open(e.queue, r.narrator, e.tracker)
	if err != nil {
		return err
	}
	return r.firstRead(e)
}

// beginRun gives the queue this runner's settings, and warns of what has changed since the last one.
func (r *Runner) beginRun(q *state.Queue, newRun bool) error {
	settings := state.Settings{
		Limits:      plan.Limits(r.config.Limits),
		DefaultGPUs: r.config.DefaultGPUs,
		Defaults:    r.config.Rules.Defaults,
		Cluster:     r.site.isCluster(),
		Python:      pythonEnvironment(),
		Borrowing:   r.config.Rules.Borrowing,
		LockDir:     machine.LockDirOf(r.config.Machine),
	}
	start, err := q.Run(settings, newRun)
	if err != nil {
		return err
	}
	if start.FirstID > 1 {
		r.narrator.Warnf("%s has logs but no ledger, so every line in the file counts as new; ids go on from %d", r.at.State, start.FirstID)
	}
	if start.LastPython != "" && start.LastPython != settings.Python {
		r.narrator.Warnf("the Python environment is now %s; the last runner's was %s", settings.Python, start.LastPython)
	}
	return nil
}

// firstRead reads the GPUs and the file, and takes over the attempts that are under way.
func (r *Runner) firstRead(e *engine) error {
	now := time.Now()
	e.site.ReadGPUs(true)
	where := e.site.Describe()
	if limit := r.config.Limits.MaxPerUser; limit > 0 {
		where += fmt.Sprintf(", at most %d at once", limit)
		if b := r.config.Rules.Borrowing; b.On && b.Most != limit {
			where += " and what preemptible tasks borrow"
		}
	}
	r.narrator.Infof("running %s %s", text.Line(r.config.File), where)

	if err := e.queue.Read(now); err != nil {
		return err
	}
	if err := e.queue.File().Hold(); errors.As(err, new(*queue.Refusal)) {
		return err
	}

	e.adopt()
	e.site.Collect(now)
	for _, t := range e.queue.UnderWay() {
		if elsewhere := t.Whereabouts().Elsewhere; elsewhere != nil {
			r.narrator.Warnf("%s %s", t.Label(), elsewhere)
		} else {
			r.narrator.Infof("%s is still running, and is adopted", t.Label())
		}
	}
	if obstacle := e.queue.Obstacle(); reason.CodeOf(obstacle) == reason.CodePaused {
		r.narrator.Warnf("%s", obstacle)
	}
	for _, why := range e.queue.Restraints().OnAll() {
		r.narrator.Warnf("%s", why)
	}
	for _, why := range e.queue.Cards().SetAside() {
		r.narrator.WarnOnce(why.String())
	}

	e.queue.Replan = true
	r.loop.scheduler.since = now
	r.loop.reporter.publish()
	return nil
}

// pythonEnvironment names the Python that tasks will find.
func pythonEnvironment() string {
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(name); prefix != "" {
			return prefix
		}
	}
	for _, name := range []string{"python", "python3"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	return "none"
}
