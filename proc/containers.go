package proc

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpuqueue/internal/container"
)

// stopContainers ends the containers of a task that has not succeeded, and keeps its claims meanwhile.
// It comes after the task's processes have gone, so that none of them can start another.
func (t *task) stopContainers(deadline time.Time) {
	succeeded := t.state.Phase == Exited && *t.state.ExitCode == 0
	if succeeded || !container.Any(t.Env) {
		return
	}
	t.hold.during(func() { container.Stop(t.Env, deadline) })
}

// orphanedContainers are those of a task whose supervisor was killed. Only its processes
// know of them, and only these hold its claims, so both are stopped side by side.
type orphanedContainers struct {
	deadline time.Time
	found    bool
	stopped  sync.WaitGroup
}

// stop begins to stop the containers, the first time that a process tells of any.
func (c *orphanedContainers) stop(members []process) {
	for _, p := range members {
		if c.found {
			return
		}
		environ, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/environ") // it may have ended
		env := strings.Split(strings.TrimSuffix(string(environ), "\x00"), "\x00")
		if container.Any(env) {
			c.found = true
			c.stopped.Go(func() { container.Stop(env, c.deadline) })
		}
	}
}
