package sbatch

import (
	"cmp"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A Job is what running one element of an sbatch line needs. It is stored with its task as JSON.
type Job struct {
	Spec     *Spec `json:"spec"`
	Index    int   `json:"index,omitempty"`
	Position int   `json:"position,omitempty"` // among the array's indices, from 0
}

// A Spec is what the elements of an array share.
type Spec struct {
	Before      string   `json:"before,omitempty"` // the bash that led up to the word sbatch
	Script      string   `json:"script,omitempty"` // absolute; "" for --wrap
	Args        string   `json:"args,omitempty"`   // bash words; for --wrap one, with the command after its first "="
	Interpreter []string `json:"interpreter"`
	Name        string   `json:"name"`
	Dir         string   `json:"dir"`
	Output      string   `json:"output,omitempty"` // this and the next two are patterns
	Error       string   `json:"error,omitempty"`
	Input       string   `json:"input,omitempty"`
	Exports     []string `json:"exports,omitempty"`
	Pretend     []string `json:"pretend,omitempty"` // variables that a real Slurm would derive from the options
	Count       int      `json:"count,omitempty"`   // of the array; 0 if there is none
	Min         int      `json:"min,omitempty"`
	Max         int      `json:"max,omitempty"`
}

// A Launch holds what is known only when a job starts.
type Launch struct {
	ID       int64 // the task's, which stands for Slurm's job id
	GPUs     []int
	Assigned string // bash that expands to the job's CUDA_VISIBLE_DEVICES
	Append   string // arguments for every task's command
	Cluster  bool   // a real Slurm runs the job
}

func (s *Spec) isShell() bool {
	words := strings.Fields(strings.Join(s.Interpreter, " "))
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh"}, filepath.Base(word))
	})
}

// standIns stands in for Slurm's commands. They are files on PATH, so that any interpreter finds them.
//
//go:embed tools.bash
var standIns string

// ownDevices makes a literal device list count within the job's GPUs, as it does in a Slurm cgroup.
const ownDevices = `s/(^|[[:space:];&|"'])(CUDA_VISIBLE_DEVICES=)("[0-9,]+"|'[0-9,]+'|[0-9][0-9,]*)/\1\2$(gpuqueue-devices \3)/g`

// Call returns the bash that takes the place of the task's command.
func (j *Job) Call() string { return j.Spec.Before + "__gq_sbatch" + j.Spec.Args }

// Logs returns where the job's output goes, and its errors if they have a file of their own.
func (j *Job) Logs(l Launch) (output, errors string) {
	output = j.path(l, cmp.Or(j.Spec.Output, j.defaultOutput()))
	if j.Spec.Error != "" {
		errors = j.path(l, j.Spec.Error)
	}
	return output, errors
}

// Function returns the definition of the bash function that Call uses.
func (j *Job) Function(l Launch) string {
	s := j.Spec
	// Like Slurm, run a copy: a shell reads its script as it goes, and the user may be editing it.
	read := "cat " + shell.Quote(s.Script)
	if s.Script == "" {
		read = `printf '%s' "${1#*=}"`
		if l.Append != "" {
			read += ` ' "$@"'`
		}
	}
	var lines []string
	run := shell.Quote(s.Interpreter...) + ` "$__gq_tmp/slurm_script"`
	if l.Cluster {
		// With exec, what --signal=B:USR1 sends reaches the script.
		lines = []string{"__gq_tmp=${GPUQUEUE_JOB_DIR:?}"}
		run = "exec " + run
	} else {
		lines = j.pretend(l)
	}
	lines = append(lines, read+` >"$__gq_tmp/slurm_script" || exit`)
	if !l.Cluster && s.isShell() {
		lines = append(lines, "LC_ALL=C sed -i -E "+shell.Quote(ownDevices)+` "$__gq_tmp/slurm_script" || exit`)
	}
	if s.Script == "" {
		lines = append(lines, "shift")
	}
	if s.Input != "" {
		run += ` <` + shell.Quote(j.path(l, s.Input))
	}
	lines = append(lines,
		`export SLURM_SUBMIT_DIR="$PWD" `+withTaskID(l, shell.Quote(slices.Concat(j.arrayVariables(l), s.Exports)...)),
		"cd "+withTaskID(l, shell.Quote(s.Dir))+" || exit",
		run+` "$@"`)
	body := "(\n" + strings.Join(lines, "\n") + "\n)"
	if l.Cluster {
		body = "{" + body[1:len(body)-1] + "}"
	}
	return "__gq_sbatch() " + body + "\n"
}

