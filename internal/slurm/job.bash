# The batch script of every job. It needs only bash, grep and coreutils. The lines
# above set gq_dir, gq_workdir, gq_log, gq_errlog, gq_vars, gq_hide, gq_limit and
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

# What sbatch --signal=B:... and scancel --batch send reaches only this shell, and is
# meant for the task's script. When Slurm ends a job, it sends CONT and then TERM to
# every process itself. Bash may run those two traps in either order, so they only take note.
gq_heard= gq_continued=-100
trap 'gq_continued=$SECONDS' CONT
for gq_signal in HUP INT QUIT USR1 USR2 ALRM TERM URG XCPU; do
	trap "gq_heard+=' $gq_signal'" $gq_signal
done
pass_on() {
	local signal signals=$gq_heard script=$gq_child
	gq_heard=
	sleep 0.1 # for the trap of a CONT
	[[ -z $gq_limit ]] || read -r script <"$gq_dir/pid"
	for signal in $signals; do
		if [[ $signal == TERM ]] && ((SECONDS - gq_continued <= 2)); then
			gq_how=signal
		elif ! kill -"$signal" "$script" 2>/dev/null; then
			[[ $signal != TERM ]] || gq_how=signal
		elif [[ $signal == TERM ]]; then
			: >"$gq_dir/slurm.out" # Slurm has written there that the job is cancelled, which it is not
		fi
	done
}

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
if [[ $gq_limit ]]; then # signals must get past timeout, which would take them for its own
	gq_run=("$(type -P timeout)" -k "$gq_grace" "$gq_limit" "$BASH" -c 'echo $$ >"$0/pid"; exec "$@"' "$gq_dir" "${gq_run[@]}")
fi
SECONDS=0
if [[ $gq_heard == *TERM* ]]; then
	gq_how=signal
	finish 143
fi
(
	trap - INT QUIT # which bash ignores in the background
	[[ $gq_hide == false ]] || export CUDA_VISIBLE_DEVICES=
	export GPUQUEUE_JOB_DIR=$gq_dir MASTER_PORT=$gq_port PET_MASTER_PORT=$gq_port "${gq_vars[@]}"
	exec "${gq_run[@]}"
) </dev/null >&3 2>&4 3>&- 4>&- &
gq_child=$!
while kill -0 $gq_child 2>/dev/null; do
	if [[ $gq_heard ]]; then pass_on; else wait $gq_child 2>/dev/null; fi # a trap cuts wait short
done
wait $gq_child 2>/dev/null
gq_code=$?

# Slurm signals a job's processes one by one, and the task may be the first.
sleep 0.1
[[ $gq_heard != *TERM* ]] || gq_how=signal
if [[ -n $gq_limit ]] && ((SECONDS >= ${gq_limit%.*} && (gq_code == 124 || gq_code == 137))); then
	gq_how=timeout
fi
finish $gq_code
