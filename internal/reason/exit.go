package reason

import (
	"cmp"
	"fmt"
)

// ExitStatus says that a task exited by itself, and not with 0.
type ExitStatus struct {
	Status int
	Why    string // as the backend words it, if it does
	Cause  string // the line of its log that explains it, if one does
}

func (ExitStatus) Code() Code { return CodeExitStatus }

func (r ExitStatus) String() string {
	words := fmt.Sprintf("exit status %d", r.Status)
	if signal := signals[r.Status-128]; signal != "" {
		words += " (" + signal + ")"
	}
	words = cmp.Or(r.Why, words)
	if r.Cause != "" {
		words += ": " + r.Cause
	}
	return words
}

// signals are those that end a process on Linux, by number. A shell adds 128 to make an exit status.
var signals = map[int]string{
	1:  "SIGHUP",
	2:  "SIGINT",
	3:  "SIGQUIT",
	4:  "SIGILL, illegal instruction",
	5:  "SIGTRAP",
	6:  "SIGABRT, aborted",
	7:  "SIGBUS, bus error",
	8:  "SIGFPE, arithmetic error",
	9:  "SIGKILL, probably out of memory",
	10: "SIGUSR1",
	11: "SIGSEGV, segmentation fault",
	12: "SIGUSR2",
	13: "SIGPIPE, broken pipe",
	14: "SIGALRM",
	15: "SIGTERM",
	24: "SIGXCPU, past its limit of CPU time",
	25: "SIGXFSZ, past its limit of file size",
	31: "SIGSYS, bad system call",
}
