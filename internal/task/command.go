package task

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// A Reader makes tasks of commands. It remembers some answers from one task to
// the next, so it serves one goroutine at a time.
type Reader struct {
	Dir     string // where relative sbatch scripts are looked for
	Cluster bool   // tasks go to Slurm, so several nodes or ranks are no fault

	memo readerMemo
}

// Tasks returns the task for one bash command, or the many of an sbatch array.
// It does not change o, and leaves Line for the caller to set.
func (r *Reader) Tasks(command string, o *Options, s *Setup) []*Task {
	t := &Task{Command: TrimCommand(command), Options: o, Details: Details{Setup: s}}
	known := r.scopeAfter(s)
	var b *shell.Code
	if !IsOrdinary(t.Command, known) {
		if b, t.Problem = CheckCommand(t.Command); t.Problem != "" {
			return []*Task{t}
		}
	}
	return r.Finish(t, Inspect(b), known)
}

func TrimCommand(command string) string {
	return strings.Trim(strings.ReplaceAll(command, "\r\n", "\n"), " \t\n")
}

// CheckCommand parses a command, or says why it can never run.
func CheckCommand(code string) (b *shell.Code, problem string) {
	if problem = LineProblem(code); problem != "" {
		return nil, problem
	}
	b, err := shell.Parse(code)
	switch {
	case err != nil:
		return nil, err.Error()
	case len(b.Stmts) == 0:
		return nil, "there is no command; write one"
	}
	return b, cmp.Or(pastedText(b), strayFlag(b))
}

// An Inspection is what a command's text says, whatever its options and variables are.
type Inspection struct {
	Gpus     *gpuUse
	Devices  []deviceMention
	Warnings []string
}

// Inspect takes nil for an ordinary command.
func Inspect(b *shell.Code) Inspection {
	if b == nil {
		return Inspection{}
	}
	return Inspection{findGPUUse(b, b.Stmts), findDeviceMentions(b), commandWarnings(b)}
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
	need := in.Gpus.need(known, t.Env, r.memo.functions)
	t.Warnings = append(t.Warnings[:len(t.Warnings):len(t.Warnings)], in.Warnings...)
	t.Warnings = append(t.Warnings, need.warnings(t.Options)...)
	if count := need.count(); t.GPUs < 0 && count >= 0 {
		t.Options = r.withGPUs(t.Options, count)
	}
	t.Warnings = append(t.Warnings, deviceWarnings(in.Devices, t.Options)...)
	return []*Task{t}
}

// A readerMemo holds the last answers of two questions that come once for each task.
type readerMemo struct {
	setup          *Setup
	scope          *shell.Scope
	given, counted *Options
	functions      functionUses
}

// scopeAfter returns what a chain of set-up defines.
func (r *Reader) scopeAfter(s *Setup) *shell.Scope {
	if r.memo.scope == nil || r.memo.setup != s {
		r.memo.setup, r.memo.scope = s, &shell.Scope{}
		for _, code := range s.Statements() {
			if !strings.ContainsAny(code, "=({") && !strings.Contains(code, "unset") {
				continue
			}
			if b, err := shell.Parse(code); err == nil {
				r.memo.scope.Learn(b, b.Stmts)
			}
		}
	}
	return r.memo.scope
}

// withGPUs returns a copy of o that asks for count GPUs.
func (r *Reader) withGPUs(o *Options, count int) *Options {
	if r.memo.given != o || r.memo.counted.GPUs != count {
		counted := *o
		counted.GPUs = count
		r.memo.given, r.memo.counted = o, &counted
	}
	return r.memo.counted
}

// notable holds all that makes the checks of a simple command find something.
var notable = []string{pinVariable, "torch", "accelerate", "deepspeed", "cuda:", "-gpu", "-device", "tmux", "screen", "tsp", "setsid", "env -", " = "}

// IsOrdinary reports whether code is one simple command in which nothing needs a closer look.
// Most lines are, and this test costs a small part of a parse.
func IsOrdinary(code string, known *shell.Scope) bool {
	name, _, _ := strings.Cut(code, " ")
	if len(code) > shell.MaxBytes || !shell.NeedsNoQuotes(name) || strings.Contains(name, "=") || name[0] == '-' || name[0] == '%' ||
		syntax.IsKeyword(name) || ShellCommands[name] || SetupCommands[name] || CondaCommands[name] || LocalCommands[name] ||
		name == "mkdir" || name == "sleep" || name == "ts" || known.Function(name) != nil {
		return false
	}
	var quote byte
	for i := len(name); i < len(code); i++ {
		switch c := code[i]; {
		case c < ' ' || c > '~':
			return false
		case c == quote:
			quote = 0
		case quote == '\'':
		case strings.IndexByte("\\$`", c) >= 0, quote == '"' && c == '{':
			return false
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && strings.IndexByte(";&|<>()[#", c) >= 0:
			return false
		}
	}
	for _, word := range notable {
		if strings.Contains(code, word) {
			return false
		}
	}
	return quote == 0
}

// CommandOf returns bash that runs args as they are. A single argument is
// bash already, as in `gpuqueue add "a | b"`, and must be complete.
func CommandOf(args []string) (string, error) {
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return "", errors.New("an argument holds a NUL byte; remove it")
	}
	var command string
	if len(args) == 1 {
		command = TrimCommand(args[0])
	} else {
		words := make([]string, len(args))
		leading := true // NAME=value words before the program stay assignments, as with env
		for i, arg := range args {
			name, value, assigns := strings.Cut(arg, "=")
			switch words[i] = shell.Word(arg); {
			case leading && assigns && syntax.ValidName(name):
				words[i] = name + "=" + shell.Word(value)
				continue
			case leading && syntax.IsKeyword(arg) && arg != "time" && words[i] == arg:
				words[i] = "'" + arg + "'"
			}
			leading = false
		}
		command = strings.Join(words, " ")
	}
	if _, problem := CheckCommand(command); problem != "" {
		return "", errors.New(problem)
	}
	return command, nil
}
