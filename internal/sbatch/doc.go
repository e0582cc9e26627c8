// Package sbatch knows the options and scripts of Slurm's sbatch.
//
// A task file may hold sbatch lines. [FindCall] finds the call in a statement,
// [Line.Read] reads its flags and its script's #SBATCH lines into a [Submission],
// and a [Job] is what a task keeps in order to run the script later: under a
// real Slurm, or on this machine with stand-ins for srun and SLURM_ variables.
//
// The Slurm backend reads its own arguments for sbatch, and the resources that
// squeue prints, with the same code: see [FindFlag], [CutGres] and [CountGPUs].
package sbatch
