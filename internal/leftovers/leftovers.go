// Package leftovers is how a task tells its supervisor to stop the processes that
// it leaves behind even when it succeeds, as Slurm does with a job's. A task that may borrow GPUs says it too.
//
// The word travels in the task's environment, since the two share no type. An sbatch job's
// script unsets it first, so that a runner within the task does not pass it on.
package leftovers

// The variable, and the entry of an environment that sets it.
const (
	Name = "GPUQUEUE_LEFTOVERS"
	Stop = Name + "=stop"
)
