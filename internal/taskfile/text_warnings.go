package taskfile

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/pitfall"
	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// withWarning adds a warning, unless it is "". Tasks may share the list, so it is copied.
func withWarning(warnings []string, warning string) []string {
	if warning == "" {
		return warnings
	}
	return append(slices.Clip(warnings), warning)
}

// warnOfSharedFiles warns the first task of each entry that writes what a task above it does.
func warnOfSharedFiles(chunks []*Chunk) {
	var outputs pitfall.Outputs
	for _, c := range chunks {
		if c.Kind == WaitChunk {
			outputs.Wait()
		}
		for _, t := range c.Tasks {
			if warning := outputs.Add(t); warning != "" {
				t.Warnings = withWarning(t.Warnings, warning)
				break
			}
		}
	}
}

// checkTextTask gives a task the problem or the warnings of a line that was not written
// for a task file. Its code, b, is nil if the line was too plain to need parsing.
func checkTextTask(t *task.Task, b *shell.Code, known *shell.Scope, d *task.Directive) {
	t.Warnings = withWarning(t.Warnings, pitfall.Multirun(t.Command))
	if !d.NoSetup { // `gpuqueue add` is given commands, not a script's lines
		t.Warnings = withWarning(t.Warnings, pitfall.Heading(t.Command, known))
	}
	if b == nil {
		return
	}
	problem, warnings := checkScriptLine(b)
	if warning := orderWarning(t, b, known); warning != "" && !d.NoSetup {
		warnings = []string{warning} // #gq each would not mend a loop that waits
	}
	t.Problem = problem
	t.Warnings = append(t.Warnings, warnings...)
}

// orderWarning says why a task works only in one shell with the lines around it, or is "".
func orderWarning(t *task.Task, b *shell.Code, known *shell.Scope) string {
	if setup.SetsOnlyForItself(b.Stmts, known) {
		return "the line runs a program, so it is a task, and its variables reach no line below; add #gq setup to run it for each of them"
	}
	if warning := pitfall.InOrder(b, known); warning != "" || len(t.After)+len(t.AfterAny) > 0 {
		return warning
	}
	return pitfall.OutOfTurn(b, known)
}

// checkScriptLine looks for lines that were written for a script, where they would shape the lines around them.
func checkScriptLine(b *shell.Code) (problem string, warnings []string) {
	if slices.ContainsFunc(b.Stmts, loopStartsJobs) {
		return "the loop would start all its & jobs at once on the same GPUs; add #gq each for one task per iteration", nil
	}
	if slices.ContainsFunc(b.Stmts, func(s *syntax.Stmt) bool { _, ok := s.Cmd.(*syntax.ForClause); return ok }) {
		warnings = append(warnings, "the loop is one task, so its iterations run in turn; add #gq each for one task per iteration, or #gq task to keep it whole")
	}
	switch name := shell.ArgAt(shell.Args(b.Stmts[0]), 0); {
	case len(b.Stmts) > 1:
	case syntax.ValidName(name) && !setup.OtherBuiltins[name] && shell.ArgAt(shell.Args(b.Stmts[0]), 1) == "=":
		return "bash would run " + text.Clip(name, 40) + " as a command; to set a variable, remove the spaces around =", nil
	case name == "sleep" || name == "exit":
		warnings = append(warnings, name+" is a task of its own and does not hold back the lines below; use wait, or remove the line")
	case setup.ByRequest[name]:
		warnings = append(warnings, name+" is a task of its own and does nothing for the lines below; add #gq setup")
	}
	return "", warnings
}

func loopStartsJobs(s *syntax.Stmt) (found bool) {
	syntax.Walk(s, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ForClause:
			found = found || shell.CountJobs(n.Do) > 0
		case *syntax.WhileClause:
			found = found || shell.CountJobs(n.Do) > 0
		default:
			return !found
		}
		return false
	})
	return found
}

func setupWarnings(b *shell.Code) (warnings []string) {
	b.Walk(func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.FuncDecl:
			return false
		case *syntax.CallExpr:
			name := shell.ArgAt(n.Args, 0)
			return name != "eval" && name != "source" && name != "."
		case *syntax.ParamExp:
			if n.Param != nil && (n.Param.Value == "0" || n.Param.Value == "BASH_SOURCE") {
				warnings = []string{"$" + n.Param.Value + " does not name this file, since each task runs in a shell of its own; write the path out"}
			}
		case *syntax.CmdSubst:
			if warnings == nil && (len(n.Stmts) != 1 || shell.ArgAt(shell.Args(n.Stmts[0]), 0) != "seq") {
				warnings = []string{"$(...) in set-up runs anew for each task below, and may give each another value; write the value out, or add #gq setup to accept that"}
			}
		}
		return true
	})
	return warnings
}
