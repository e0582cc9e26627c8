// Package tui is `gpuqueue top`: the GPUs, the tasks and a log on one screen.
package tui

import (
	"errors"
	"fmt"
	"os"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/term"

	"gpuqueue/dispatch"
	"gpuqueue/gpustate"
)

// A Source is the queue that the screen shows and steers. Its calls may be
// slow: they come one at a time, and never hold up the keys.
type Source interface {
	Status() (dispatch.Status, error)
	GPUs() ([]gpustate.GPU, error)
	Cancel(id int64) error
	Retry(id int64) error
	Bump(id int64) error
	BumpNow(id int64) error
	Requeue(id int64) error
	Hold(id int64, on bool) error
	Pause(on bool) error
}

const (
	refresh  = time.Second
	quitWait = 10 * time.Second
)

// Run shows src on the terminal until the user quits, and finishes what they asked for.
func Run(src Source) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		return errors.New("top needs a terminal; in a script or a pipe, use gpuqueue status or gpuqueue gpus")
	}
	options := []tea.ProgramOption{tea.WithFPS(30)}
	if os.Getenv("NO_COLOR") != "" { // bubbletea heeds only values such as 1 and true
		options = append(options, tea.WithColorProfile(colorprofile.ASCII))
	}
	actions := make(chan action, 64)
	m := &model{actions: actions}
	program := tea.NewProgram(m, options...)
	served := make(chan []error, 1)
	go func() { served <- serve(src, actions, program.Send) }()
	_, err := program.Run()
	close(actions)
	if err != nil && !errors.Is(err, tea.ErrInterrupted) {
		return fmt.Errorf("top: %w", err)
	}
	select {
	case answers := <-served: // the last of which came too late for the screen
		return errors.Join(answers[len(answers)-m.unanswered:]...)
	case <-time.After(quitWait):
		if m.unanswered > 0 {
			return errors.New("the queue has not answered your last key; see gpuqueue status for whether it took effect")
		}
		return nil
	}
}

// An action is what a key asks of the Source.
type action struct {
	do   func(Source) error
	done string // what to say if it works
}

type (
	statusMsg struct {
		status dispatch.Status
		rows   []*dispatch.TaskStatus
		err    error
	}
	gpusMsg struct {
		gpus []gpustate.GPU
		err  error
	}
	answerMsg struct {
		done string
		err  error
	}
)

// serve is the only caller of src. Once actions is closed and empty, it returns how each went.
func serve(src Source, actions <-chan action, send func(tea.Msg)) (answers []error) {
	due := time.NewTimer(0)
	defer due.Stop()
	for {
		select {
		case a, open := <-actions:
			if !open {
				return answers
			}
			err := a.do(src)
			answers = append(answers, err)
			send(answerMsg{a.done, err})
			if len(actions) == 0 {
				due.Reset(0)
			}
		case <-due.C:
			status, err := src.Status()
			send(statusMsg{status, arrange(status.Tasks), err})
			if len(actions) == 0 {
				gpus, err := src.GPUs()
				send(gpusMsg{gpus, err})
			}
			due.Reset(refresh)
		}
	}
}
