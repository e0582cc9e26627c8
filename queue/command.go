package queue

import (
	"cmp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// commandTasks returns the task for one bash command, or the many of an sbatch array.
// It does not change o, and leaves Line for the caller to set.
func commandTasks(command string, o *Options, s *setup, r *reader) []*Task {
	t := &Task{Command: trimCommand(command), Options: o, setup: s}
	known := r.scopeAfter(s)
	var b *bashCode
	if !isOrdinary(t.Command, known) {
		if b, t.Problem = checkCommand(t.Command); t.Problem != "" {
			return []*Task{t}
		}
	}
	return finishTask(t, inspectCommand(b), known, r)
}

func trimCommand(command string) string {
	return strings.Trim(strings.ReplaceAll(command, "\r\n", "\n"), " \t\n")
}

// checkCommand parses a command, or says why it can never run.
func checkCommand(code string) (b *bashCode, problem string) {
	if problem = lineProblem(code); problem != "" {
		return nil, problem
	}
	b, err := parseBash(code)
	switch {
	case err != nil:
		return nil, err.Error()
	case len(b.stmts) == 0:
		return nil, "there is no command; write one"
	}
	return b, cmp.Or(pastedText(b), strayFlag(b))
}

// An inspection is what a command's text says, whatever its options and variables are.
type inspection struct {
	gpus     *gpuUse
	devices  []deviceMention
	warnings []string
}

// inspectCommand takes nil for an ordinary command.
func inspectCommand(b *bashCode) inspection {
	if b == nil {
		return inspection{}
	}
	return inspection{findGPUUse(b, b.stmts), findDeviceMentions(b), commandWarnings(b)}
}

// finishTask gives a valid task its GPU count and warnings, and hands it to the sbatch reader.
func finishTask(t *Task, in inspection, known *scope, r *reader) []*Task {
	// An sbatch script's own request is not overruled by a pin in the set-up.
	if tasks := readSbatch(t, r); tasks != nil {
		return tasks
	}
	need := in.gpus.need(known, t.Env)
	t.Warnings = append(t.Warnings[:len(t.Warnings):len(t.Warnings)], in.warnings...)
	t.Warnings = append(t.Warnings, need.warnings(t.Options)...)
	if count := need.count(); t.GPUs < 0 && count >= 0 {
		t.Options = r.withGPUs(t.Options, count)
	}
	t.Warnings = append(t.Warnings, deviceWarnings(in.devices, t.Options)...)
	return []*Task{t}
}

// A readerMemo holds the last answers of two questions that come once for each task.
type readerMemo struct {
	setup          *setup
	scope          *scope
	given, counted *Options
}

// scopeAfter returns what a chain of set-up defines.
func (r *reader) scopeAfter(s *setup) *scope {
	if r.memo.scope == nil || r.memo.setup != s {
		r.memo.setup, r.memo.scope = s, &scope{}
		for _, code := range s.statements() {
			if !strings.ContainsAny(code, "=({") && !strings.Contains(code, "unset") {
				continue
			}
			if b, err := parseBash(code); err == nil {
				r.memo.scope.learn(b, b.stmts)
			}
		}
	}
	return r.memo.scope
}

// withGPUs returns a copy of o that asks for count GPUs.
func (r *reader) withGPUs(o *Options, count int) *Options {
	if r.memo.given != o || r.memo.counted.GPUs != count {
		counted := *o
		counted.GPUs = count
		r.memo.given, r.memo.counted = o, &counted
	}
	return r.memo.counted
}

// notable holds all that makes the checks of a simple command find something.
var notable = []string{pinVariable, "torch", "accelerate", "deepspeed", "cuda:", "-gpu", "-device", "tmux", "screen", "tsp", "setsid", "env -", " = "}

// isOrdinary reports whether code is one simple command in which nothing needs a closer look.
// Most lines are, and this test costs a small part of a parse.
func isOrdinary(code string, known *scope) bool {
	name, _, _ := strings.Cut(code, " ")
	if len(code) > maxTaskBytes || !needsNoQuotes(name) || strings.Contains(name, "=") || name[0] == '-' || name[0] == '%' ||
		syntax.IsKeyword(name) || shellCommands[name] || setupCommands[name] || condaCommands[name] || localCommands[name] ||
		name == "mkdir" || name == "sleep" || name == "ts" || known.function(name) != nil {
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
