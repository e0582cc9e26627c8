package sbatch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// maxArrayBytes bounds the text of an array's commands, all together.
const maxArrayBytes = 256 << 20

// Settings are the options of a task that bear on its job. Where they are
// set, they overrule both the line and the script.
type Settings struct {
	Name  string
	GPUs  int // -1 if not set
	Time  time.Duration
	Env   []string // NAME=value
	Flags []string // for a cluster's sbatch
}

// A Submission is what one call of sbatch asks for.
type Submission struct {
	// Settings are the task's own, and for the rest what the job's options say.
	// Name stays as it was, since not every job name will do for a task.
	Settings
	JobName  string // from --job-name, or ""
	Spec     *Spec
	Array    *Array // nil for a single job
	Warnings []string
	// MayGetGPUs is set for a job on a cluster that says nothing of GPUs.
	// Slurm may give it some all the same, as with --exclusive.
	MayGetGPUs bool
}

// An Array is the elements of a job array. An element's command is Head, its index
// and Tail: the line that runs it alone, which stays the same when the range is edited.
type Array struct {
	Indices    []int // ascending
	Limit      int   // how many may run at once; 0 for all
	Head, Tail string
}

// A ScriptError is a fault that was found after the batch script had been looked at, and may lie in it.
type ScriptError struct {
	error
	Changed func() bool // whether the script has changed since
}

func (e *ScriptError) Unwrap() error { return e.error }

// A reading turns one sbatch line into a Submission.
type reading struct {
	*Line
	Submission
	shell   *shell.Scope
	cluster bool

	fields  []string // the words, expanded
	origins []int    // which word each field came from
	flags   []flag
	content string      // of the script
	changed func() bool // whether the script has, since it was read
}

// Read expands the line in the shell that the set-up leaves, and reads the script that it names.
// Command is the task's text, which may have a loop's values in front of the line.
// With cluster set, a real Slurm will run the job.
func (l *Line) Read(command string, own Settings, sh *shell.Scope, cluster bool) (*Submission, error) {
	s := &reading{Line: l, Submission: Submission{Settings: own, Spec: &Spec{}}, shell: sh, cluster: cluster}
	err := s.read(command)
	if err != nil && s.changed != nil {
		return nil, &ScriptError{err, s.changed}
	}
	if err != nil {
		return nil, err
	}
	submission := s.Submission // a copy, which lets go of the script
	return &submission, nil
}

// inputVariables stand between a script's directives and the flags.
var inputVariables = [][2]string{
	{"SBATCH_ACCOUNT", "account"}, {"SBATCH_PARTITION", "partition"}, {"SBATCH_QOS", "qos"}, {"SBATCH_CONSTRAINT", "constraint"},
	{"SBATCH_GRES", "gres"}, {"SBATCH_GPUS", "gpus"}, {"SBATCH_TIMELIMIT", "time"}, {"SBATCH_JOB_NAME", "job-name"},
}

func (s *reading) read(command string) error {
	if err := s.readWords(); err != nil {
		return err
	}
	q, err := s.request()
	if err != nil {
		return err
	}
	if _, _, err := q.splitByEffect(s.cluster); err != nil {
		return err
	}
	if err := s.fillSettings(q); err != nil {
		return err
	}
	if err := s.fillSpec(q); err != nil {
		return err
	}
	return s.fillArray(q, command)
}

// request gathers the job's options. Each source overrules those before it:
// the script's directives, SBATCH_ variables, the line's flags, the task's sbatch= option.
func (s *reading) request() (request, error) {
	directives, late, err := readDirectives(s.content)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", s.Spec.Script, err)
	}
	if late {
		s.warn("#SBATCH lines below the first command of " + s.Spec.Script + " are ignored, as by Slurm")
	}
	var inherited []flag
	s.shell.FollowAssigns(s.call.Assigns)
	for _, v := range inputVariables {
		if value, _ := s.shell.Value(v[0]); value != "" {
			inherited = append(inherited, flag{name: v[1], value: value, valued: true})
		}
	}
	q := request{}.overrule(directives...).overrule(inherited...).overrule(s.flags...)
	if !s.cluster {
		return q, nil
	}
	explicit, err := onlyFlags(s.Flags)
	if err != nil {
		return nil, fmt.Errorf("option sbatch: %w", err)
	}
	return q.overrule(explicit...), nil
}

