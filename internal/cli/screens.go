package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/command"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/report"
	"gpuqueue/internal/setting"
	"gpuqueue/internal/tui"
)

func topCommand(s *settings) *cobra.Command {
	return s.give(&cobra.Command{
		Use:   "top",
		Short: "Watch GPUs, tasks and logs on one screen",
		Long:  "Watch the GPUs, the tasks and the chosen task's log. The last line lists the\nkeys for the chosen task: cancel, retry, requeue, bump, bump --now and hold.",
		Args:  atMost(0),
		RunE: func(*cobra.Command, []string) (err error) {
			var source topSource
			source.client, err = s.existingClient()
			if err != nil {
				return err
			}
			source.client.NewCluster = s.newCluster(func(string) {}) // a warning would land in the middle of the screen
			if _, err := source.Status(); err != nil {
				return err
			}
			// A login node has no GPUs, and its queue is still worth watching.
			var done func()
			source.machine, done, source.noMachine = s.openMachine()
			if source.noMachine == nil {
				defer done()
			}
			return tui.Run(&source)
		},
	}, fileFlags, gpuFlags)
}

type topSource struct {
	client    dispatch.Client
	machine   *gpustate.Machine
	noMachine error
}

func (t *topSource) Status() (dispatch.Status, error) {
	return t.client.Status(dispatch.Selection{}, dispatch.View{Waiting: 10_000, Ended: 100, AsIs: true})
}

func (t *topSource) GPUs() ([]gpustate.GPU, error) {
	if t.noMachine != nil {
		return nil, t.noMachine
	}
	survey := t.machine.Survey()
	if survey.Problem != "" {
		return survey.GPUs, errors.New(survey.Problem)
	}
	return plan.MarkBorrowed(survey.GPUs), nil
}

func (t *topSource) Cancel(id int64) error { return acted(t.client.Cancel(byID(id), false)) }
func (t *topSource) Retry(id int64) error  { return acted(t.client.Retry(byID(id), nil)) }
func (t *topSource) Bump(id int64) error   { return acted(t.client.Bump(byID(id))) }
func (t *topSource) Pause(on bool) error   { return t.client.Pause(on) }

func (t *topSource) Requeue(id int64) error { return t.ask(command.Requeue, id, command.Arguments{}) }
func (t *topSource) BumpNow(id int64) error {
	result, _, err := t.client.Ask(command.BumpNow, byID(id), command.Arguments{})
	if len(result.Tasks) > 0 && !hasRoom(result.Tasks[0]) {
		return errors.New("bumped, but stopping others would not let it start: " + result.Tasks[0].Reason)
	}
	return acted(result, err)
}

func (t *topSource) Hold(id int64, on bool) error {
	hold := inforce.Word{Key: "hold", Value: "no"}
	if on {
		hold.Value = "yes"
	}
	return t.ask(command.Set, id, command.Arguments{Options: []inforce.Word{hold}})
}

func (t *topSource) ask(verb command.Verb, id int64, arguments command.Arguments) error {
	result, _, err := t.client.Ask(verb, byID(id), arguments)
	return acted(result, err)
}

func acted(result dispatch.Result, err error) error {
	if err == nil && len(result.Tasks) == 0 {
		return errors.New(append(result.Notes, "the task has changed meanwhile")[0])
	}
	return err
}

func reportCommand(s *settings) *cobra.Command {
	var output string
	c := withTasks(s, &cobra.Command{
		Use:   "report [TASK...]",
		Short: "Write the history as one HTML page",
		Long: `Write one HTML page that needs no network: a timeline by GPU, the failures with
their last lines, and GPU-hours. It goes to stdout, or on a terminal to
gpuqueue-report.html.`,
		Example: "  gpuqueue report --since 7d -o week.html",
	}, func(client dispatch.Client, chosen dispatch.Selection) error {
		status, err := client.Status(chosen, dispatch.View{AsIs: true})
		if err != nil {
			return err
		}
		attempts, err := client.Attempts()
		if err != nil {
			return err
		}
		shown := map[int64]bool{}
		for _, t := range status.Tasks {
			shown[*t.ID] = true
		}
		attempts = slices.DeleteFunc(attempts, func(a dispatch.Attempt) bool { return !shown[a.Task] })
		var page bytes.Buffer
		if err := report.Write(&page, status, attempts, time.Now()); err != nil {
			return err
		}
		if output == "" && isTerminal(os.Stdout) {
			output = "gpuqueue-report.html"
		} else if output == "" || output == "-" {
			_, err = page.WriteTo(os.Stdout)
			return err
		}
		if err := os.WriteFile(output, page.Bytes(), 0o666); err != nil {
			return fmt.Errorf("%w; name another file with --output", err)
		}
		tell("wrote %s", output)
		return nil
	})
	c.Flags().VarP(setting.Path(&output, "file"), "output", "o", "write the page to this file")
	return c
}
