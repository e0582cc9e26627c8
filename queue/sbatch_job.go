package queue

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

	"gpuqueue/internal/text"
)

// A batchJob is what running one element of an sbatch line needs. It is stored with its task as JSON.
type batchJob struct {
	Spec     *batchSpec `json:"spec"`
	Index    int        `json:"index,omitempty"`
	Position int        `json:"position,omitempty"` // among the array's indices, from 0
}

// A batchSpec is what the elements of an array share.
type batchSpec struct {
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

func (s *batchSpec) isShell() bool {
	words := strings.Fields(strings.Join(s.Interpreter, " "))
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh"}, filepath.Base(word))
	})
}

// batchTools stands in for Slurm's commands. They are files on PATH, so that any interpreter finds them.
//
//go:embed sbatch_tools.bash
var batchTools string

// ownDevices makes a literal device list count within the job's GPUs, as it does in a Slurm cgroup.
const ownDevices = `s/(^|[[:space:];&|"'])(CUDA_VISIBLE_DEVICES=)("[0-9,]+"|'[0-9,]+'|[0-9][0-9,]*)/\1\2$(gpuqueue-devices \3)/g`

// call returns the bash that takes the place of the task's command.
func (j *batchJob) call() string { return j.Spec.Before + "__gq_sbatch" + j.Spec.Args }

// prepare returns the function that call uses, and sets p's logs.
func (j *batchJob) prepare(t *Task, l Launch, p *Program) string {
	s := j.Spec
	if t.Log == "" {
		p.Log = j.path(t, l, cmp.Or(s.Output, j.defaultOutput()))
	}
	if s.Error != "" {
		if p.ErrLog = j.path(t, l, s.Error); p.ErrLog == p.Log {
			p.ErrLog = ""
		}
	}

	// Like Slurm, run a copy: a shell reads its script as it goes, and the user may be editing it.
	read := "cat " + batchQuote(s.Script)
	if s.Script == "" {
		read = `printf '%s' "${1#*=}"`
		if l.Append != "" {
			read += ` ' "$@"'`
		}
	}
	var lines []string
	run := batchQuote(s.Interpreter...) + ` "$__gq_tmp/slurm_script"`
	if l.Cluster {
		// With exec, what --signal=B:USR1 sends reaches the script.
		lines, run = []string{"__gq_tmp=${GPUQUEUE_JOB_DIR:?}"}, "exec "+run
	} else {
		lines = j.pretend(t, l)
	}
	lines = append(lines, read+` >"$__gq_tmp/slurm_script" || exit`)
	if !l.Cluster && s.isShell() {
		lines = append(lines, "LC_ALL=C sed -i -E "+batchQuote(ownDevices)+` "$__gq_tmp/slurm_script" || exit`)
	}
	if s.Script == "" {
		lines = append(lines, "shift")
	}
	if s.Input != "" {
		run += ` <` + batchQuote(j.path(t, l, s.Input))
	}
	lines = append(lines,
		`export SLURM_SUBMIT_DIR="$PWD" `+withTaskID(t, batchQuote(slices.Concat(j.arrayVariables(t), s.Exports)...)),
		"cd "+withTaskID(t, batchQuote(s.Dir))+" || exit",
		run+` "$@"`)
	body := "(\n" + strings.Join(lines, "\n") + "\n)"
	if l.Cluster {
		body = "{" + body[1:len(body)-1] + "}"
	}
	return "__gq_sbatch() " + body + "\n"
}

// pretend returns the bash that gives a job on this machine Slurm's variables and commands.
func (j *batchJob) pretend(t *Task, l Launch) []string {
	id, node, gpus := strconv.FormatInt(t.ID, 10), batchNode(), strconv.Itoa(len(l.GPUs))
	vars := []string{
		"SLURM_JOB_ID=" + id, "SLURM_JOBID=" + id, "SLURM_JOB_NAME=" + j.Spec.Name, "SLURM_CLUSTER_NAME=gpuqueue",
		"SLURM_JOB_NODELIST=" + node, "SLURM_NODELIST=" + node, "SLURMD_NODENAME=" + node, "SLURM_SUBMIT_HOST=" + node,
		"SLURM_JOB_NUM_NODES=1", "SLURM_NNODES=1", "SLURM_NODEID=0", "SLURM_PROCID=0", "SLURM_LOCALID=0",
		"SLURM_TASKS_PER_NODE=1", "SLURM_CPUS_ON_NODE=1",
		"SLURM_GPUS=" + gpus, "SLURM_GPUS_ON_NODE=" + gpus, "SLURM_JOB_GPUS=" + text.Ints(l.GPUs),
	}
	return []string{
		`__gq_tmp=$(mktemp -d) || exit`,
		`trap 'rm -rf "$__gq_tmp"' EXIT`,
		`trap : TERM`, // the script is told too, and may still need its commands
		`printf '#!%s\n%s' "$BASH" ` + batchQuote(batchTools) + ` >"$__gq_tmp/srun" && chmod +x "$__gq_tmp/srun" || exit`,
		`for __gq_tool in scontrol scancel gpuqueue-devices; do ln -s srun "$__gq_tmp/$__gq_tool" || exit; done`,
		`export PATH="$__gq_tmp:$PATH" GPUQUEUE_OWN_DEVICES="` + assignedGPUs + `" ` + batchQuote(append(vars, j.Spec.Pretend...)...),
	}
}

// arrayID is the id of the array's first task, as ids are given in order.
func (j *batchJob) arrayID(t *Task) int64 { return max(t.ID-int64(j.Position), 1) }

func (j *batchJob) arrayVariables(t *Task) []string {
	s := j.Spec
	if s.Count == 0 {
		return nil
	}
	return strings.Fields(fmt.Sprintf("SLURM_ARRAY_JOB_ID=%d SLURM_ARRAY_TASK_ID=%d SLURM_ARRAY_TASK_COUNT=%d "+
		"SLURM_ARRAY_TASK_MIN=%d SLURM_ARRAY_TASK_MAX=%d SLURM_ARRAY_TASK_STEP=%d",
		j.arrayID(t), j.Index, s.Count, s.Min, s.Max, max((s.Max-s.Min)/max(s.Count-1, 1), 1)))
}

func (j *batchJob) defaultOutput() string {
	if j.Spec.Count > 0 {
		return "slurm-%A_%a.out"
	}
	return "slurm-%j.out"
}

var batchPattern = regexp.MustCompile(`%\d{0,2}.`)

// path fills in one of sbatch's file name patterns.
func (j *batchJob) path(t *Task, l Launch, pattern string) string {
	index, node := int64(j.Index), batchNode()
	if j.Spec.Count == 0 {
		index = 4294967294 // Slurm's "no value"
	}
	if l.Cluster {
		node = "node" // none has been picked yet
	}
	numbers := map[byte]int64{'j': t.ID, 'J': t.ID, 'A': j.arrayID(t), 'a': index, 'b': index % 10, 'n': 0, 't': 0}
	words := map[byte]string{'%': "%", 'x': j.Spec.Name, 'N': node, 's': "batch", 'u': cmp.Or(os.Getenv("USER"), strconv.Itoa(os.Getuid()))}
	path := batchPattern.ReplaceAllStringFunc(pattern, func(m string) string {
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
	return withTaskID(t, path)
}

func withTaskID(t *Task, s string) string {
	return strings.ReplaceAll(s, "{id}", strconv.FormatInt(t.ID, 10))
}

func batchNode() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return cmp.Or(host, "localhost")
}

// batchQuote writes words for bash, always in quotes, so that no later edit takes them for code.
func batchQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
