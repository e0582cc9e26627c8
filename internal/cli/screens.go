package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/tui"
	"gpuqueue/internal/usage"
)

func topCommand(s *settings) *cobra.Command {
	return s.give(&cobra.Command{
		Use:   "top",
		Short: "Watch GPUs, tasks and logs on one screen",
		Long:  "Watch the GPUs, the tasks and the chosen task's log. The last line lists the\nkeys for the chosen task: cancel, retry, requeue, bump, bump --now and hold.",
		Args:  usage.AtMost(0),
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
			source.watchedMachine = watchMachine(s.Machine, source.client.File)
			defer source.close()
			return tui.Run(&source)
		},
	}, fileFlags, gpuFlags)
}

type topSource struct {
	client dispatch.Client
	watchedMachine
}

func (t *topSource) Status() (dispatch.Status, error) {
	return t.client.Status(dispatch.Selection{}, dispatch.View{Waiting: 10_000, Ended: 100, AsIs: true})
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

// A watchedMachine is the GPUs beside a queue on a screen. A login node has none, and its queue is still worth watching.
type watchedMachine struct {
	machine *gpustate.Machine
	problem error
}

func watchMachine(config gpustate.Config, file string) watchedMachine {
	config.Queue = gpurule.ForegroundTag
	if config.Simulate > 0 {
		at, err := control.Locate(file)
		if err == nil {
			config.LockDir = at.SimulatedClaims()
			_, err = os.Stat(config.LockDir)
		}
		if err != nil {
			return watchedMachine{problem: errors.New("no runner has had pretend GPUs for this queue")}
		}
	}
	machine, err := gpustate.Open(config)
	return watchedMachine{machine: machine, problem: err}
}

func (w watchedMachine) close() {
	if w.problem == nil {
		w.machine.Close()
	}
}

func (w watchedMachine) GPUs() ([]gpustate.GPU, error) {
	if w.problem != nil {
		return nil, w.problem
	}
	survey := w.machine.Survey()
	if survey.Problem != "" {
		return survey.GPUs, errors.New(survey.Problem)
	}
	return plan.MarkBorrowed(survey.GPUs), nil
}
