package dispatch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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

// start carries out a plan's starts, and commits them with whatever else is pending.
// It reports whether a task got GPUs, and whether a rival took some first.
func (r *Runner) start(starts []plan.Start, now time.Time) (served, beaten bool) {
	var launches []launch
	var failure error
	if len(starts) > 0 {
		failure = r.checkRoom()
	}
	for _, s := range starts {
		if failure != nil {
			break
		}
		l, err := r.prepare(s, now)
		if beaten = errors.Is(err, gpustate.ErrConflict); beaten {
			break // the rest of the plan counted on this start
		} else if failure = err; l != nil {
			launches = append(launches, *l)
		}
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

// checkRoom finds a full disk before a task does: its output would be lost.
func (r *Runner) checkRoom() error {
	var fs unix.Statfs_t
	if unix.Statfs(r.at.State, &fs) == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < uint64(text.MiB) {
		return fmt.Errorf("%s: %w", r.at.State, unix.ENOSPC)
	}
	return nil
}

// prepare claims a task's GPUs and puts its start in the batch. It returns
// nil, and no error, for a task that has failed already.
func (r *Runner) prepare(s plan.Start, now time.Time) (*launch, error) {
	t := r.board.tasks[s.Task.ID]
	if t == nil {
		return nil, nil // skipped, by the failure of an earlier start
	}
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
	if err == nil && ownLog {
		program.Log, err = r.logFor(t)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return nil, err
	} else if err != nil {
		r.rowOf(t).Started, r.busy = now, true
		r.end(t, Failed, err.Error(), now)
		r.countFailure(Failed, 0)
		return nil, nil
	}
	token := fmt.Sprintf("%d-%s", t.ID, strings.ToLower(rand.Text()[:12]))
	if err := r.reserve(token, s, at, now); err != nil {
		return nil, err
	}
	row := r.rowOf(t)
	row.Attempts++
	row.State, row.Run, row.Started, row.Ended, row.Reason, row.ExitCode = string(Running), r.memory.Run, now, time.Time{}, "", nil
	row.Token, row.Host, row.Boot, row.Cluster = token, r.host, r.boot, r.machine == nil
	row.GPUs, row.UUIDs, row.Count, row.Port = at.indices, at.uuids, len(s.GPUs), at.port
	row.Dir, row.Log, row.ErrLog, row.OwnLog = program.Dir, program.Log, program.ErrLog, ownLog
	r.markRunning(t, s.Joins)

	env := append(at.environment(t.NoMask, r.machine == nil), "GPUQUEUE_QUEUE="+r.tag,
		"GPUQUEUE_TASK_ID="+strconv.FormatInt(t.ID, 10), "GPUQUEUE_ATTEMPT="+strconv.Itoa(row.Attempts))
	program.Env = append(env, program.Env...)
	l.job, l.visible = t.job(), at.visible
	l.job.Options, l.job.Program, l.job.Environ, l.job.Grace = *t.def.Options, program, r.environ, r.config.Grace
	return l, nil
}

// reserve claims the GPUs and makes room for the result, on this machine.
func (r *Runner) reserve(token string, s plan.Start, at placement, now time.Time) error {
	here, ok := r.backend.(*local)
	if !ok {
		return nil
	}
	if len(at.uuids) == 0 {
		return here.reserve(token, nil, nil)
	}
	hold, err := r.machine.Claim(claimFor(s, at, r.memory.Limits, now))
	if err != nil {
		return err
	}
	if err = here.reserve(token, hold.Files, hold.Markers); err != nil {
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
	t.row.Commit = gitCommit(t.row.Dir)
	r.emit("start", t, "")
}

// logFor names a task's log. Several queues may share a --log-dir, so there the name is taken exclusively.
func (r *Runner) logFor(t *task) (string, error) {
	if t.row != nil && t.row.OwnLog {
		return t.row.Log, nil
	}
	if t.log != "" {
		return t.log, nil
	}
	if r.config.LogDir == "" {
		return filepath.Join(r.at.State, "logs", fmt.Sprintf("%d.log", t.ID)), nil
	}
	if err := os.MkdirAll(r.config.LogDir, 0o777); err != nil {
		return "", err
	}
	for n, name := 2, fmt.Sprintf("%d.log", t.ID); ; n, name = n+1, fmt.Sprintf("%d-%d.log", t.ID, n) {
		f, err := os.OpenFile(filepath.Join(r.config.LogDir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			t.log = f.Name()
			return t.log, f.Close()
		} else if !errors.Is(err, os.ErrExist) {
			return "", err
		}
	}
}

func (r *Runner) portInUse(port int) bool {
	for _, t := range r.board.running {
		if t.row.Port == port {
			return true
		}
	}
	return false
}

// appendLine adds a line to a log that exists. The task can do without it.
func appendLine(path, line string) {
	if f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|unix.O_NONBLOCK, 0); err == nil {
		fmt.Fprintf(f, "\n%s\n", line)
		f.Close()
	}
}
