package task

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"gpuqueue/internal/leftovers"
	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// Prepare returns the bash that runs the task, and where. The script expects the
// assignment in CUDA_VISIBLE_DEVICES, unless the task has mask=no. For a simple
// command bash does not fork, but replaces itself with the program.
func Prepare(t *Task, l Launch) (Program, error) {
	if t.Problem != "" {
		return Program{}, errors.New(t.Problem)
	}
	w := scriptWriter{task: t, launch: l, keeper: keeper{task: t, launch: l}}
	p, err := w.place()
	if err != nil {
		return Program{}, err
	}
	for _, code := range t.Setup.Statements() {
		if err := w.addSetup(code); err != nil {
			return Program{}, fmt.Errorf("set-up %q: %w", text.Clip(code, 60), err)
		}
	}
	if t.Setup != nil {
		w.body.WriteString(w.restorePin() + "\n")
	}
	code := cmp.Or(t.Code(), t.Command)
	if t.Job() != nil {
		job := sbatch.Launch{ID: t.ID, GPUs: l.GPUs, Assigned: assignedGPUs, Append: l.Append, Cluster: l.Cluster}
		output, errLog := t.Job().Logs(job)
		p.Log = cmp.Or(p.Log, output)
		if errLog != p.Log {
			p.ErrLog = errLog
		}
		if !l.Cluster { // as under Slurm, the job's processes end with its script
			p.Env = append(p.Env, leftovers.Stop)
			w.body.WriteString("unset " + leftovers.Name + "\n")
		}
		w.body.WriteString(t.Job().Function(job))
		code = t.Job().Call()
	}
	if err := w.addCommand(code); err != nil {
		return Program{}, err
	}
	if w.keeper.problem != "" {
		return Program{}, errors.New(w.keeper.problem)
	}
	p.Env = append(p.Env, w.keeper.environment()...)
	p.Script = w.script()
	p.Argv = w.argv
	return p, nil
}

// place works out the task's directory, log and variables.
func (w *scriptWriter) place() (p Program, err error) {
	t, l := w.task, w.launch
	if l.Cluster && strings.Contains(t.Dir+t.Log, "{gpu}") {
		return p, errors.New("dir and log cannot use {gpu} under Slurm, which picks the GPUs later; use {id}")
	}
	fill := strings.NewReplacer("{id}", strconv.FormatInt(t.ID, 10), "{gpu}", text.Ints(l.GPUs)).Replace
	p.Dir, err = ResolvePath(l.Dir, fill(t.Dir))
	if err != nil {
		return p, fmt.Errorf("dir: %w", err)
	}
	if t.Log != "" {
		p.Log, err = ResolvePath(p.Dir, fill(t.Log))
		if err != nil {
			return p, fmt.Errorf("log: %w", err)
		}
	}
	for _, variable := range t.Env {
		switch name, value, _ := strings.Cut(variable, "="); {
		case isPin(name): // it only says how many
		case name == portVariable && w.keeper.ownsPort():
		case l.Cluster && strings.Contains(value, "{gpu}"):
			parts := strings.Split(value, "{gpu}")
			for i := range parts {
				parts[i] = shell.Word(fill(parts[i]))
			}
			fmt.Fprintf(&w.body, "export %s=%s\n", name, strings.Join(parts, assignedGPUs))
		default:
			p.Env = append(p.Env, name+"="+fill(value))
		}
	}
	return p, nil
}

// ResolvePath makes a path absolute. It may start with ~ or ~NAME.
func ResolvePath(base, path string) (string, error) {
	path, err := text.ExpandTilde(path)
	if err != nil {
		return "", fmt.Errorf("%w; write the path out", err)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(base, path)
	}
	return filepath.Abs(path)
}
