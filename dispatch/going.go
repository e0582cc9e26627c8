package dispatch

import (
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/logreader"
)

// This file adds to a status what the logs of running tasks say. The command
// reads them itself, so the loop does not, and no runner need be up.

// readRunning fills in how each running task is going.
func (c Client) readRunning(status *Status, files map[int64]ledger.Files) {
	var running []*TaskStatus
	var tasks []logreader.Task
	for i := range status.Tasks {
		t := &status.Tasks[i]
		if t.State != Running || t.Started == nil {
			continue
		}
		own, told := files[*t.ID]
		if !told {
			own.Log = t.Log // by a runner of the first release
		}
		running = append(running, t)
		tasks = append(tasks, logreader.Task{ID: *t.ID, Files: own, Running: true})
	}
	if len(tasks) == 0 {
		return
	}

	at, _ := control.Locate(c.File) // without a state directory there is only no cache
	longest := time.Duration(0)
	hangs := false
	for i, glance := range logreader.GlanceAt(at.State, tasks) {
		silent, known := glance.Silent(*running[i].Started, time.Now())
		left := glance.Progress.LeftAfter(silent).Round(time.Second)

		running[i].LastLine = glance.LastLine
		if known {
			running[i].SilentSeconds = new(int64(silent.Seconds()))
		}
		if glance.Progress.Known {
			running[i].Progress = &glance.Progress.Fraction
			running[i].WholeRun = glance.Progress.WholeRun
		}
		if left > 0 {
			running[i].SecondsLeft = new(int64(left.Seconds()))
		}
		longest = max(longest, left)
		hangs = hangs || glance.Progress.Overdue(silent)
	}

	// The queue's time left is a guess from earlier tasks, and must not contradict the bars.
	if hangs {
		status.Left = 0
	} else if status.Left > 0 {
		status.Left = max(status.Left, longest)
	}
}

// forgetReadings drops what was read from the logs of tasks that have been pruned.
func (c Client) forgetReadings(pruned []TaskStatus) {
	at, err := control.Locate(c.File)
	if err != nil {
		return
	}
	ids := map[int64]bool{}
	for _, t := range pruned {
		ids[*t.ID] = true
	}
	logreader.Forget(at.State, ids)
}
