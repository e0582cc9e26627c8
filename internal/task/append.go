package task

import (
	"errors"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
)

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
			} else if len(args) > 0 && others == nil && !setup.IsCall(args) && !shell.IsTest(s) {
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
	visit(b.Stmts...)
	if calls == nil && others != nil {
		calls = append(calls, others)
	}
	var edits []shell.Edit
	for _, args := range calls {
		edits = append(edits, shell.InsertAt(shell.Offset(args[len(args)-1].End()), " "+arguments))
	}
	return shell.Parse(shell.Apply(b.Text, edits))
}