func (s *reading) warn(message string) { s.Warnings = append(s.Warnings, message) }

// readWords reads the flags and the script. The script's arguments stay as typed, for bash to expand.
func (s *reading) readWords() error {
	s.shell.Follow(s.code, s.before...)
	for i, word := range s.words {
		for _, field := range s.shell.PartialFields(word) {
			s.fields = append(s.fields, field)
			s.origins = append(s.origins, i)
		}
	}
	flags, n, err := parseFlags(s.fields)
	if err != nil {
		return err
	}
	s.flags = flags
	for _, stmt := range s.before {
		s.Spec.Before += s.text(stmt) + " &&\n"
	}
	for _, a := range s.call.Assigns {
		s.Spec.Before += s.text(a) + " "
	}
	if i := slices.IndexFunc(flags, func(f flag) bool { return f.name == "wrap" }); i >= 0 {
		if n < len(s.fields) {
			return fmt.Errorf("--wrap takes one word, and %s follows it; quote the whole command", showUnknown(s.fields[n]))
		}
		s.readWrap(flags[i])
		return nil
	}
	switch {
	case n == len(s.fields):
		_, _, err := request(flags).splitByEffect(s.cluster)
		return cmp.Or(err, errors.New("sbatch is given no script; name one, or use --wrap"))
	case s.fields[n] == ":":
		return errHeterogeneous
	case !shell.IsKnown(s.fields[n]):
		return notKnownYet(s.text(s.words[s.origins[n]]))
	}
	for i := n + 1; i < len(s.fields) && s.origins[i] == s.origins[n]; i++ {
		s.Spec.Args += " " + shell.Quote(s.fields[i])
	}
	for _, word := range s.words[s.origins[n]+1:] {
		s.Spec.Args += " " + s.text(word)
	}
	s.Spec.Script = s.shell.Resolve(s.fields[n])
	if s.Spec.Script == shell.Unknown {
		return errUnknownDirectory
	}
	s.content, s.changed, err = loadScript(s.Spec.Script)
	if err != nil {
		return err
	}
	s.Spec.Interpreter = interpreterOf(s.content)
	return nil
}

var errUnknownDirectory = errors.New("the directory that sbatch runs in is not known until the task runs; cd to a literal path")

func (s *reading) readWrap(wrap flag) {
	s.Spec.Interpreter = []string{"/bin/sh"}
	s.Spec.Args = " " + shell.Quote("="+wrap.value)
	if !shell.IsKnown(wrap.value) {
		// Only bash can tell the command; the job takes what follows the first "=".
		s.Spec.Args = " " + s.text(s.words[s.origins[wrap.to]])
		if wrap.from < wrap.to {
			s.Spec.Args = " =" + s.Spec.Args[1:]
		}
	}
	s.content = ":\n" + wrap.value + "\n" // no directives
}

// fillSettings fills in the settings that the user has not set, and warns of options that have no effect.
func (s *reading) fillSettings(q request) error {
	shape, err := q.shape()
	if err != nil {
		return err
	}
	switch {
	case s.GPUs >= 0:
		q = slices.Clone(q).withGPUs(s.GPUs, shape)
	case shape.gpus >= 0:
		s.GPUs = shape.gpus
	case s.cluster && q.sharesGPU():
		s.GPUs = 1
	case s.cluster:
		s.GPUs = 0 // as Slurm has it; the partition may have none
		s.MayGetGPUs = true
	}
	if value, ok := q.get("time"); ok && s.Time == 0 {
		s.Time, err = parseTime(value)
		if err != nil {
			return err
		}
	}
	s.JobName = q.value("job-name")
	s.Spec.Name = cmp.Or(s.Name, s.JobName, filepath.Base(cmp.Or(s.Spec.Script, "wrap")))
	q = slices.Clone(q).overrule(flag{name: "job-name", value: s.Spec.Name, valued: true})
	q = slices.DeleteFunc(q, func(f flag) bool { return f.name == "time" && s.Time > 0 })

	pass, ignored, err := q.splitByEffect(s.cluster)
	if export := strings.Split(q.value("export"), ","); export[0] != "" && !slices.ContainsFunc(export, isExportAll) {
		ignored = append(ignored, "that --export leaves variables out")
	}
	if s.cluster {
		s.Flags = pass
	} else {
		if shape.kind != "" {
			ignored = append(ignored, "the GPU type (device= picks a model)")
		}
		err = cmp.Or(err, shape.fitsOneMachine(s.content))
		if escapesItsGPUs(s.content, s.Spec.isShell()) {
			s.warn(cmp.Or(s.Spec.Script, "--wrap") + " sets CUDA_VISIBLE_DEVICES, so it may use GPUs that are not its own; remove that line")
		}
	}
	ignored = append(ignored, s.ignored...)
	if len(ignored) > 0 {
		slices.Sort(ignored)
		s.warn("ignored in an sbatch job: " + strings.Join(slices.Compact(ignored), ", "))
	}
	return err
}

