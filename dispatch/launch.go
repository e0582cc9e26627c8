package dispatch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/crash"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// attemptRule starts the line that parts two attempts in a log.
const attemptRule = "--- gpuqueue: attempt "

// A launch is a start that is ready to be committed.
type launch struct {
	task    *task
	job     Job
	visible string
	before  *ledger.Task // its row before, nil if it had none
}

// A claimFault is a fault of the lock directory or of --lock-files. It stops all tasks that need a GPU, and no other.
type claimFault struct{ error }

func (f claimFault) Unwrap() error { return f.error }

// start carries out a plan's starts, and commits them with whatever else is pending.
// It reports whether a task got GPUs, and whether a rival took some first.
func (r *Runner) start(starts []plan.Start, now time.Time) (served, beaten bool) {
	launches, failure := r.prepareAll(starts, now)
	if errors.Is(failure, gpustate.ErrConflict) {
		beaten = true
		failure = nil
	} else if fault, ok := errors.AsType[claimFault](failure); ok {
		r.cannotClaim(fault.Error(), now)
		failure = nil
	}
	if len(launches) > 0 {
		crash.At("start-claimed")
	}
	// The start is recorded first: a crash then leaves a record without a process,
	// which recovery can see. The other order would run the task twice.
	if err := r.commit(); isLockLost(err) {
		r.unwritable = err // the starts may be in the ledger, so their records stay to show that they never began
		return false, false
	} else if err != nil {
		for _, l := range launches {
			r.undo(l)
		}
		r.unwritable = err
		return false, false
	}
	for _, l := range launches {
		crash.At("start-committed")
		if l.job.Attempt > 1 {
			appendLine(l.job.Program.Log, fmt.Sprintf("%s%d ---", attemptRule, l.job.Attempt))
		}
		r.backend.Start(l.job)
		crash.At("start-sent")
	}
	for _, l := range launches {
		r.announce(l)
		served = served || l.job.GPUs > 0
	}
	if len(r.ended) > 0 {
		crash.At("end-committed")
	}
	r.forgetEnded()
	r.unwritable = failure
	return served, beaten
}

func (r *Runner) checkRoom() error { return checkRoom(r.at.State) }

// prepareAll stops at the first start that cannot be made: the rest of the plan counted on it.
func (r *Runner) prepareAll(starts []plan.Start, now time.Time) (launches []launch, err error) {
	if len(starts) == 0 {
		return nil, nil
	}
	if err := r.checkRoom(); err != nil {
		return nil, err
	}
	for _, s := range starts {
		t := r.board.tasks[s.Task.ID]
		if t == nil {
			continue // skipped, by the failure of an earlier start
		}
		l, err := r.prepare(t, s, now)
		if err != nil || t.hitch.holds {
			return launches, err
		}
		if l != nil {
			launches = append(launches, *l)
		}
	}
	return launches, nil
}

// prepare claims a task's GPUs and puts its start in the batch. It returns
// nil, and no error, for a task that has failed already or must wait for the machine.
func (r *Runner) prepare(t *task, s plan.Start, now time.Time) (*launch, error) {
	l := &launch{task: t}
	if t.row != nil {
		before := *t.row
		l.before = &before
	}
	var at placement
	if r.machine != nil {
		at = placementOf(s, r.survey, r.machine.HidesRealGPUs())
		at.port = freePort(r.portInUse)
	}

	program, err := t.def.Prepare(queue.Launch{Dir: r.memory.dirOf(t.ID), GPUs: at.indices, Port: at.port, Append: r.config.Append, Cluster: r.machine == nil})
	ownLog := program.Log == ""
	if err == nil {
		program.Log, err = r.checkPlaces(t, program)
	}
	if reason := machineFault(err); reason != "" {
		r.holdBack(t, reason, now)
		return nil, nil
	}
	r.clearHitch(t)
	if err != nil {
		r.rowOf(t).Started = now
		r.busy = true
		r.end(t, Failed, err.Error(), now)
		r.countFailure(Failed, 0)
		return nil, nil
	}

	token := fmt.Sprintf("%d-%s", t.ID, strings.ToLower(rand.Text()[:12]))
	if err := r.reserve(token, s, at, now); err != nil {
		return nil, err
	}
	row := r.rowOf(t)
	r.beginAttempt(row, token, at, now)
	row.Count = len(s.GPUs)
	row.Dir = program.Dir
	row.Log = program.Log
	row.ErrLog = program.ErrLog
	row.OwnLog = ownLog
	r.markRunning(t, s.Joins)

	env := append(at.environment(t.NoMask, r.machine == nil), "GPUQUEUE_QUEUE="+r.tag,
		"GPUQUEUE_TASK_ID="+strconv.FormatInt(t.ID, 10), "GPUQUEUE_ATTEMPT="+strconv.Itoa(row.Attempts))
	program.Env = append(env, program.Env...)
	l.visible = at.visible
	l.job = t.job()
	l.job.Program = program
	l.job.Environ = r.environ
	l.job.Grace = r.config.Grace
	return l, nil
}

