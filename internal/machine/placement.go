package machine

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
)

// A Placement is a Start in the terms that a task and a claim need.
type Placement struct {
	Indices []int
	UUIDs   []string
	Models  []string
	Visible string // for CUDA_VISIBLE_DEVICES
	hidden  bool   // the GPUs are pretend ones, and real ones must stay out of sight
	Port    int
}

// PlacementOf gives a start its GPUs from the survey that it was planned on, and a port that is not taken.
func PlacementOf(s plan.Start, survey gpustate.Survey, hidden bool, takenPorts map[int]bool) Placement {
	at := Placement{hidden: hidden, Port: freePort(takenPorts)}
	var visible []string
	for _, i := range s.GPUs {
		g := &survey.GPUs[i]
		at.Indices = append(at.Indices, g.Index)
		at.UUIDs = append(at.UUIDs, g.UUID)
		at.Models = append(at.Models, g.Name)
		visible = append(visible, g.Visible)
	}
	// Not every program reads a list that mixes indices and UUIDs.
	if slices.ContainsFunc(at.UUIDs, func(uuid string) bool { return slices.Contains(visible, uuid) }) {
		visible = at.UUIDs
	}
	if !hidden {
		at.Visible = strings.Join(visible, ",")
	}
	return at
}

// Unbuffered makes Python's output reach the log as it is printed.
const Unbuffered = "PYTHONUNBUFFERED=1"

// Environment returns the variables that every task on this machine gets.
func (at Placement) Environment(noMask bool) []string {
	port := strconv.Itoa(at.Port)
	env := []string{Unbuffered, "CUDA_DEVICE_ORDER=PCI_BUS_ID", "MASTER_PORT=" + port, "PET_MASTER_PORT=" + port}
	if !noMask || at.hidden || len(at.Indices) == 0 {
		env = append(env, "CUDA_VISIBLE_DEVICES="+at.Visible)
	}
	// These reach a container with a clean environment, also one that a script of the task starts.
	for _, v := range env {
		if strings.HasPrefix(v, "CUDA_") {
			env = append(env, "APPTAINERENV_"+v, "SINGULARITYENV_"+v)
		}
	}
	return env
}

// WithoutDevices drops an inherited CUDA_VISIBLE_DEVICES, which has served as --only.
func WithoutDevices(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(v string) bool { return strings.HasPrefix(v, "CUDA_VISIBLE_DEVICES=") })
}

// ClaimFor is the claim that a start needs.
func ClaimFor(s plan.Start, uuids []string, limits plan.Limits, now time.Time) gpustate.Request {
	request := gpustate.Request{Task: s.Task.ID, UUIDs: uuids, VRAM: s.Task.VRAM, Shared: s.Shared, MaxPerUser: limits.MaxPerUser, PerGPU: limits.PerGPU}
	request.Packed = s.Packed
	if s.Loan.Given() {
		request.Loan = s.Loan
		request.MaxPerUser = s.Loan.Most
	}
	if s.Task.Time > 0 {
		request.Until = now.Add(s.Task.Time)
	}
	return request
}

// BackOff parts two runners that have withdrawn from the same GPU. It grows to
// a second, so that a conflict which no survey shows cannot keep one spinning.
func BackOff(conflicts int) time.Duration {
	return time.Millisecond + rand.N(16*time.Millisecond<<min(conflicts/2, 6))
}

// freePort picks a port below those that the kernel hands out, and clear of torchrun's 29500.
func freePort(taken map[int]bool) (port int) {
	for range 100 {
		port = 20000 + rand.IntN(9000)
		if taken[port] {
			continue
		}
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			break
		}
		err = unix.Bind(fd, &unix.SockaddrInet4{Port: port})
		unix.Close(fd)
		if err == nil {
			break
		}
	}
	return port
}
