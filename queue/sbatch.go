package queue

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

// maxBatchScript is Slurm's default limit.
const maxBatchScript = 4 << 20

// readSbatch returns the tasks of a statement that calls sbatch, or nil if t is no such statement.
// The set-up and the user's explicit options are already in t.
func readSbatch(t *Task, r *reader) []*Task {
	source := cmp.Or(t.code, t.Command)
	var line *sbatchLine
	var err error
	if strings.Contains(source, "sbatch") {
		line, err = cutSbatchLine(source)
	}
	if line == nil && err == nil {
		if r.cluster && len(t.Sbatch) > 0 {
			countSbatchOption(t)
		}
		return nil
	}
	var tasks []*Task
	if err == nil {
		reading := &sbatchReading{sbatchLine: line, task: *t, shell: foresee(t, r), cluster: r.cluster}
		if tasks, err = reading.read(); err != nil {
			t.Mended = reading.changed
		}
	}
	if err != nil {
		t.Problem = err.Error()
		return []*Task{t}
	}
	return tasks
}

// countSbatchOption makes GPUs that any task asks for through sbatch= count towards the cap.
func countSbatchOption(t *Task) {
	flags, err := explicitSbatchFlags(t.Options)
	request := sbatchRequest{}.overrule(flags...)
	shape, err2 := request.shape()
	switch err = cmp.Or(err, err2); {
	case err != nil:
		t.Problem = "option sbatch: " + err.Error()
	case shape.gpus >= 0 && t.GPUs >= 0 && t.GPUs != shape.gpus:
		t.Problem = fmt.Sprintf("option sbatch asks for %s, and the task for %d; make them agree", text.Count(shape.gpus, "GPU"), t.GPUs)
	case shape.gpus >= 0:
		o := *t.Options
		o.GPUs, t.Options = shape.gpus, &o
	}
}

func explicitSbatchFlags(o *Options) ([]sbatchFlag, error) {
	flags, n, err := parseSbatchFlags(o.Sbatch)
	if err == nil && n < len(o.Sbatch) {
		err = fmt.Errorf("%s is not an option of sbatch", showUnknown(o.Sbatch[n]))
	}
	return flags, err
}

// An sbatchReading turns one sbatch line into tasks.
type sbatchReading struct {
	*sbatchLine
	task    Task
	shell   *foresight
	cluster bool

	fields  []string // the words, expanded
	origins []int    // which word each field came from
	flags   []sbatchFlag
	content string      // of the script
	changed func() bool // whether the script has, since it was read
	spec    batchSpec
}

// sbatchVariables stand between a script's directives and the flags.
var sbatchVariables = [][2]string{
	{"SBATCH_ACCOUNT", "account"}, {"SBATCH_PARTITION", "partition"}, {"SBATCH_QOS", "qos"}, {"SBATCH_CONSTRAINT", "constraint"},
	{"SBATCH_GRES", "gres"}, {"SBATCH_GPUS", "gpus"}, {"SBATCH_TIMELIMIT", "time"}, {"SBATCH_JOB_NAME", "job-name"},
}

func (s *sbatchReading) read() ([]*Task, error) {
	if err := s.readWords(); err != nil {
		return nil, err
	}
	directives, late, err := sbatchDirectives(s.content)
	if err != nil {
		return nil, fmt.Errorf("%s:%w", s.spec.Script, err)
	}
	if late {
		s.warn("#SBATCH lines below the first command of " + s.spec.Script + " are ignored, as by Slurm")
	}
	var inherited []sbatchFlag
	s.shell.assign(s.call.Assigns)
	for _, v := range sbatchVariables {
		if value := s.shell.vars[v[0]]; value != "" {
			inherited = append(inherited, sbatchFlag{name: v[1], value: value, valued: true})
		}
	}
	request := sbatchRequest{}.overrule(directives...).overrule(inherited...).overrule(s.flags...)
	if s.cluster {
		explicit, err := explicitSbatchFlags(s.task.Options)
		if err != nil {
			return nil, fmt.Errorf("option sbatch: %w", err)
		}
		request = request.overrule(explicit...)
	}
	if _, _, err := request.triage(s.cluster); err != nil {
		return nil, err
	}
	if err := cmp.Or(s.setOptions(request), s.setSpec(request)); err != nil {
		return nil, err
	}
	return s.elements(request)
}

func (s *sbatchReading) warn(message string) {
	s.task.Warnings = append(slices.Clip(s.task.Warnings), message)
}