// beginAttempt makes a row that of a new attempt.
func (r *Runner) beginAttempt(row *ledger.Task, token string, at placement, now time.Time) {
	row.Attempts++
	row.State = string(Running)
	row.Run = r.memory.Run
	row.Started = now
	row.Ended = time.Time{}
	row.Reason = ""
	row.ExitCode = nil

	row.Token = token
	row.Host = r.host
	row.Boot = r.boot
	row.Cluster = r.machine == nil
	row.GPUs = at.indices
	row.UUIDs = at.uuids
	row.Port = at.port
}

// reserve claims the GPUs and makes room for the result, on this machine.
func (r *Runner) reserve(token string, s plan.Start, at placement, now time.Time) error {
	here, ok := r.backend.(*local)
	if !ok {
		return nil
	}
	if len(at.uuids) == 0 {
		return here.reserve(token, nil)
	}
	hold, err := r.machine.Claim(claimFor(s, at, r.memory.Limits, now))
	if err != nil {
		return claimFault{err}
	}
	r.canClaim()
	if err = here.reserve(token, hold); err != nil {
		hold.Release()
	}
	return err
}

func (r *Runner) markRunning(t *task, joins bool) {
	row := t.row
	row.Shared, row.Cleared = joins, true
	for _, other := range r.board.running {
		if !other.row.Shared && slices.ContainsFunc(other.row.UUIDs, func(uuid string) bool { return slices.Contains(row.UUIDs, uuid) }) {
			other.row.Shared, row.Shared = true, true
			r.batch.Save(other.row)
		}
	}
	t.running = &attempt{}
	if row.Cluster {
		t.running.pending = "submitted to Slurm"
	}
	r.board.running[row.Token] = t
	r.board.unlist(t)
	r.file.Take(t.ID)
	r.batch.Save(row)
}

// undo puts back a task whose start could not be committed.
func (r *Runner) undo(l launch) {
	t := l.task
	r.backend.Forget(l.job.Token)
	delete(r.board.running, l.job.Token)
	if t.running, t.row = nil, l.before; l.before == nil {
		r.batch.Delete(t.ID)
		r.file.Return(t.ID)
	} else {
		r.batch.Save(t.row)
	}
	r.board.list([]*task{t})
}

// announce does what can wait until the task is on its way.
func (r *Runner) announce(l launch) {
	t := l.task
	command := text.Clip(text.Line(t.def.Command), 1000)
	if t.row.Cluster {
		r.log.Info().Msgf("%s submitted for %s: %s", t.label(), text.Count(t.row.Count, "GPU"), command)
	} else {
		r.log.Info().Msgf("%s started: CUDA_VISIBLE_DEVICES=%s %s", t.label(), l.visible, command)
	}
	// These are stored with the task's end, or with the next reading of the GPUs.
	if len(t.def.Setup()) > 0 {
		t.row.Dir = strings.ReplaceAll(t.def.WorkDir(r.memory.dirOf(t.ID)), "{id}", strconv.FormatInt(t.ID, 10))
	}
	t.row.Commit = commitAt(t.row.Dir)
	r.emit("start", t, "")
}

func (r *Runner) portInUse(port int) bool {
	for _, t := range r.board.running {
		if t.row.Port == port {
			return true
		}
	}
	return false
}
