package task

import (
	"errors"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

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

// withArguments adds arguments to the commands that do the work of b, before their
// redirections. In a pipe that is the first such command. If there is none, it is the first after any set-up.
func withArguments(b *shell.Code, arguments string) (*shell.Code, error) {
	probe, err := shell.Parse(": " + arguments)
	if err != nil || len(probe.Stmts) != 1 || len(shell.Args(probe.Stmts[0])) == 0 || shell.Offset(probe.Stmts[0].Cmd.End()) != len(probe.Text) {
		return nil, errors.New("--append takes only arguments; close its quotes, and quote any of ; & | < > #")
	}
	var calls [][]*syntax.Word
	var others []*syntax.Word
	var visit func(stmts ...*syntax.Stmt)
	visit = func(stmts ...*syntax.Stmt) {
		for _, s := range stmts {
			args := shell.Args(s)
			if len(args) > 0 && doesWork(args) {
				calls = append(calls, args)
			} else if len(args) > 0 && others == nil && !isSetupCall(args) && !shell.IsTest(s) {
				others = args
			}
			before := len(calls)
			for _, inner := range shell.InnerStmts(s) {
				if len(calls) == before || shell.AsPipe(s) == nil {
					visit(inner)
				}
			}
		}
	}
	if visit(b.Stmts...); calls == nil && others != nil {
		calls = append(calls, others)
	}
	var edits []shell.Edit
	for _, args := range calls {
		edits = append(edits, shell.InsertAt(shell.Offset(args[len(args)-1].End()), " "+arguments))
	}
	return shell.Parse(shell.Apply(b.Text, edits))
}