func isExportAll(item string) bool { return strings.EqualFold(item, "ALL") }

func (s *reading) fillSpec(q request) error {
	p := s.Spec
	p.Output = q.value("output")
	p.Error = q.value("error")
	p.Input = q.value("input")
	p.Dir = s.shell.Resolve(q.value("chdir"))
	if p.Dir == shell.Unknown {
		return errUnknownDirectory
	}
	for item := range strings.SplitSeq(q.value("export"), ",") {
		name, _, assigns := strings.Cut(item, "=")
		if !assigns {
			continue
		}
		if err := shell.CheckAssignment(item); err != nil {
			return fmt.Errorf("--export: %w", err)
		}
		setByTask := slices.ContainsFunc(s.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") })
		if name != "CUDA_VISIBLE_DEVICES" && !setByTask {
			p.Exports = append(p.Exports, item)
		}
	}
	for _, v := range [][2]string{
		{"ntasks", "SLURM_NTASKS"}, {"ntasks", "SLURM_NPROCS"}, {"ntasks-per-node", "SLURM_NTASKS_PER_NODE"},
		{"cpus-per-task", "SLURM_CPUS_PER_TASK"}, {"cpus-per-task", "SLURM_CPUS_ON_NODE"},
		{"gpus-per-node", "SLURM_GPUS_PER_NODE"}, {"partition", "SLURM_JOB_PARTITION"}, {"account", "SLURM_JOB_ACCOUNT"},
	} {
		if value := q.value(v[0]); value != "" && shell.IsKnown(value) {
			p.Pretend = append(p.Pretend, v[1]+"="+value)
		}
	}
	return nil
}

func (s *reading) fillArray(q request, command string) error {
	list, ok := q.get("array")
	if !ok {
		return nil
	}
	indices, limit, err := parseArray(list)
	if err != nil {
		return err
	}
	head, tail := s.aroundIndex(command)
	if len(indices)*(len(head)+len(tail)) > maxArrayBytes {
		return fmt.Errorf("the array's %d commands would take over %s; split it", len(indices), text.Size(maxArrayBytes))
	}
	s.Array = &Array{Indices: indices, Limit: limit, Head: head, Tail: tail}
	s.Spec.Count = len(indices)
	s.Spec.Min = indices[0]
	s.Spec.Max = indices[len(indices)-1]
	return nil
}

// aroundIndex returns what stands before and after the index in an element's command.
// Where --array cannot be replaced in the text, as when a variable holds it, a comment gives the index.
func (s *reading) aroundIndex(command string) (head, tail string) {
	at := len(command) - len(s.code.Text) // a loop's values may come first in either
	start := shell.Offset(s.call.Args[len(s.call.Args)-len(s.words)-1].End())
	end := start
	space := " "
	replaceable := strings.HasSuffix(command, s.code.Text[start:])
	for _, f := range s.flags {
		if f.name != "array" {
			continue
		}
		first, last := s.origins[f.from], s.origins[f.to]
		start = shell.Offset(s.words[first].Pos())
		end = shell.Offset(s.words[last].End())
		space = ""
		hasOwnWords := slices.Index(s.origins, first) == f.from && !slices.Contains(s.origins[f.to+1:], last)
		replaceable = replaceable && hasOwnWords
	}
	if !replaceable {
		return command + "  # array element ", ""
	}
	return command[:at+start] + space + "--array=", s.code.Text[end:]
}
