#!/bin/bash
# The line `sbatch gpu.slurm` in a task file runs this on one machine or on a cluster.
#SBATCH --job-name=folds
#SBATCH --gres=gpu:2
#SBATCH --time=1:00:00
#SBATCH --array=1-2

srun sh train.sh --fold "$SLURM_ARRAY_TASK_ID"
