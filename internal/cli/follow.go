package cli

import (
	"errors"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/logs"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/text"
)

// A poller paces repeated questions: quickly at first, and gently when each opens the queue anew or asks Slurm.
type poller struct{ pause time.Duration }

func (p *poller) next(status dispatch.Status) time.Duration {
	longest := 500 * time.Millisecond
	if status.Runner == "" {
		longest = 10 * time.Second
	}
	p.pause = min(longest, p.pause+p.pause/8+10*time.Millisecond)
	return p.pause
}

func byID(id int64) dispatch.Selection {
	return dispatch.Selection{Tasks: []string{strconv.FormatInt(id, 10)}}
}

func logsCommand(s *settings) *cobra.Command {
	var follow bool
	var last int
	c := withTasks(s, &cobra.Command{
		Use:     "logs [TASK]",
		Short:   "Print a task's output",
		Long:    "Print a task's output. If several tasks fit, or none is named, it is the one\nthat started last.",
		Example: "  gpuqueue logs 12\n  gpuqueue logs -f big\n  gpuqueue logs --state failed -n 20",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		view := dispatch.View{Waiting: 1, Ended: 100}
		status, err := client.Status(chosen, view)
		if err != nil {
			return err
		}
		if len(status.Tasks) == 0 {
			return failf("no task fits, so there is no log")
		}
		t := slices.MaxFunc(status.Tasks, func(a, b dispatch.TaskStatus) int { return lastStart(a).Compare(lastStart(b)) })
		if len(status.Tasks) > 1 {
			tell("task %d, the last of these to start: %s", *t.ID, text.Clip(text.Line(t.Command), 100))
		}
		if follow {
			return followLog(client, t, last)
		}
		if t.Log == "" {
			return failf("task %d has not started (%s): %s", *t.ID, t.State, t.Reason)
		}
		_, err = copyLog(t.Log, logs.StartOfLast(t.Log, last))
		if errors.Is(err, os.ErrNotExist) {
			return failf("task %d (%s) has no log at %s. %s", *t.ID, t.State, t.Log, t.Reason)
		}
		return err
	})
	c.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing until the task ends")
	c.Flags().VarP(setting.Count(&last, "", 1), "lines", "n", "print only the last N lines")
	return c
}

func lastStart(t dispatch.TaskStatus) time.Time {
	if t.Started != nil {
		return *t.Started
	}
	if t.State == dispatch.Waiting {
		return time.Unix(0, 0) // it may yet have a log, unlike one that ended without starting
	}
	return time.Time{}
}

// copyLog prints a log from an offset, and returns how far it got.
func copyLog(path string, offset int64) (int64, error) {
	f, size, err := text.OpenLog(path)
	if errors.Is(err, text.ErrNoFile) {
		return offset, failf("the task's output went to %s, which keeps nothing to print", path)
	}
	if err != nil {
		return offset, err
	}
	defer f.Close()
	if offset > size {
		offset = 0 // the task has truncated it
	}
	n, err := io.Copy(os.Stdout, io.NewSectionReader(f, offset, size-offset))
	return offset + n, err
}

func followLog(client dispatch.Client, t dispatch.TaskStatus, last int) (err error) {
	if t.State == dispatch.Waiting {
		tell("task %d has not started: %s", *t.ID, t.Reason)
	}
	offset := logs.StartOfLast(t.Log, last)
	var pace poller
	for askAt := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		// The log is read after the state, so that an ended task's last words are not missed.
		if t.Log != "" {
			offset, err = copyLog(t.Log, offset)
			if err != nil && !errors.Is(err, os.ErrNotExist) {
				return err
			}
		}
		if t.State != dispatch.Running && t.State != dispatch.Waiting {
			if t.State != dispatch.Done {
				tell("task %d (%s): %s", *t.ID, t.State, t.Reason)
			}
			return nil
		}
		if time.Now().After(askAt) {
			status, err := client.Status(byID(*t.ID), dispatch.View{})
			if err != nil || len(status.Tasks) == 0 {
				return err
			}
			t = status.Tasks[0]
			askAt = time.Now().Add(pace.next(status))
		}
	}
}
