# The batch script of every job. It needs only bash, grep and coreutils. The lines
# above set gq_dir, gq_workdir, gq_log, gq_errlog, gq_vars, gq_gpus, gq_limit and
# gq_grace; the prefix keeps them clear of the task's environment.

# The mark is taken once. A requeued copy finds it taken, and so does a job that
# gpuqueue has given up. NFS may answer "exists" to the request that made it.
gq_mark="1 job $SLURM_JOB_ID $(date +%s) ${SLURM_JOB_GPUS:-${CUDA_VISIBLE_DEVICES:--}} $RANDOM"
ln -sn "$gq_mark" "$gq_dir/mark" 2>/dev/null
if [[ $(readlink "$gq_dir/mark") != "$gq_mark" || ! -r $gq_dir/script ]]; then
	echo "gpuqueue: cannot take $gq_dir/mark" >&2
	exit 1
fi

gq_how=exit gq_child=
finish() {
	echo "1 $gq_how $1 $(date +%s)" >"$gq_dir/result.tmp" && mv "$gq_dir/result.tmp" "$gq_dir/result"
	exit "$1"
}
trap 'gq_how=signal' TERM INT HUP
if [[ -z $gq_limit ]]; then # for sbatch --signal=B:USR1
	trap 'kill -USR1 $gq_child' USR1
	trap 'kill -USR2 $gq_child' USR2
fi

if ! { cd -- "$gq_workdir" && mkdir -p -- "${gq_log%/*}/" "${gq_errlog%/*}/" && exec 3>>"$gq_log" 4>>"$gq_errlog"; }; then
	gq_how=setup
	finish 1
fi

# Jobs that share a node have different ids. The range lies below the kernel's own.
gq_port=$((20000 + SLURM_JOB_ID % 10000))
for _ in {1..50}; do
	grep -qs ":$(printf %04X $gq_port) " /proc/net/tcp /proc/net/tcp6 || break
	gq_port=$((20000 + (gq_port + 997) % 10000))
done

gq_run=("$BASH" "$gq_dir/script")
[[ -z $gq_limit ]] || gq_run=("$(type -P timeout)" -k "$gq_grace" "$gq_limit" "${gq_run[@]}")
SECONDS=0
[[ $gq_how == exit ]] || finish 143
(
	trap - INT QUIT # which bash ignores in the background
	((gq_gpus)) || export CUDA_VISIBLE_DEVICES=
	export GPUQUEUE_JOB_DIR=$gq_dir MASTER_PORT=$gq_port PET_MASTER_PORT=$gq_port "${gq_vars[@]}"
	exec "${gq_run[@]}"
) </dev/null >&3 2>&4 3>&- 4>&- &
gq_child=$!
while kill -0 $gq_child 2>/dev/null; do wait $gq_child 2>/dev/null; done # a trap cuts wait short
wait $gq_child 2>/dev/null
gq_code=$?

# Slurm signals a job's processes one by one, and the task may be the first.
sleep 0.1
if [[ -n $gq_limit ]] && ((SECONDS >= ${gq_limit%.*} && (gq_code == 124 || gq_code == 137))); then
	gq_how=timeout
fi
finish $gq_code