// readWords reads the flags and the script. The script's arguments stay as typed, for bash to expand.
func (s *sbatchReading) readWords() error {
	s.shell.follow(s.before...)
	for i, word := range s.words {
		for _, field := range s.shell.fields(word) {
			s.fields, s.origins = append(s.fields, field), append(s.origins, i)
		}
	}
	flags, n, err := parseSbatchFlags(s.fields)
	if err != nil {
		return err
	}
	s.flags = flags
	for _, stmt := range s.before {
		s.spec.Before += s.text(stmt) + " &&\n"
	}
	for _, a := range s.call.Assigns {
		s.spec.Before += s.text(a) + " "
	}
	if i := slices.IndexFunc(flags, func(f sbatchFlag) bool { return f.name == "wrap" }); i >= 0 {
		if n < len(s.fields) {
			return fmt.Errorf("--wrap takes one word, and %s follows it; quote the whole command", showUnknown(s.fields[n]))
		}
		return s.readWrap(flags[i])
	}
	switch {
	case n == len(s.fields):
		_, _, err := sbatchRequest(flags).triage(s.cluster)
		return cmp.Or(err, errors.New("sbatch is given no script; name one, or use --wrap"))
	case s.fields[n] == ":":
		return errHeterogeneous
	case strings.Contains(s.fields[n], unknownPart):
		return notForeseen(s.text(s.words[s.origins[n]]))
	}
	for i := n + 1; i < len(s.fields) && s.origins[i] == s.origins[n]; i++ {
		s.spec.Args += " " + batchQuote(s.fields[i])
	}
	for _, word := range s.words[s.origins[n]+1:] {
		s.spec.Args += " " + s.text(word)
	}
	if s.spec.Script = s.shell.resolve(s.fields[n]); s.spec.Script == unknownPart {
		return errUnknownDirectory
	}
	return s.readScript()
}

var errUnknownDirectory = errors.New("the directory that sbatch runs in is not known until the task runs; cd to a literal path")

func (s *sbatchReading) readWrap(wrap sbatchFlag) error {
	s.spec.Interpreter, s.spec.Args = []string{"/bin/sh"}, " "+batchQuote("="+wrap.value)
	if strings.Contains(wrap.value, unknownPart) {
		// Only bash can tell the command; the job takes what follows the first "=".
		s.spec.Args = " " + s.text(s.words[s.origins[wrap.to]])
		if wrap.from < wrap.to {
			s.spec.Args = " =" + s.spec.Args[1:]
		}
	}
	s.content = ":\n" + wrap.value + "\n" // no directives
	return nil
}

func (s *sbatchReading) readScript() error {
	path := s.spec.Script
	info, err := os.Stat(path)
	s.changed = func() bool {
		now, err := os.Stat(path)
		return err == nil && now.Size() > 0 && (info == nil || stat(now).Ctim != stat(info).Ctim || now.Size() != info.Size())
	}
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("the batch script %s does not exist; create it, or correct the path", path)
	} else if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the batch script %s is not a plain file; name the script itself", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxBatchScript+1))
	s.content = string(content)
	switch {
	case err != nil:
		return err
	case len(content) > maxBatchScript || strings.Contains(s.content, "\x00"):
		return fmt.Errorf("%s is not a script, or is over %s; run a program with --wrap", path, text.Size(maxBatchScript))
	case strings.Contains(s.content, "\r\n") || strings.HasPrefix(s.content, "\ufeff"):
		return fmt.Errorf("%s has DOS line breaks or a byte order mark, which Slurm refuses too; convert it with dos2unix", path)
	}
	// As for the kernel, all that follows the interpreter is one argument.
	s.spec.Interpreter = []string{"bash"}
	first, _, _ := strings.Cut(s.content, "\n")
	if rest, ok := strings.CutPrefix(first, "#!"); ok && strings.TrimSpace(rest) != "" {
		rest = strings.TrimSpace(rest)
		s.spec.Interpreter = []string{rest}
		if i := strings.IndexAny(rest, " \t"); i >= 0 {
			s.spec.Interpreter = []string{rest[:i], strings.TrimSpace(rest[i:])}
		}
	}
	return nil
}

// setOptions fills in the options that the user has not set.
func (s *sbatchReading) setOptions(request sbatchRequest) error {
	o := *s.task.Options
	s.task.Options = &o
	shape, err := request.shape()
	if err != nil {
		return err
	}
	switch {
	case o.GPUs >= 0:
		request = slices.Clone(request).withGPUs(o.GPUs, shape)
	case shape.gpus >= 0:
		o.GPUs = shape.gpus
	case s.cluster:
		o.GPUs = 0 // as Slurm has it; the partition may have none
	}
	if value, ok := request.get("time"); ok && o.Time == 0 {
		if o.Time, err = parseSbatchTime(value); err != nil {
			return err
		}
	}
	s.spec.Name = cmp.Or(o.Name, request.value("job-name"), filepath.Base(cmp.Or(s.spec.Script, "wrap")))
	if name := request.value("job-name"); o.Name == "" && validTaskName(name) == nil {
		o.Name = name
	}
	request = slices.Clone(request).overrule(sbatchFlag{name: "job-name", value: s.spec.Name, valued: true})
	request = slices.DeleteFunc(request, func(f sbatchFlag) bool { return f.name == "time" && o.Time > 0 })

	pass, ignored, err := request.triage(s.cluster)
	if export := strings.Split(request.value("export"), ","); export[0] != "" && !slices.ContainsFunc(export, isExportAll) {
		ignored = append(ignored, "that --export leaves variables out")
	}
	if s.cluster {
		o.Sbatch = pass
	} else {
		if shape.kind != "" {
			ignored = append(ignored, "the GPU type (device= picks a model)")
		}
		err = cmp.Or(err, shape.fitsOneMachine(s.content))
		s.checkDevices()
	}
	if ignored = append(ignored, s.ignored...); len(ignored) > 0 {
		slices.Sort(ignored)
		s.warn("ignored in an sbatch job: " + strings.Join(slices.Compact(ignored), ", "))
	}
	return err
}

