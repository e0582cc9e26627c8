package proc

import (
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/container"
	"gpuqueue/internal/signals"
)

const describeWithin = 3 * time.Second

// A saveRequest tells a task to save and end. Package signals chooses who is told.
type saveRequest struct {
	signal syscall.Signal
	find   func() []process
	env    []string // the task's, for its containers
	// deafShell is set if the task's own shell has no trap for the signal, though it may seem to.
	deafShell bool
}

// carryOut returns when the task's processes have gone, as terminate does.
func (r saveRequest) carryOut(grace time.Duration, gone <-chan struct{}) {
	deadline := time.Now().Add(grace)
	told, sure := r.send()
	if len(told) == 0 {
		terminate(r.find, signals.Spared, time.Until(deadline), gone)
		return
	}
	if sure {
		awaitEnd(told, deadline)
		for _, p := range told {
			p.signal(unix.SIGKILL) // it has had the whole grace
		}
	} else {
		awaitEnd(told, deadline.Add(-grace/2)) // the other half is for TERM
	}
	terminate(r.find, signals.Ranks, time.Until(deadline), gone)
}

// send sends the signal to those who handle it, and returns them. sure is as in signals.Handlers.
// It leaves TERM to terminate, unless torchrun must be kept from passing that on.
func (r saveRequest) send() (told []process, sure bool) {
	members := r.find()
	described := describe(members)
	if r.signal == unix.SIGTERM && len(signals.SavingRanks(described, r.signal)) == 0 {
		return nil, false
	}
	for i, p := range described {
		if r.deafShell && strings.Contains(p.Command, scriptVariable) {
			described[i].Caught = 0
		}
	}
	handlers, sure := signals.Handlers(described, r.signal)

	// A container's client catches every signal, to pass it on. Whether that is of use shows inside.
	containers := container.Running(r.env)
	var clients []int
	if len(containers) > 0 && !sure {
		clients = handlers
		handlers = nil
		sure = true
	}
	containers = slices.DeleteFunc(containers, func(c container.Container) bool {
		inside := r.handlersIn(c, members)
		told = append(told, inside...)
		return len(inside) == 0
	})
	told = append(told, among(members, handlers)...)
	if len(told) == 0 {
		return nil, false
	}

	// The shells are held before anything can end. terminate lets them go, with TERM pending.
	for _, shell := range among(members, signals.ShellsAbove(described, slices.Concat(handlers, clients))) {
		shell.signal(unix.SIGSTOP)
	}
	for _, p := range among(members, handlers) {
		p.signal(r.signal, unix.SIGCONT)
	}
	for _, c := range containers {
		c.Signal(r.signal)
	}
	return told, sure
}

// handlersIn returns a container's processes that handle the signal, unless they are among the task's own.
func (r saveRequest) handlersIn(c container.Container, members []process) []process {
	if len(among(members, []int{c.PID})) > 0 {
		return nil
	}
	inside := family(allProcesses(), func(p process) bool { return p.PID == c.PID })
	handlers, _ := signals.Handlers(describe(inside), r.signal)
	return among(inside, handlers)
}

// describe returns nothing if that takes long, and all then get TERM: a process that waits for a file server may not let its memory be read.
func describe(members []process) []signals.Process {
	read := make(chan []signals.Process, 1)
	go func() {
		described := make([]signals.Process, len(members))
		for i, p := range members {
			described[i] = signals.Read(p.PID, p.parent)
		}
		read <- described
	}()
	select {
	case described := <-read:
		return described
	case <-time.After(describeWithin):
		return nil
	}
}

func among(members []process, pids []int) []process {
	return slices.DeleteFunc(slices.Clone(members), func(p process) bool { return !slices.Contains(pids, p.PID) })
}

// awaitEnd returns when some processes have ended, or at the deadline.
func awaitEnd(processes []process, deadline time.Time) {
	lives := func(p process) bool { return p.signal() }
	for slices.ContainsFunc(processes, lives) && time.Now().Before(deadline) {
		time.Sleep(20 * time.Millisecond)
	}
}

// namesSignal reports whether a task's script could set a trap for a signal. One that reads another file could.
func namesSignal(script *os.File, name string) bool {
	text, _ := io.ReadAll(io.NewSectionReader(script, 0, math.MaxInt32)) // it is in memory
	return regexp.MustCompile(`trap .*(\b|SIG)` + regexp.QuoteMeta(name) + `\b|\b__gq_source\b`).Match(text)
}
