package dispatch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/crash"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/redirect"
	"gpuqueue/internal/site"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A starter carries out a plan's starts, in the order that the package's comment gives.
type starter struct {
	*engine
	config  *Config
	tag     string
	environ []string
	places  *logs.Places

	failedToStart bool // some task has, since the reporter last looked
}

func newStarter(e *engine, config *Config, at control.Queue) *starter {
	return &starter{
		engine:  e,
		config:  config,
		tag:     at.Tag(),
		environ: machine.WithGrace(machine.WithoutDevices(config.Environ), config.Grace),
		places:  logs.NewPlaces(at.State, config.LogDir),
	}
}

// A launch is a start that is ready to be committed.
type launch struct {
	state.Begun
	job          site.Job
	announcement string
}

func anyHasGPUs(launches []launch) bool {
	return slices.ContainsFunc(launches, func(l launch) bool { return l.job.GPUs > 0 })
}

// errHeldBack means that a task must wait for the machine.
var errHeldBack = errors.New("the task is held back")

// prepare reserves and begins a plan's starts. It stops at the first that cannot be made, since the
// rest of the plan counted on it, and says why unless the cause was that task's own.
func (s *starter) prepare(starts []plan.Start, now time.Time) (launches []launch, obstacle error) {
	s.places.Keep(func(id int64) bool { return s.queue.Task(id) != nil })
	if len(starts) == 0 {
		return nil, nil
	}
	if err := s.places.CheckState(now); err != nil {
		return nil, err
	}

	for _, start := range starts {
		t := s.queue.Task(start.Task.ID)
		if t == nil {
			continue // skipped, by the failure of an earlier start
		}
		l, err := s.prepareOne(t, start, now)
		if errors.Is(err, errHeldBack) {
			break
		}
		if err != nil {
			return launches, err
		}
		if l != nil {
			launches = append(launches, *l)
		}
	}
	return launches, nil
}

// prepareOne returns nil, and no error, for a task that has failed already.
func (s *starter) prepareOne(t *state.Task, start plan.Start, now time.Time) (*launch, error) {
	a := s.site.Assign(start)
	program, err := t.InForce().Prepare(queue.Launch{
		Dir:     s.queue.DirOf(t),
		GPUs:    a.Attempt.GPUs,
		Port:    a.Attempt.Port,
		Append:  s.config.Append,
		Cluster: a.Attempt.Cluster,
	})
	files := ledger.Files{Dir: program.Dir, Log: program.Log, ErrLog: program.ErrLog, OwnLog: program.Log == ""}
	if err == nil {
		files.Log, err = s.places.Check(t.ID, files, t.Stored().Files)
		program.Log = files.Log
	}

	if fault := logs.MachineFault(err); fault != nil {
		s.queue.HoldBack(t, fault, now)
		return nil, errHeldBack
	}
	s.queue.Release(t)
	if err != nil {
		s.failedToStart = true
		s.queue.FailToStart(t, reason.CannotStart{Why: err.Error()}, now)
		return nil, nil //nolint:nilerr // it ends this task, and no other
	}

	a.Attempt.Token = fmt.Sprintf("%d-%s", t.ID, strings.ToLower(rand.Text()[:12]))
	if err := s.site.Reserve(start, a, now); err != nil {
		return nil, err
	}
	a.Attempt.Append = s.config.Append
	output, appends := redirect.Of(t.InForce(), s.queue.DirOf(t), a.Attempt.GPUs)
	files.Redirect = output
	files.RedirectPart.Overwrites = output != "" && !appends
	logs.OpenParts(&files, t.Stored().Attempts == 0)
	s.tracker.Prepare(t, &a.Attempt, &program)
	begun := s.queue.Begin(t, state.Start{Attempt: a.Attempt, Files: files, Pending: a.Pending}, now)

	job := site.JobOf(t)
	own := []string{"GPUQUEUE_QUEUE=" + s.tag, fmt.Sprint("GPUQUEUE_TASK_ID=", t.ID), fmt.Sprint("GPUQUEUE_ATTEMPT=", job.Attempt)}
	program.Env = slices.Concat(a.Env, own, program.Env)
	job.Program = program
	job.Environ = s.environ
	job.Grace = s.config.Grace
	if job.Attempt == 1 && files.OwnLog && s.config.LogDir == "" {
		s.site.Expect(job)
	}
	return &launch{Begun: begun, job: job, announcement: a.Announcement}, nil
}

// commit makes all that is pending durable, and then hands any launches to the site.
//
// The start is recorded first: a crash then leaves a record without a process,
// which recovery can see. The other order would run the task twice.
func (s *starter) commit(launches []launch) error {
	if len(launches) > 0 {
		crash.At("start-claimed")
	}
	err := s.queue.Commit()
	if isLockLost(err) {
		return err // the starts may be in the ledger, so their records stay to show that they never began
	}
	if err != nil {
		for _, l := range launches {
			s.site.Forget(l.job.Token)
			s.queue.Undo(l.Begun)
		}
		return err
	}

	handedOver := snapshot.Now()
	for _, l := range launches {
		crash.At("start-committed")
		if l.job.Attempt > 1 {
			logs.BeginAttempt(l.job.Program.Log, l.job.Attempt)
		}
		s.site.Start(l.job)
		crash.At("start-sent")
	}
	for _, l := range launches {
		s.announce(l, handedOver)
	}

	tellAmended(s.queue, s.site)
	if s.queue.HasClosed() {
		crash.At("end-committed")
	}
	s.forgetClosed()
	return nil
}

// announce does what can wait until the task is on its way.
func (s *starter) announce(l launch, handedOver snapshot.Moment) {
	t := l.Task
	s.places.Forget(t.ID)
	s.narrator.Infof("%s %s %s", t.Label(), l.announcement, text.Clip(text.Line(t.Def.Command), 1000))

	dir := l.job.Program.Dir
	if len(t.Def.Setup()) > 0 {
		dir = t.WorkDir(s.queue.DirOf(t))
	}
	s.tracker.Started(t, dir, handedOver)
	s.narrator.Emit("start", t, "")
}
