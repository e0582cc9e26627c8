package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// An attempt is what only the runner's memory holds about a running task.
type attempt struct {
	pending   string // why the backend has not begun it
	elsewhere string // where it runs, if not under this backend on this host
	remote    bool   // it runs on another host, and is followed and stopped through its record
	used      bool   // it has been seen on its GPUs
	saved     bool   // what was learned after its start is in the ledger
}

// A failure within this time of the start counts toward --pause-after.
const quickFailure = 10 * time.Second

// adopt takes over the tasks that an earlier runner left running.
func (e *engine) adopt() {
	for _, t := range e.board.running {
		row := t.row
		here, isLocal := e.backend.(*local)
		switch {
		case row.Cluster && !e.memory.Cluster:
			t.running.elsewhere = "submitted to Slurm; a runner with --backend slurm follows it"
			continue
		case !row.Cluster && !isLocal:
			t.running.elsewhere = "runs on " + row.Host + "; only a runner without --backend slurm can follow or stop it"
			continue
		case !row.Cluster && row.Host != e.host:
			t.running.elsewhere = "runs on " + row.Host
			t.running.remote = true
			here.adoptRemote(row.Token)
		default:
			e.backend.Adopt(t.job())
		}
		if row.Cancelled {
			e.backend.Stop(row.Token) // the request may not have got through
		}
	}
}

// stopping is the reason of a running task that was cancelled.
func (t *task) stopping() string {
	if t.running.elsewhere == "" || t.row.Cluster {
		return "being stopped"
	}
	return fmt.Sprintf("being stopped on %s; if that host never answers, `gpuqueue cancel --force %d` gives it up as lost", t.row.Host, t.ID)
}

func (t *task) job() Job {
	return Job{Token: t.row.Token, Task: t.ID, Attempt: t.row.Attempts, GPUs: t.row.Count, Options: *t.def.Options}
}

// collect takes in the backend's news.
func (e *engine) collect(now time.Time) {
	for _, u := range e.backend.Poll() {
		t := e.board.running[u.Token]
		switch {
		case t == nil:
		case u.Phase == JobPending && t.row.Cluster:
			t.running.pending = cmp.Or(u.Reason, "submitted to Slurm")
		case u.Phase == JobPending:
			if u.Reason != "" && t.running.pending == "" {
				e.log.Warn().Msgf("%s cannot begin yet: %s", t.label(), text.Line(u.Reason))
			}
			t.running.pending = u.Reason
		case u.Phase == JobRunning && !t.row.Cluster:
			t.running.pending = ""
		case u.Phase == JobRunning:
			t.running.pending, t.row.GPUs = "", u.GPUs
			if !u.Began.IsZero() {
				t.row.Started = u.Began
			}
			e.batch.Save(t.row)
		case u.Phase > JobRunning:
			e.finish(t, u, now)
		}
	}
}

// An outcome is what becomes of a task when an attempt ends.
type outcome struct {
	state  State // of the attempt
	reason string
	again  bool
	alone  bool
}

// judgeEnd decides an outcome. outOfMemory is asked only if it matters.
func judgeEnd(row *ledger.Task, retries int, u Update, rebooted bool, outOfMemory func() bool) outcome {
	o := outcome{state: Failed, reason: u.Reason}
	switch {
	case u.Phase == JobExited && u.ExitCode != nil && *u.ExitCode == 0:
		return outcome{state: Done, reason: u.Reason}
	case u.Phase == JobCancelled || row.Cancelled && u.Phase != JobLost:
		return outcome{state: Cancelled, reason: cmp.Or(u.Reason, "cancelled")}
	case rebooted && (u.Phase == JobLost || u.Phase == JobUnbegun):
		o = outcome{state: Lost, reason: row.Host + " rebooted while it ran"}
	case u.Phase == JobUnbegun:
		return outcome{state: Waiting, again: true}
	case u.Phase == JobLost:
		return outcome{state: Lost, reason: cmp.Or(u.Reason, "it is gone and left no result")}
	case row.Shared && !row.Alone && outOfMemory():
		return outcome{state: Failed, reason: "out of memory on a shared GPU", again: true, alone: true}
	case o.reason == "" && u.ExitCode != nil:
		o.reason = fmt.Sprintf("exit status %d", *u.ExitCode)
	}
	o.again = row.Failures < retries && !row.Cancelled
	return o
}

// finish deals with the end of an attempt.
func (e *engine) finish(t *task, u Update, now time.Time) {
	row := t.row
	u = asTimedOut(u, row, t.Time, cmp.Or(u.Ended, now))
	rebooted := !row.Cluster && row.Host == e.host && row.Boot != e.boot
	o := judgeEnd(row, t.Retries, u, rebooted, func() bool { return ranOutOfMemory(row) })
	e.ended, e.replan = append(e.ended, row.Token), true
	if !u.Began.IsZero() {
		row.Started = u.Began
	}
	if !u.Ended.IsZero() {
		now = u.Ended
	}
	if len(u.GPUs) > 0 {
		row.GPUs = u.GPUs
	}
	row.ExitCode = u.ExitCode
	e.closeAttempt(t, o.state, now)
	if o.again {
		e.requeue(t, o)
		if o.state == Waiting && u.Reason != "" && !row.Cluster {
			e.holdBack(t, u.Reason+"; trying again", now.Add(retryUnbegun))
		}
		return
	}
	took := now.Sub(row.Started)
	if o.state == Done {
		e.history.Add(t.Kind, row.Count, took)
	}
	e.end(t, o.state, o.reason, now)
	e.countFailure(o.state, took)
}