func isExportAll(item string) bool { return strings.EqualFold(item, "ALL") }

var deviceAssignment = regexp.MustCompile(`(?m)^[^#\n]*?CUDA_VISIBLE_DEVICES(?:=|["']\] *= *)["']?([^=\s])`)

// checkDevices warns of assignments that the job cannot turn into its own GPUs.
func (s *sbatchReading) checkDevices() {
	for line := range strings.Lines(s.content) {
		m := deviceAssignment.FindStringSubmatch(line)
		if m == nil || strings.HasPrefix(strings.TrimSpace(line), "echo ") {
			continue
		}
		if literal := m[1] >= "0" && m[1] <= "9"; !literal || !s.spec.isShell() || strings.Contains(m[0], "]") {
			s.warn(cmp.Or(s.spec.Script, "--wrap") + " sets CUDA_VISIBLE_DEVICES, so it may use GPUs that are not its own; remove that line")
			return
		}
	}
}

func (s *sbatchReading) setSpec(request sbatchRequest) error {
	p := &s.spec
	p.Output, p.Error, p.Input = request.value("output"), request.value("error"), request.value("input")
	if p.Dir = s.shell.resolve(request.value("chdir")); p.Dir == unknownPart {
		return errUnknownDirectory
	}
	for item := range strings.SplitSeq(request.value("export"), ",") {
		if name, _, ok := strings.Cut(item, "="); ok && !syntax.ValidName(name) {
			return fmt.Errorf("--export: %w", validVariable(item))
		} else if ok && name != "CUDA_VISIBLE_DEVICES" && !slices.ContainsFunc(s.task.Env, func(v string) bool { return strings.HasPrefix(v, name+"=") }) {
			p.Exports = append(p.Exports, item)
		}
	}
	for _, v := range [][2]string{
		{"ntasks", "SLURM_NTASKS"}, {"ntasks", "SLURM_NPROCS"}, {"ntasks-per-node", "SLURM_NTASKS_PER_NODE"},
		{"cpus-per-task", "SLURM_CPUS_PER_TASK"}, {"cpus-per-task", "SLURM_CPUS_ON_NODE"},
		{"gpus-per-node", "SLURM_GPUS_PER_NODE"}, {"partition", "SLURM_JOB_PARTITION"}, {"account", "SLURM_JOB_ACCOUNT"},
	} {
		if value := request.value(v[0]); value != "" && !strings.Contains(value, unknownPart) {
			p.Pretend = append(p.Pretend, v[1]+"="+value)
		}
	}
	return nil
}

// elements returns the job's one task, or one for each index of its array.
func (s *sbatchReading) elements(request sbatchRequest) ([]*Task, error) {
	spec := s.spec // a copy, which lets go of the script's text
	array, ok := request.get("array")
	if !ok {
		t := s.task
		t.batch = &batchJob{Spec: &spec}
		return []*Task{&t}, nil
	}
	indices, limit, err := parseSbatchArray(array)
	if err != nil {
		return nil, err
	}
	head, tail := s.aroundIndex()
	if len(indices)*(len(head)+len(tail)) > maxFileBytes {
		return nil, fmt.Errorf("the array's %d commands would take over %s; split it", len(indices), text.Size(maxFileBytes))
	}
	if limit > 0 {
		s.task.Group, s.task.GroupLimit = head+"*"+tail, limit
	}
	spec.Count, spec.Min, spec.Max = len(indices), indices[0], indices[len(indices)-1]
	tasks := make([]*Task, len(indices))
	for i, index := range indices {
		t := s.task
		t.Command = fmt.Sprintf("%s%d%s", head, index, tail)
		t.batch = &batchJob{Spec: &spec, Index: index, Position: i}
		tasks[i] = &t
	}
	return tasks, nil
}

// aroundIndex returns an element's command, less its index. It is the line that
// runs that element alone, so it stays the same when the array's range is edited.
func (s *sbatchReading) aroundIndex() (head, tail string) {
	at := len(s.task.Command) - len(s.source) // a loop's values may come first in either
	start := s.call.Args[len(s.call.Args)-len(s.words)-1].End().Offset()
	end, space := start, " "
	plain := strings.HasSuffix(s.task.Command, s.source[start:])
	for _, f := range s.flags {
		if f.name == "array" {
			start, end, space = s.words[s.origins[f.from]].Pos().Offset(), s.words[s.origins[f.to]].End().Offset(), ""
			plain = plain && slices.Index(s.origins, s.origins[f.from]) == f.from && !slices.Contains(s.origins[f.to+1:], s.origins[f.to])
		}
	}
	if !plain {
		return s.task.Command + "  # array element ", ""
	}
	return s.task.Command[:at+int(start)] + space + "--array=", s.source[end:]
}
