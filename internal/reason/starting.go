package reason

import (
	"cmp"
	"fmt"
)

// The codes of a task that is on its way to a start, or runs.
const (
	CodeAboutToStart  Code = "about_to_start"
	CodePlaceSilent   Code = "place_silent"
	CodeNoRoomForLog  Code = "no_room_for_log"
	CodeCannotBegin   Code = "cannot_begin"
	CodeSubmitted     Code = "submitted"
	CodeOnAnotherHost Code = "on_another_host"
	CodeAtAnotherSite Code = "at_another_site"
	CodeBeingStopped  Code = "being_stopped"
)

// AboutToStart says that nothing is in a task's way.
type AboutToStart struct{}

func (AboutToStart) Code() Code { return CodeAboutToStart }

func (AboutToStart) String() string { return "about to start" }

// PlaceSilent says that a task's directory or log is on a mount that hangs.
type PlaceSilent struct {
	Fault string // names the place
}

func (PlaceSilent) Code() Code { return CodePlaceSilent }

func (r PlaceSilent) String() string { return r.Fault + "; the task starts when it does" }

// NoRoomForLog says that the disk under a task's log is full.
type NoRoomForLog struct {
	Fault string // names the place
}

func (NoRoomForLog) Code() Code { return CodeNoRoomForLog }

func (r NoRoomForLog) String() string {
	return fmt.Sprintf("no room for its log (%s); free some space, and the task starts by itself", r.Fault)
}

// CannotBegin says that the machine lacks something that any task would need, such as a process.
type CannotBegin struct {
	Why string
}

func (CannotBegin) Code() Code { return CodeCannotBegin }

func (r CannotBegin) String() string { return r.Why }

// Submitted says that a cluster has a task, and has not begun it.
type Submitted struct {
	Why string // as the backend words it, if it does
}

func (Submitted) Code() Code { return CodeSubmitted }

func (r Submitted) String() string { return cmp.Or(r.Why, "submitted to Slurm") }

// OnAnotherHost says that a task was started by a runner on another host.
type OnAnotherHost struct {
	Host string
}

func (OnAnotherHost) Code() Code { return CodeOnAnotherHost }

func (r OnAnotherHost) String() string { return "runs on " + r.Host }

// AtAnotherSite says that a task was started under another --backend, and cannot be followed.
type AtAnotherSite struct {
	Host string // "" for a job on the cluster
}

func (AtAnotherSite) Code() Code { return CodeAtAnotherSite }

func (r AtAnotherSite) String() string {
	if r.Host == "" {
		return "submitted to Slurm; a runner with --backend slurm follows it"
	}
	return "runs on " + r.Host + "; only a runner without --backend slurm can follow or stop it"
}

// BeingStopped says that a task was cancelled, and has not ended yet.
type BeingStopped struct {
	Task int64
	Host string // if it runs on another
}

func (BeingStopped) Code() Code { return CodeBeingStopped }

func (r BeingStopped) String() string {
	if r.Host == "" {
		return "being stopped"
	}
	return fmt.Sprintf("being stopped on %s; if that host never answers, `gpuqueue cancel --force %d` gives it up as lost", r.Host, r.Task)
}
