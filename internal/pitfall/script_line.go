package pitfall

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/setup"
	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// ScriptLine looks for lines that were written for a script, where they would shape the lines around them.
func ScriptLine(b *shell.Code) (problem string, warnings []string) {
	if slices.ContainsFunc(b.Stmts, LoopStartsJobs) {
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

// LoopStartsJobs reports whether a statement has a loop that starts & jobs.
func LoopStartsJobs(s *syntax.Stmt) (found bool) {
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

// InSetup warns of what means something else in set-up, which each task runs anew, than in a script.
func InSetup(b *shell.Code) (warnings []string) {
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
