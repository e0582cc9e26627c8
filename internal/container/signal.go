package container

import (
	"strconv"
	"strings"
	"syscall"
	"time"
)

// signalWithin is how long an engine may take over each step of sending a signal. The task's grace is running.
const signalWithin = 5 * time.Second

// A Container is one that runs.
type Container struct {
	PID int // of its first process, on the engine's host

	id     string
	engine engine
}

// Running returns the containers of the task with this environment. An engine that does not answer has none.
func Running(env []string) (found []Container) {
	for _, e := range enginesIn(env, time.Time{}, signalWithin) {
		ids, _ := e.ask("ps", "--quiet", "--filter", e.filter)
		for _, id := range ids {
			words, _ := e.ask("inspect", "--format", "{{.State.Pid}}", id)
			pid, _ := strconv.Atoi(strings.Join(words, ""))
			found = append(found, Container{PID: pid, id: id, engine: e})
		}
	}
	return found
}

// Signal sends a signal to the container's first process.
func (c Container) Signal(signal syscall.Signal) {
	_, _ = c.engine.ask("kill", "--signal", strconv.Itoa(int(signal)), c.id) // Stop follows in any case
}