// pretend returns the bash that gives a job on this machine Slurm's variables and commands.
func (j *Job) pretend(l Launch) []string {
	id := strconv.FormatInt(l.ID, 10)
	node := hostName()
	gpus := strconv.Itoa(len(l.GPUs))
	vars := []string{
		"SLURM_JOB_ID=" + id, "SLURM_JOBID=" + id, "SLURM_JOB_NAME=" + j.Spec.Name, "SLURM_CLUSTER_NAME=gpuqueue",
		"SLURM_JOB_NODELIST=" + node, "SLURM_NODELIST=" + node, "SLURMD_NODENAME=" + node, "SLURM_SUBMIT_HOST=" + node,
		"SLURM_JOB_NUM_NODES=1", "SLURM_NNODES=1", "SLURM_NODEID=0", "SLURM_PROCID=0", "SLURM_LOCALID=0",
		"SLURM_TASKS_PER_NODE=1",
		"SLURM_GPUS=" + gpus, "SLURM_GPUS_ON_NODE=" + gpus, "SLURM_JOB_GPUS=" + text.Ints(l.GPUs),
	}
	return []string{
		`__gq_tmp=$(mktemp -d) || exit`,
		`trap 'rm -rf "$__gq_tmp"' EXIT`,
		`trap : TERM`, // the script is told too, and may still need its commands
		`printf '#!%s\n%s' "$BASH" ` + shell.Quote(standIns) + ` >"$__gq_tmp/srun" && chmod +x "$__gq_tmp/srun" || exit`,
		`for __gq_tool in scontrol scancel gpuqueue-devices; do ln -s srun "$__gq_tmp/$__gq_tool" || exit; done`,
		`export PATH="$__gq_tmp:$PATH" GPUQUEUE_OWN_DEVICES="` + l.Assigned + `" ` + shell.Quote(slices.Concat(vars, j.Spec.Pretend, j.Spec.derived())...),
	}
}

// derived returns the variables that Slurm works out from those in Pretend.
func (s *Spec) derived() []string {
	count := func(name string) int {
		for _, variable := range s.Pretend {
			if value, ok := strings.CutPrefix(variable, name+"="); ok {
				n, _ := strconv.Atoi(value) // 0 stands for none
				return n
			}
		}
		return 0
	}
	ranks := cmp.Or(count("SLURM_NTASKS"), count("SLURM_NTASKS_PER_NODE"))
	cpus := max(ranks, 1) * max(count("SLURM_CPUS_PER_TASK"), 1)
	vars := fmt.Sprintf("SLURM_JOB_CPUS_PER_NODE=%[1]d SLURM_CPUS_ON_NODE=%[1]d", cpus)
	if ranks > 0 {
		vars += fmt.Sprintf(" SLURM_NTASKS=%[1]d SLURM_NPROCS=%[1]d SLURM_TASKS_PER_NODE=%[1]d", ranks)
	}
	return strings.Fields(vars)
}

// arrayID is the id of the array's first task, as ids are given in order.
func (j *Job) arrayID(l Launch) int64 { return max(l.ID-int64(j.Position), 1) }

func (j *Job) arrayVariables(l Launch) []string {
	s := j.Spec
	if s.Count == 0 {
		return nil
	}
	return strings.Fields(fmt.Sprintf("SLURM_ARRAY_JOB_ID=%d SLURM_ARRAY_TASK_ID=%d SLURM_ARRAY_TASK_COUNT=%d "+
		"SLURM_ARRAY_TASK_MIN=%d SLURM_ARRAY_TASK_MAX=%d SLURM_ARRAY_TASK_STEP=%d",
		j.arrayID(l), j.Index, s.Count, s.Min, s.Max, max((s.Max-s.Min)/max(s.Count-1, 1), 1)))
}

func (j *Job) defaultOutput() string {
	if j.Spec.Count > 0 {
		return "slurm-%A_%a.out"
	}
	return "slurm-%j.out"
}

var namePattern = regexp.MustCompile(`%\d{0,2}.`)

// path fills in one of sbatch's file name patterns.
func (j *Job) path(l Launch, pattern string) string {
	index, node := int64(j.Index), hostName()
	if j.Spec.Count == 0 {
		index = 4294967294 // Slurm's "no value"
	}
	if l.Cluster {
		node = "node" // none has been picked yet
	}
	numbers := map[byte]int64{'j': l.ID, 'J': l.ID, 'A': j.arrayID(l), 'a': index, 'b': index % 10, 'n': 0, 't': 0}
	words := map[byte]string{'%': "%", 'x': j.Spec.Name, 'N': node, 's': "batch", 'u': cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid()))}
	path := namePattern.ReplaceAllStringFunc(pattern, func(m string) string {
		if n, ok := numbers[m[len(m)-1]]; ok {
			width, _ := strconv.Atoi(m[1 : len(m)-1])
			return fmt.Sprintf("%0*d", min(width, 10), n)
		}
		return cmp.Or(words[m[len(m)-1]], m)
	})
	if strings.Contains(pattern, `\`) { // which turns the patterns off
		path = strings.ReplaceAll(pattern, `\`, "")
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(j.Spec.Dir, path)
	}
	return withTaskID(l, path)
}

func withTaskID(l Launch, s string) string {
	return strings.ReplaceAll(s, "{id}", strconv.FormatInt(l.ID, 10))
}

func hostName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return cmp.Or(host, "localhost")
}
