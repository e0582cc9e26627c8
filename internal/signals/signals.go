// Package signals decides which of a task's processes get the signal that tells it to save and end.
//
// A task is a tree: shells, a launcher, the programs that save, and their helpers. Sent
// to all, USR1 would kill those without a handler, and any signal could reach a program
// twice or take its data loader away in mid-save. The kernel shows which signals a process
// catches, and the rest follows from where it stands in the tree.
package signals

import (
	"maps"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// Named returns the signal with a name such as USR1, and TERM for "".
func Named(name string) syscall.Signal {
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal
	}
	return unix.SIGTERM
}

// A Process is what matters of one process. Lists of them have parents before children.
type Process struct {
	PID, Parent int
	Caught      uint64 // bit n-1 is set if it has a handler for signal n
	Shell       bool
	Command     string // its arguments, which a copy made by fork shares with its parent
	Rank        bool   // torchrun has started it, or one of its ancestors
}

// Catches reports whether the process has a handler for a signal.
func (p Process) Catches(signal syscall.Signal) bool { return p.Caught&(1<<(signal-1)) != 0 }

// handles is Catches, less the handlers that a program has without asking for them. Go's
// runtime catches every signal, and so does bash with a trap on EXIT. Any shell catches INT.
func (p Process) handles(signal syscall.Signal) bool {
	catchesAll := p.Catches(unix.SIGVTALRM) && p.Catches(unix.SIGSYS)
	return p.Catches(signal) && !catchesAll && (!p.Shell || signal != unix.SIGINT)
}

// Ranks returns the processes to which a torchrun among all passes a signal on. A second one could tear their save.
func Ranks(all []Process, signal syscall.Signal) map[int]bool {
	return below(all, func(parent, child Process) bool { return parent.handles(signal) && child.Rank && !parent.Rank })
}

// copies returns the copies that a program which handles the signal has made of itself, as a DataLoader's
// workers are. Their handler is inherited, and the program needs them until it has saved.
func copies(all []Process, signal syscall.Signal) map[int]bool {
	return below(all, func(parent, child Process) bool {
		return parent.handles(signal) && !parent.Shell && child.Command == parent.Command
	})
}

// Spared returns the processes that do not get a signal which goes to all: the Ranks, and a program's copies.
func Spared(all []Process, signal syscall.Signal) map[int]bool {
	spared := copies(all, signal)
	maps.Copy(spared, Ranks(all, signal))
	return spared
}

// SavingRanks returns the Ranks that handle the signal. They are best told without
// torchrun, which would pass it on to their whole process groups, data loaders included.
func SavingRanks(all []Process, signal syscall.Signal) (pids []int) {
	ranks := Ranks(all, signal)
	for _, p := range all {
		if ranks[p.PID] && p.handles(signal) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// above returns the ancestors of some processes.
func above(all []Process, pids []int) map[int]bool {
	found := map[int]bool{}
	for _, p := range slices.Backward(all) {
		if found[p.PID] || slices.Contains(pids, p.PID) {
			found[p.Parent] = true
		}
	}
	return found
}

// below returns the children that fit a test, with their descendants.
func below(all []Process, fits func(parent, child Process) bool) map[int]bool {
	found := map[int]bool{}
	byID := map[int]Process{}
	for _, p := range all {
		byID[p.PID] = p
		parent, known := byID[p.Parent]
		if found[p.Parent] || known && fits(parent, p) {
			found[p.PID] = true
		}
	}
	return found
}

// Handlers returns the processes that get a signal which does not go to all.
// If none is known to handle it, it returns those that catch it and may not mean to, and sure is false.
func Handlers(all []Process, signal syscall.Signal) (pids []int, sure bool) {
	ranks := SavingRanks(all, signal)
	inherited := copies(all, signal)
	launchers := above(all, ranks)
	var doubtful []int
	for _, p := range all {
		switch {
		case inherited[p.PID], launchers[p.PID] && !slices.Contains(ranks, p.PID):
		case p.handles(signal):
			pids = append(pids, p.PID)
		case p.Catches(signal):
			doubtful = append(doubtful, p.PID)
		}
	}
	if len(pids) == 0 {
		return doubtful, false
	}
	return pids, true
}

// ShellsAbove returns the shells that wait for the processes which get the signal, and do not get it themselves.
// Left alone, they would take a program that has saved and exited with 0 for finished, and go on to their next command.
func ShellsAbove(all []Process, signalled []int) (pids []int) {
	waiting := above(all, signalled)
	for _, p := range all {
		if waiting[p.PID] && p.Shell && !slices.Contains(signalled, p.PID) {
			pids = append(pids, p.PID)
		}
	}
	return pids
}
