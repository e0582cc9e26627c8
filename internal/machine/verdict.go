package machine

import (
	"slices"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/reason"
)

// This file decides what becomes of a task that is seen on a GPU that is not its own. It does no I/O.

// A stray is the largest process that a task has on one GPU that is not its own.
type stray struct {
	gpu     gpustate.GPU
	process gpustate.Process
}

// works reports whether the process is known to do more than open the card, or render on it.
func (s stray) works() bool { return !s.process.Graphics && s.process.Memory >= gpurule.LargeMemory }

// A scene is what tasks are judged by.
type scene struct {
	gpus   []gpustate.GPU // as just read, with all of the queue's claims
	before []gpustate.GPU // the reading before that
	tag    string         // of the queue
	cap    int
	rules  gpustate.Config
}

// straysOf lists the GPUs on which a task has a process and no claim.
func (s scene) straysOf(task int64) (strays []stray) {
	for _, gpu := range s.gpus {
		if slices.ContainsFunc(gpu.Claims, func(c gpustate.Claim) bool { return c.Queue == s.tag && c.Task == task }) {
			continue
		}
		var largest *stray
		for _, p := range gpu.Processes {
			isLarger := largest == nil || !largest.works() && p.Memory >= gpurule.LargeMemory
			if p.Queue == s.tag && p.Task == task && isLarger {
				largest = &stray{gpu: gpu, process: p}
			}
		}
		if largest != nil {
			strays = append(strays, *largest)
		}
	}
	return strays
}

// objection says why a task may not keep a GPU that it has strayed to.
func (s scene) objection(gpu gpustate.GPU) reason.Taken {
	if gpu.State == gpustate.Excluded || gpu.State == gpustate.Reserved {
		return reason.Taken{By: reason.BySetting, Detail: gpu.Reason}
	}
	if len(gpu.Claims) > 0 {
		if c := gpu.Claims[0]; c.Mine && c.Queue == s.tag {
			return reason.Taken{By: reason.ByTask, Number: c.Task}
		}
		return reason.Taken{By: reason.ByClaim, User: gpu.Claims[0].User}
	}

	// Other tasks of the queue have no better right to it. The first to be judged gets it, and then has a claim.
	for _, p := range gpu.Processes {
		counts := !s.rules.IgnoreProcesses || s.overMaxMemory(gpu, p.Memory)
		if p.Queue != s.tag && counts && gpurule.IsWork(p.Memory, p.Graphics, false) {
			return reason.Taken{By: reason.ByProcess, User: p.User, Number: int64(p.PID)}
		}
	}

	// The driver gives a card's memory and its processes one after the other, so one reading may show a gap that never was.
	hidesWork := func(g gpustate.GPU) bool { return g.UUID == gpu.UUID && s.overMaxMemory(g, unlisted(g)) }
	if hidesWork(gpu) && slices.ContainsFunc(s.before, hidesWork) {
		return reason.Taken{By: reason.ByMemory}
	}

	if s.cap > 0 && s.held(gpu) > s.cap {
		return reason.Taken{By: reason.ByCap, Number: int64(s.cap)}
	}
	return reason.Taken{}
}

func (s scene) overMaxMemory(gpu gpustate.GPU, bytes int64) bool {
	return gpu.Total > 0 && bytes >= gpurule.LargeMemory && float64(bytes) > s.rules.MaxMemory*float64(gpu.Total)
}

// unlisted is the memory of a card that belongs to no listed process.
func unlisted(gpu gpustate.GPU) int64 {
	rest := gpu.Used
	for _, p := range gpu.Processes {
		rest -= max(p.Memory, 0)
	}
	return rest
}

// held counts the user's GPUs, with one more. It leaves out those that strays have made theirs and that are yet to be judged.
func (s scene) held(with gpustate.GPU) (n int) {
	for _, gpu := range s.gpus {
		claimed := slices.ContainsFunc(gpu.Claims, func(c gpustate.Claim) bool { return c.Mine })
		strayedTo := slices.ContainsFunc(gpu.Processes, func(p gpustate.Process) bool { return p.Queue == s.tag })
		if gpu.UUID == with.UUID || claimed || gpu.Mine && !strayedTo {
			n++
		}
	}
	return n
}

// leakOf guesses how a process came to be on a GPU, from the environment that it started with.
func leakOf(environ []string, gpu gpustate.GPU) reason.Leak {
	for _, variable := range environ {
		mask, isMask := strings.CutPrefix(variable, "CUDA_VISIBLE_DEVICES=")
		if !isMask {
			continue
		}
		for entry := range strings.SplitSeq(mask, ",") {
			if gpurule.Names(strings.TrimSpace(entry), gpu.Index, gpu.UUID) {
				return reason.Leak{Mask: mask}
			}
		}
		return reason.Leak{}
	}
	return reason.Leak{Unset: len(environ) > 0}
}
