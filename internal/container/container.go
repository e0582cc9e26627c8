// Package container stops the containers that a task has started.
//
// A container is a child of its engine, so no signal to the task's processes ends it,
// and it outlives a client that is killed. So each gets a label that is unique to the
// attempt. A variable in the task's environment holds that label and how to reach the
// engines, and whoever stops the task reads it from there.
package container

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const variable = "GPUQUEUE_CONTAINERS"

const (
	// answerWithin is how long an engine may take, beyond the grace, before it is asked again.
	answerWithin = time.Minute
	// maxRefusals is how often in a row an engine may refuse before it counts as out of reach.
	maxRefusals = 3
	pause       = 200 * time.Millisecond
)

// NewLabel returns a label, NAME=value, for the containers of one attempt.
func NewLabel() string { return "gpuqueue.attempt=" + strings.ToLower(rand.Text()) }

// Variable returns the NAME=value by which Stop finds containers.
// Each engine is one line of bash, such as `sudo -n docker`.
func Variable(label string, engines []string) string {
	return variable + "=" + label + "\n" + strings.Join(engines, "\n")
}

// valueIn leaves out a value that this process has inherited: those containers belong to a task around it.
func valueIn(env []string) string {
	for _, v := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(v, variable+"="); ok && value != os.Getenv(variable) {
			return value
		}
	}
	return ""
}

// Any reports whether the task with this environment may have containers.
func Any(env []string) bool { return valueIn(env) != "" }

// Stop ends the containers of the task with this environment: with TERM, and with KILL at the deadline.
// It returns when they have gone. It waits for an engine that hangs, but not for one that
// refuses: the task's own call is then unlikely to have got through.
func Stop(env []string, deadline time.Time) {
	for _, e := range enginesIn(env, deadline, answerWithin) {
		for refusals := 0; refusals < maxRefusals; time.Sleep(pause) {
			found, err := e.stopAll()
			if err == nil && !found {
				break
			}
			if err == nil || errors.Is(err, context.DeadlineExceeded) {
				refusals = 0
			} else {
				refusals++
			}
		}
	}
}

type engine struct {
	command  string
	env      []string
	filter   string
	deadline time.Time
	patience time.Duration // beyond the deadline
}

func enginesIn(env []string, deadline time.Time, patience time.Duration) (engines []engine) {
	lines := strings.Split(valueIn(env), "\n")
	for _, command := range lines[1:] {
		engines = append(engines, engine{command, env, "label=" + lines[0], deadline, patience})
	}
	return engines
}

// stopAll reports whether there were containers to stop. The next look tells whether that has worked.
func (e engine) stopAll() (found bool, err error) {
	// These come first, since the engine may be about to start one for a client that has just been killed.
	unstarted, err := e.ask("ps", "--quiet", "--all", "--filter", e.filter, "--filter", "status=created")
	if err != nil {
		return false, err
	}
	if len(unstarted) > 0 {
		_, _ = e.ask(append([]string{"rm", "--force"}, unstarted...)...)
	}

	running, err := e.ask("ps", "--quiet", "--filter", e.filter)
	if len(running) > 0 {
		seconds := strconv.Itoa(int(e.graceLeft().Round(time.Second).Seconds()))
		_, _ = e.ask(append([]string{"stop", "-t", seconds}, running...)...)
	}
	return len(running) > 0, err
}

func (e engine) graceLeft() time.Duration { return max(time.Until(e.deadline), 0) }

// ask runs one of the engine's commands, and returns the words of its output.
func (e engine) ask(args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), e.graceLeft()+e.patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "bash", append([]string{"--norc", "-c", "exec " + e.command + ` "$@"`, "bash"}, args...)...)
	cmd.Env = e.env
	cmd.WaitDelay = time.Second
	output, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil && !errors.Is(err, syscall.ECHILD): // a caller that collects all its children may have taken the status
		return nil, err
	}
	return strings.Fields(string(output)), nil
}
