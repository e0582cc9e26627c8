package reason

import "fmt"

// The codes of a task with snapshot=yes.
const (
	CodeTakingSnapshot    Code = "taking_snapshot"
	CodeNoSnapshot        Code = "no_snapshot"
	CodeSnapshotOnCluster Code = "snapshot_on_cluster"
	CodeOutputsLeft       Code = "outputs_left"
)

// TakingSnapshot says that a task's code is being stored.
type TakingSnapshot struct{}

func (TakingSnapshot) Code() Code { return CodeTakingSnapshot }

func (TakingSnapshot) String() string { return "its snapshot is being taken" }

// NoSnapshot says that a task's code cannot be stored.
type NoSnapshot struct {
	Why   string
	Mend  string // what to do about it
	Again string // the command that has it tried again
}

func (NoSnapshot) Code() Code { return CodeNoSnapshot }

func (r NoSnapshot) String() string {
	return fmt.Sprintf("no snapshot can be taken: %s; %s and then run `%s`, or set snapshot=no for the live code", r.Why, r.Mend, r.Again)
}

// SnapshotOnCluster says that a task asks for a snapshot under Slurm.
type SnapshotOnCluster struct{}

func (SnapshotOnCluster) Code() Code { return CodeSnapshotOnCluster }

func (SnapshotOnCluster) String() string {
	return "snapshot=yes does not work under Slurm, where nothing of gpuqueue runs beside a job to carry its outputs back; leave it out, and run the task in a `git worktree` of its own"
}

// OutputsLeft says that a task has succeeded, but some of what it wrote could not be moved into the project.
type OutputsLeft struct {
	Why string // names the place
}

func (OutputsLeft) Code() Code { return CodeOutputsLeft }

func (r OutputsLeft) String() string {
	return r.Why + "; once that is mended, `gpuqueue prune` or the next runner moves them"
}
