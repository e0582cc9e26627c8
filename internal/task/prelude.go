package task

import "gpuqueue/internal/launcher"

// The names that a task's script uses. All start with __gq_, to stay clear of the user's.
const (
	assignedPrefix = "${" + launcher.MaskVariable
	assignedGPUs   = assignedPrefix + "}"
	unusedVariable = "__gq_unused"
)

// A prelude is a set of the helpers below. A script gets only those that it uses.
// They work under set -eu, and do not fork unless they must find conda.
//
// They must run under bash 4.2. So there is no `local -`, and an array that may be empty
// is expanded as ${a[@]+"${a[@]}"}, since before 4.4 set -u takes an empty one for unset.
type prelude uint8

const (
	needFail prelude = 1 << iota
	needSource
	needPipe
	needJobs
	needConda
	needModule
	mayNeedConda // a sourced file could call it
)

const failHelper = `__gq_fail() {
  local status=$?
  printf 'gpuqueue: set-up failed with status %d, so the task did not run: %s\n' "$status" "$1" >&2
  exit "$status"
}
`

// A file's last status is no failure, but a missing file is, and so is `source activate ENV` without ENV.
// The source itself stays outside any function, where the file's declarations would be local.
const sourceHelper = `__gq_source() {
  __gq_args=("$@") __gq_found=
  if [[ $# -gt 1 && /$1 == */activate ]]; then return 0; fi
  if [[ -r ${1-} && ! -d $1 ]] || { [[ ${1-/} != */* ]] && type -P -- "$1" >/dev/null; }; then __gq_found=yes; fi
}
`

// Status 141 in an earlier stage is SIGPIPE: a later one had read enough.
const pipeHelper = `__gq_pipe() {
  local status=0
  while (($#)); do
    if (($1 != 0 && ($1 != 141 || $# == 1))); then status=$1; fi
    shift
  done
  return "$status"
}
`

// A bare wait would throw the jobs' statuses away, and disown would hide them.
// A job that the task itself kills has not failed. A subshell waits only for its own jobs.
// A shell that fails before its end does not wait: the supervisor stops what a failed task leaves.
const jobsHelper = `__gq_jobs=() __gq_killed=' ' __gq_failed=0 __gq_any= __gq_ended=
__gq_job() { __gq_jobs+=("$BASHPID:$!"); }
__gq_collect() {
  local job status
  for job in ${__gq_jobs[@]+"${__gq_jobs[@]}"}; do
    [[ $job == "$BASHPID":* ]] || continue
    builtin wait "${job#*:}" 2>/dev/null && continue || status=$?
    if ((status > 128)) && [[ $__gq_killed == *" ${job#*:} "* ]]; then continue; fi
    if ((status == 127)) && [[ $__gq_any ]]; then continue; fi
    if ((__gq_failed == 0)); then __gq_failed=$status; fi
  done
  __gq_jobs=()
}
__gq_end() {
  local status=$?
  __gq_ended=yes
  return "$status"
}
__gq_finish() {
  local status=$?
  if ((status == 0)) || [[ $__gq_ended${1-} ]]; then __gq_collect; fi
  exit "$((status ? status : __gq_failed))"
}
wait() {
  if (($# == 0)); then __gq_collect; return 0; fi
  local status=0
  builtin wait "$@" || status=$?
  if [[ $1 == -n ]]; then
    __gq_any=yes
    if ((status != 127 && __gq_failed == 0)); then __gq_failed=$status; fi
  fi
  return "$status"
}
kill() {
  local target
  for target; do
    if [[ $target == %* ]]; then target=$(jobs -p "$target") || continue; fi
    if [[ $1 != -0 ]]; then __gq_killed+="$target "; fi
  done
  builtin kill "$@"
}
disown() { :; }
trap __gq_finish EXIT
`

// laxHelper runs a command without set -u, which the scripts of conda and of modules do not survive.
const laxHelper = `__gq_lax() {
  local __gq_options=$- __gq_outcome
  set +u
  "$@"
  __gq_outcome=$?
  if [[ $__gq_options == *u* ]]; then set -u; fi
  return "$__gq_outcome"
}
`

// conda init defines these functions only for interactive shells. Each stand-in loads
// the real one on first use, so set-up may put conda on the PATH first.
const condaHelper = laxHelper + `__gq_conda() {
  local tool=$1 program hook
  shift
  for program in "$(type -P "$tool")" "$MAMBA_EXE" "$CONDA_EXE" ~/{miniforge3,miniconda3,anaconda3,mambaforge,.local}/bin/"$tool" /opt/conda/bin/"$tool" ''; do
    [[ -x $program && ${program##*/} == "$tool" ]] && break
  done
  if [[ ! $program ]]; then
    echo "gpuqueue: $tool is not found; start gpuqueue from a shell that has it, or add its bin directory to PATH in the set-up" >&2
    return 127
  elif [[ $1 != activate && $1 != deactivate ]]; then
    "$program" "$@"
    return
  fi
  unset -f "$tool"
  if [[ $tool != conda ]] && hook=$("$program" shell hook --shell bash 2>/dev/null) && [[ $hook ]]; then
    eval "$hook"
  elif [[ -r ${program%/*/*}/etc/profile.d/conda.sh ]]; then
    source "${program%/*/*}/etc/profile.d/conda.sh"
    tool=conda
  else
    hook=$("$program" shell.bash hook) || return
    eval "$hook"
  fi
  "$tool" "$@"
}
`

const condaStandIns = `declare -F conda >/dev/null || conda() { __gq_lax __gq_conda conda "$@"; }
declare -F mamba >/dev/null || mamba() { __gq_lax __gq_conda mamba "$@"; }
declare -F micromamba >/dev/null || micromamba() { __gq_lax __gq_conda micromamba "$@"; }
`

// Without conda, a sourced file's `command -v conda` must still say no.
const condaIfPresent = `declare -F conda >/dev/null || ! type -P conda >/dev/null || conda() { __gq_lax __gq_conda conda "$@"; }
`

const moduleHelper = laxHelper + `__gq_module() {
  local init
  unset -f module
  for init in "$MODULESHOME/init/bash" /etc/profile.d/{lmod,z00_lmod,modules}.sh /usr/share/{lmod/lmod,modules,Modules}/init/bash; do
    if [[ -r $init ]]; then source "$init"; break; fi
  done
  module "$@"
}
type module >/dev/null 2>&1 || module() { __gq_lax __gq_module "$@"; }
`

func (p prelude) String() (script string) {
	if p&needConda != 0 {
		p &^= mayNeedConda
	}
	for i, helper := range []string{failHelper, sourceHelper, pipeHelper, jobsHelper, condaHelper + condaStandIns, moduleHelper, condaHelper + condaIfPresent} {
		if p&(1<<i) != 0 {
			script += helper
		}
	}
	return script
}
