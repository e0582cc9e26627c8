# srun, scontrol and scancel for a job of one rank on one machine. The real ones,
# if installed, would take the task's id for that of some job on a cluster.

refuse() {
	echo "gpuqueue: $*" >&2
	exit 1
}

option() {
	case $1 in
	n | N | ntasks | nodes | ntasks-per-node | tasks-per-node)
		[[ $2 == 1 || $2 == 1-* ]] || refuse "srun asks for $2 ranks or nodes, which needs a real Slurm"
		;;
	D | chdir) cd -- "$2" || exit ;;
	o | output | e | error) echo "gpuqueue: srun writes to the job's output, not to $2" >&2 ;;
	G | gpus | gpus-per-node | gpus-per-task) wanted=${2##*:} ;;
	gres | tres-per-task) [[ ! ,$2, =~ [,/:]gpu([:=]([^,]*[:=])?([0-9]+)|:[^,]*)?, ]] || wanted=${BASH_REMATCH[3]:-1} ;;
	overlap) overlaps=yes ;;
	multi-prog) refuse "srun --multi-prog needs a real Slurm" ;;
	export)
		IFS=, read -ra items <<<"$2"
		for item in "${items[@]}"; do
			[[ $item != *=* || $item == CUDA_VISIBLE_DEVICES=* ]] || export "${item?}"
		done
		;;
	esac
}

# take_gpus sets picked to as many of the job's GPUs as a step wants, or fails if too few are free.
# A GPU is taken while its file is locked, and the step's processes inherit the lock.
take_gpus() {
	local i fd held=()
	picked=()
	for ((i = 0; i < ${#own[@]} && ${#picked[@]} < wanted; i++)); do
		exec {fd}>"${0%/*}/gpu$i"
		if [[ $overlaps ]] || flock -n "$fd"; then
			picked+=("${own[i]}")
			held+=("$fd")
		else
			exec {fd}>&-
		fi
	done
	((${#picked[@]} < wanted)) || return 0
	for fd in "${held[@]}"; do exec {fd}>&-; done
	return 1
}

# share gives a step that asks for a part of the job's GPUs a part of its own, once one is free, and a port.
share() {
	local IFS=, own picked port
	read -ra own <<<"$GPUQUEUE_OWN_DEVICES"
	[[ $wanted =~ ^[1-9][0-9]{0,3}$ && ! $SLURM_STEP_ID ]] && ((wanted < ${#own[@]})) || return 0
	type -P flock >/dev/null || refuse "srun needs flock to share the job's GPUs among steps; install util-linux"
	until take_gpus; do sleep "0.$((RANDOM % 5 + 1))"; done # uneven, so that two do not keep meeting
	export CUDA_VISIBLE_DEVICES="${picked[*]}" GPUQUEUE_OWN_DEVICES="${picked[*]}" SLURM_GPUS_ON_NODE=$wanted

	# Steps have different process ids. The range lies below the kernel's own.
	port=$((20000 + $$ % 10000))
	for _ in {1..50}; do
		grep -qs ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6 || break
		port=$((20000 + (port + 997) % 10000))
	done
	[[ $MASTER_PORT != "$PET_MASTER_PORT" ]] || export MASTER_PORT=$port # unless the script has chosen one
	export PET_MASTER_PORT=$port
}

srun() {
	local wanted= overlaps=
	local bare=' bcast compress consolidate-segments contiguous disable-status exact exclusive external-launcher hold
		immediate interactive kill-on-bad-exit label multi-prog nice no-allocate no-kill oom-kill-step overcommit overlap
		oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot resv-ports send-libs spread-job
		spread-segments stepmgr test-only unbuffered use-min-nodes verbose wait-for-children whole x11 '
	while [[ $1 == -?* ]]; do
		local word=$1
		shift
		case $word in
		--) break ;;
		--*=*) word=${word#--} && option "${word%%=*}" "${word#*=}" ;;
		--*)
			option "${word#--}" "$1"
			[[ $bare == *[[:space:]]"${word#--}"[[:space:]]* ]] || shift
			;;
		*)
			[[ $word =~ ^-[EHlOQsuvXZ]*(.?)(.*) ]]
			local letter=${BASH_REMATCH[1]} value=${BASH_REMATCH[2]}
			[[ $value || $letter != [!IKk] ]] || { value=$1 && shift; }
			option "$letter" "$value"
			;;
		esac
	done
	(($#)) || refuse "srun is given no command"
	share
	export SLURM_NTASKS=1 SLURM_NPROCS=1 SLURM_STEP_ID=0 SLURM_STEP_NODELIST=$SLURM_JOB_NODELIST SLURM_LAUNCH_NODE_IPADDR=127.0.0.1
	exec "$@"
}

# devices prints the job's GPUs at the given positions, or all of them if it has no such position.
devices() {
	local IFS=, picked=() i
	read -ra own <<<"$GPUQUEUE_OWN_DEVICES"
	for i in $1; do
		((10#0$i < ${#own[@]})) || { picked=("${own[@]}") && break; }
		picked+=("${own[10#0$i]}")
	done
	echo "${picked[*]}"
}

case ${0##*/}:$1:$2 in
srun:*) srun "$@" ;;
gpuqueue-devices:*) devices "$1" ;;
scontrol:show:hostname*) echo "$SLURM_JOB_NODELIST" ;;
*) refuse "${0##*/} $* needs a real Slurm" ;;
esac
