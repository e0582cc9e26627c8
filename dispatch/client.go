package dispatch

import (
	"errors"
	"fmt"
	"os"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
)

// A Client runs commands on a queue, with or without a runner.
type Client struct {
	File       string
	NewCluster func(dir string) (Cluster, error) // for a queue whose last runner had one
}

// Status describes the chosen tasks.
func (c Client) Status(s Selection, view View) (Status, error) {
	a, err := c.ask(request{Verb: "status", Selection: s, View: view})
	c.readRunning(&a.Status, a.Files)
	return a.Status, err
}

// Attempts returns every attempt that the ledger knows of.
func (c Client) Attempts() ([]Attempt, error) {
	a, err := c.ask(request{Verb: "attempts"})
	return a.Attempts, err
}

// Names returns names that tasks have. It is for completion, so it takes no lock and writes nothing.
func (c Client) Names() ([]string, error) {
	at, err := control.Locate(c.File)
	if err != nil {
		return nil, err
	}
	var a reply
	if at.AskHere(request{Verb: "names"}.call(&a, time.Second)) {
		return a.Names, nil
	}
	return storedNames(at), nil
}

// Cancel stops the chosen tasks that run and takes waiting ones out. With
// force, one on another host is given up as lost.
func (c Client) Cancel(s Selection, force bool) (Result, error) {
	a, err := c.ask(request{Verb: "cancel", Selection: s, Force: force})
	return a.Result, err
}

// Retry queues ended tasks again. commands may give some of them a new command.
func (c Client) Retry(s Selection, commands map[int64]string) (Result, error) {
	a, err := c.ask(request{Verb: "retry", Selection: s, Commands: commands})
	return a.Result, err
}

// Bump makes waiting tasks the next to start.
func (c Client) Bump(s Selection) (Result, error) {
	a, err := c.ask(request{Verb: "bump", Selection: s})
	return a.Result, err
}

// Pause stops tasks from starting, or lets them start again.
func (c Client) Pause(on bool) error {
	_, err := c.ask(request{Verb: map[bool]string{true: "pause", false: "resume"}[on]})
	return err
}

// Prune drops the chosen tasks that ended before a time, with their logs.
func (c Client) Prune(s Selection, before time.Time) (Result, error) {
	a, err := c.ask(request{Verb: "prune", Selection: s, Before: before})
	c.forgetReadings(a.Result.Tasks)
	return a.Result, err
}

// PrepareEdit brings the file up to date if no runner does. It reports whether
// it did so, in which case the file has the comment by which a save is merged.
func (c Client) PrepareEdit() (bool, error) {
	a, err := c.ask(request{Verb: "tidy"})
	return a.Rewritten, err
}

// Ask carries out a command that has no method of its own. It is for the gpuqueue command, as its types are.
func (c Client) Ask(verb command.Verb, s Selection, arguments command.Arguments) (Result, command.Answer, error) {
	a, err := c.ask(request{Verb: string(verb), Selection: s, Arguments: arguments})
	return a.Result, a.Answer, err
}

// How long a runner may be silent: it may be loading a very long file, or be stopped.
const (
	patienceToLook   = 3 * time.Second
	patienceToChange = 20 * time.Second
)

func (c Client) ask(q request) (reply, error) {
	at, err := control.Locate(c.File)
	if err != nil {
		return reply{}, err
	}
	if _, err := os.Stat(at.Path); err != nil {
		if _, noState := os.Stat(at.State); noState != nil {
			return reply{}, fmt.Errorf("%w; name your task file with --file, or start a runner with `gpuqueue`", err)
		}
	}

	err = at.MakeStateForCommand()
	switch {
	case errors.Is(err, control.ErrColleagues) && !q.changes():
		return c.lookAtColleagues(at, q)
	case err != nil:
		return reply{}, err
	case q.changes():
		return c.reach(at, q, patienceToChange)
	}
	return c.look(at, q)
}

// look answers a request that changes nothing. If the owner is out of reach, it goes by the ledger.
func (c Client) look(at control.Queue, q request) (reply, error) {
	a, err := c.reach(at, q, patienceToLook)
	unreached, ok := errors.AsType[*control.Unreached](err)
	if !ok {
		return a, err
	}
	a, err = c.peek(at, q, unreached)
	if err == nil || unreached.Deaf() {
		return a, err
	}
	// The owner may be reading a long file, and has yet to commit the task that is asked for.
	a, againErr := c.reach(at, q, patienceToChange)
	if errors.As(againErr, &unreached) {
		return a, fmt.Errorf("%w\n%w", err, againErr)
	}
	return a, againErr
}

// reach puts a request to the runner or, as soon as nobody owns the queue, answers it as a guest.
func (c Client) reach(at control.Queue, q request, patience time.Duration) (a reply, err error) {
	guest, err := at.Reach(q.call(&a, patience))
	if guest == nil {
		return a, err
	}
	defer guest.Close()
	return c.visit(at, guest, q)
}

// RunningFiles returns the task files in a registry that have a runner now.
func RunningFiles(registry string) []string { return control.RunningFiles(registry) }
