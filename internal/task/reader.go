package task

import (
	"cmp"
	"slices"
	"strings"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
)

// A Reader makes tasks of commands. It remembers some answers from one task to
// the next, so it serves one goroutine at a time.
type Reader struct {
	Dir     string // where relative sbatch scripts are looked for
	Cluster bool   // tasks go to Slurm, so several nodes or ranks are no fault
	// AdmitArray, if set, is asked before an array's tasks are made. If it says no, the line stays one task.
	AdmitArray func(tasks int) bool

	memo readerMemo
}

// Tasks returns the task for one bash command, or the many of an sbatch array.
// It does not change o, and leaves Line for the caller to set.
func (r *Reader) Tasks(command string, o *Options, s *Setup) []*Task {
	t := &Task{Command: TrimCommand(command), Options: o, Details: Details{Setup: s}}
	known := r.scopeAfter(s)
	var b *shell.Code
	if !IsOrdinary(t.Command, known) {
		b, t.Problem = CheckCommand(t.Command)
		if t.Problem != "" {
			return []*Task{t}
		}
	}
	return r.Finish(t, Inspect(b), known)
}

// TrimCommand returns a command as a task holds it: with LF line ends, and no blanks around it.
func TrimCommand(command string) string {
	return strings.Trim(strings.ReplaceAll(command, "\r\n", "\n"), " \t\n")
}

// CheckCommand parses a command, or says why it can never run.
func CheckCommand(code string) (b *shell.Code, problem string) {
	problem = LineProblem(code)
	if problem != "" {
		return nil, problem
	}
	b, err := shell.Parse(code)
	switch {
	case err != nil:
		return nil, syntaxProblem(code, err)
	case len(b.Stmts) == 0:
		return nil, "there is no command; write one"
	}
	return b, cmp.Or(pastedText(b), strayFlag(b))
}

// An Inspection is what a command's text says, whatever its options and variables are.
type Inspection struct {
	gpus     *gpuUse
	Warnings []string
}

// Inspect reads a command. It takes nil for one that IsOrdinary, which was not parsed.
func Inspect(b *shell.Code) Inspection {
	if b == nil {
		return Inspection{}
	}
	return Inspection{findGPUUse(b, b.Stmts), commandWarnings(b)}
}

// Finish gives a valid task its GPU count and warnings, and hands it to the sbatch reader.
func (r *Reader) Finish(t *Task, in Inspection, known *shell.Scope) []*Task {
	// An sbatch script's own request is not overruled by a pin in the set-up.
	if tasks := r.readSbatch(t); tasks != nil {
		return tasks
	}
	if r.memo.functions == nil {
		r.memo.functions = functionUses{}
	}
	need := r.need(t, in.gpus, known)
	if need.problem != "" && !t.NoMask && !r.Cluster {
		t.Problem = need.problem
		return []*Task{t}
	}
	t.Warnings = append(slices.Clip(t.Warnings), in.Warnings...)
	t.Warnings = append(t.Warnings, need.said...)
	t.Warnings = append(t.Warnings, need.warnings(t.Options)...)
	if count := need.count(); t.GPUs < 0 && count >= 0 {
		t.Options = r.withGPUs(t.Options, count)
	}
	t.Warnings = append(t.Warnings, foreignWarnings(t, in.gpus)...)
	mentions := append(r.deviceMentions(t, in.gpus), need.mentions...)
	t.Warnings = append(t.Warnings, deviceWarnings(mentions, t.Options)...)
	return []*Task{t}
}

// A readerMemo holds the last answers to questions that come once for each task.
type readerMemo struct {
	setup *Setup
	scope *shell.Scope // after setup

	given, counted *Options // the same but for their GPUs

	guesses   guesses
	functions functionUses
	files     launcher.Files

	namesDevice map[*Setup]bool // whether a chain may hold a device number
}

// scopeAfter returns what a chain of set-up defines.
func (r *Reader) scopeAfter(s *Setup) *shell.Scope {
	if r.memo.scope != nil && r.memo.setup == s {
		return r.memo.scope
	}
	r.memo.setup = s
	r.memo.scope = &shell.Scope{}
	for _, code := range s.Statements() {
		// A matrix may give each task a chain of its own, so only what could define something is parsed.
		if strings.ContainsAny(code, "=({<") || strings.Contains(code, "unset") || strings.Contains(code, "for") {
			r.memo.scope.FollowText(code)
		}
	}
	return r.memo.scope
}

// withGPUs returns a copy of o that asks for count GPUs.
func (r *Reader) withGPUs(o *Options, count int) *Options {
	if r.memo.given != o || r.memo.counted.GPUs != count {
		counted := *o
		counted.GPUs = count
		r.memo.given = o
		r.memo.counted = &counted
	}
	return r.memo.counted
}