// closeAttempt records how an attempt ended. One that never began does not count.
func (e *engine) closeAttempt(t *task, state State, now time.Time) {
	row := t.row
	delete(e.board.running, row.Token)
	t.running, row.Token, row.UUIDs, row.Cancelled, row.Shared = nil, "", nil, false, false
	if state == Waiting {
		row.Attempts--
		return
	}
	e.batch.AddAttempt(ledger.Attempt{Task: t.ID, Number: row.Attempts, State: string(state), GPUs: row.GPUs, Count: row.Count, Started: row.Started, Ended: now})
}

// requeue has a task wait for another attempt, ahead of the file's tasks of its priority.
func (e *engine) requeue(t *task, o outcome) {
	row := t.row
	if o.state == Waiting {
		e.log.Info().Msgf("%s had not begun, and waits again", t.label())
	} else {
		e.log.Warn().Msgf("%s: attempt %d %s (%s); it will run again", t.label(), row.Attempts, o.state, text.Line(o.reason))
		if !o.alone {
			row.Failures++
		}
	}
	row.Alone = row.Alone || o.alone
	row.State, row.ExitCode, row.GPUs, row.Started, t.Alone = string(Waiting), nil, nil, time.Time{}, row.Alone
	e.batch.Save(row)
	t.gates, t.Front = nil, time.Time{}
	e.board.list([]*task{t})
	e.stale = e.stale || e.judge(t) != "" // it began under other cards or limits
}

// countFailure pauses the queue when tasks fail at once, one after another: a typo would burn a whole sweep.
func (e *engine) countFailure(state State, took time.Duration) {
	if state != Failed || took > quickFailure {
		e.quickFails = 0
		return
	}
	e.quickFails++
	e.board.tidy()
	if e.pauseAfter == 0 || e.quickFails < e.pauseAfter || e.autoPause != "" || len(e.board.waiting)+len(e.board.light) == 0 {
		return
	}
	e.autoPause = fmt.Sprintf("paused after %s in a row failed within %s; see `gpuqueue logs`, then mend the file or run `gpuqueue resume`",
		text.Count(e.quickFails, "task"), text.Duration(quickFailure))
	e.log.Warn().Msg(e.autoPause)
	e.emit("paused", nil, e.autoPause)
}

// rowOf returns a task's row, which it makes if the task is only in the file.
func (e *engine) rowOf(t *task) *ledger.Task {
	if t.row == nil {
		t.row = &ledger.Task{ID: t.ID, Name: t.Name, Batch: t.def.Batch, Command: t.def.Command,
			Details: ledger.Details{Line: t.def.Line, WantGPUs: t.Need}}
		storeDefinition(t.row, t.def)
		if t.stage != nil {
			t.row.Below = t.stage.above
		}
	}
	return t.row
}

// record puts a task's end in the batch, and takes it out of the file and off the board.
func (e *engine) record(t *task, state State, reason string, now time.Time) {
	row := e.rowOf(t)
	row.State, row.Reason, row.Ended, row.Run, row.Newest = string(state), reason, now, e.memory.Run, e.newest
	e.batch.Save(row)
	e.file.Take(t.ID)
	e.board.remove(t)
	e.count(state, 1)
}

// end records a task's end and acts on it.
func (e *engine) end(t *task, state State, reason string, now time.Time) {
	e.record(t, state, reason, now)
	e.logEnd(t)
	switch state {
	case Done:
		e.emit("done", t, "")
	case Failed, Lost:
		e.emit("failed", t, reason)
	}
	e.replan = true
	e.logEnds(e.passOn([]*task{t}, now))
}

// How frameworks say that a GPU's memory ran out.
var outOfMemoryMessages = []string{
	"CUDA out of memory", "CUDA error: out of memory", "OOM when allocating tensor", "RESOURCE_EXHAUSTED: Out of memory",
	"Out of memory allocating", "CUBLAS_STATUS_ALLOC_FAILED", "CUDNN_STATUS_ALLOC_FAILED", "CUDA_ERROR_OUT_OF_MEMORY",
	"Failed to CUDA calloc", "is less than desired GPU memory utilization",
}

// ranOutOfMemory looks only at the end of the last attempt's output: TensorFlow prints such lines and carries on.
func ranOutOfMemory(row *ledger.Task) bool {
	for _, log := range []string{row.Log, row.ErrLog} {
		for _, line := range slices.Backward(tail(log, 200)) {
			if strings.HasPrefix(line, attemptRule) {
				break
			}
			if slices.ContainsFunc(outOfMemoryMessages, func(message string) bool { return strings.Contains(line, message) }) {
				return true
			}
		}
	}
	return false
}
