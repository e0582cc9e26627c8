package cli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/internal/console"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/text"
)

func waitCommand(s *settings) *cobra.Command {
	var w waiter
	c := withTasks(s, &cobra.Command{
		Use:   "wait [TASK...]",
		Short: "Return when tasks have ended",
		Long: `Return when the chosen tasks, or all, have ended. The exit status is 1 if one
of them (by default, of this run) stands failed, lost, skipped or invalid, or if
one that you chose was cancelled or removed.`,
		Example: "  gpuqueue wait && python plot.py\n  gpuqueue wait sweep\n  gpuqueue wait --any --timeout 1h 12 13 14",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		w.client = client
		w.began = time.Now()
		w.stderr = console.New(os.Stderr)
		defer w.stderr.Finish()
		return w.within(func() error { return w.waitFor(chosen) })
	})
	c.Flags().BoolVar(&w.anyOne, "any", false, "return once one has ended, and print the ids of those that have")
	c.Flags().Var(setting.Duration(&w.timeout, ""), "timeout", "give up after this long, with exit status 124")
	return c
}

// A waiter is one `gpuqueue wait`.
type waiter struct {
	client  dispatch.Client
	anyOne  bool
	timeout time.Duration // 0 for none
	began   time.Time
	stderr  *console.Console
}

func (w *waiter) timedOut(detail string) error {
	return exit{124, "gave up after " + text.Limit(w.timeout) + detail}
}

// within holds the timeout also against a runner that does not answer. The last question has a moment's grace.
func (w *waiter) within(wait func() error) error {
	if w.timeout == 0 {
		return wait()
	}
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	select {
	case err := <-ended:
		return err
	case <-time.After(w.timeout + time.Second):
		return w.timedOut("")
	}
}

// await asks until no task is left, saying once if nothing is going to start them.
func (w *waiter) await(ask func() (dispatch.Status, error), left func(dispatch.Status) int) (dispatch.Status, error) {
	var pace poller
	told := false
	for {
		status, err := ask()
		n := left(status)
		if err != nil || n == 0 && !status.Reading {
			return status, err
		}
		waited := time.Since(w.began)
		if w.timeout > 0 && waited >= w.timeout {
			return status, w.timedOut(", with " + text.Count(n, "task") + " to go")
		}

		startsNothing := status.Runner == "" || status.Paused != ""
		stuck := startsNothing && status.Counts[dispatch.Waiting] > 0
		if stuck && !told && waited > time.Second {
			told = true
			w.stderr.Finish()
			tellIfIdle(status)
		}
		w.stderr.Show(fmt.Sprintf("waited %s: %s to go", text.Duration(waited), text.Count(n, "task")))

		pause := pace.next(status)
		if w.timeout > 0 {
			pause = min(pause, w.timeout-waited)
		}
		time.Sleep(pause)
	}
}

func (w *waiter) waitForAll() error {
	status, err := w.await(
		func() (dispatch.Status, error) { return w.client.Status(dispatch.Selection{}, countsOnly) },
		func(s dispatch.Status) int { return s.Counts[dispatch.Waiting] + s.Counts[dispatch.Running] })
	if n := status.Counts; err == nil && n[dispatch.Failed]+n[dispatch.Lost]+n[dispatch.Skipped]+n[dispatch.Invalid] > 0 {
		return failf("%s", dispatch.Summary(n))
	}
	return err
}

func (w *waiter) waitFor(chosen dispatch.Selection) error {
	switch {
	case chosen.Empty() && !w.anyOne:
		return w.waitForAll()
	case chosen.Empty():
		chosen.States = []dispatch.State{dispatch.Running, dispatch.Waiting}
	}
	chosen.LastBatch = true
	status, err := w.client.Status(chosen, dispatch.View{})
	if err != nil || len(status.Tasks) == 0 {
		return err
	}

	// The choice is fixed now: a task that ends no longer fits `--state running`.
	// A name also takes in the tasks that an edit puts in the place of these.
	fixed := dispatch.Selection{Tasks: chosen.Tasks, Match: chosen.Match}
	wanted := map[int64]bool{}
	newest := *status.Tasks[len(status.Tasks)-1].ID
	for _, t := range status.Tasks {
		wanted[*t.ID] = true
	}
	unwanted := func(t dispatch.TaskStatus) bool { return !wanted[*t.ID] && (*t.ID <= newest || len(chosen.States) > 0) }

	var tasks []dispatch.TaskStatus
	_, err = w.await(
		func() (dispatch.Status, error) { return w.client.Status(fixed, dispatch.View{}) },
		func(s dispatch.Status) int {
			tasks = slices.DeleteFunc(s.Tasks, unwanted)
			if ended := endedOf(tasks); w.anyOne && len(ended) > 0 {
				tasks = ended
			}
			counts := countStates(tasks)
			return counts[dispatch.Waiting] + counts[dispatch.Running]
		})
	if err != nil {
		return err
	}
	return w.conclude(tasks)
}

// endedOf returns the tasks that have ended, less the removed ones, whose lines may only have been edited.
func endedOf(tasks []dispatch.TaskStatus) []dispatch.TaskStatus {
	others := []dispatch.State{dispatch.Running, dispatch.Waiting, dispatch.Invalid, dispatch.Removed}
	return slices.DeleteFunc(slices.Clone(tasks), func(t dispatch.TaskStatus) bool { return slices.Contains(others, t.State) })
}

func countStates(tasks []dispatch.TaskStatus) map[dispatch.State]int {
	counts := map[dispatch.State]int{}
	for _, t := range tasks {
		counts[t.State]++
	}
	return counts
}

func (w *waiter) conclude(tasks []dispatch.TaskStatus) error {
	if w.anyOne {
		w.stderr.Finish()
		for _, t := range tasks {
			fmt.Println(*t.ID)
		}
	}
	counts := countStates(tasks)
	if counts[dispatch.Done] > 0 {
		delete(counts, dispatch.Removed) // mended by an edit
	}
	delete(counts, dispatch.Done)
	if len(counts) > 0 {
		return failf("%s", dispatch.Summary(counts))
	}
	return nil
}
