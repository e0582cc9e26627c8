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
	multi-prog) refuse "srun --multi-prog needs a real Slurm" ;;
	export)
		IFS=, read -ra items <<<"$2"
		for item in "${items[@]}"; do
			[[ $item != *=* || $item == CUDA_VISIBLE_DEVICES=* ]] || export "${item?}"
		done
		;;
	esac
}

srun() {
	local bare=' contiguous disable-status exact exclusive kill-on-bad-exit label multi-prog nice no-kill overcommit overlap
		oversubscribe preserve-env propagate pty quiet quit-on-interrupt resv-ports spread-job unbuffered use-min-nodes
		verbose x11 compress bcast immediate '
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
