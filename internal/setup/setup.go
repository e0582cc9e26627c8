// Package setup tells set-up from a task.
//
// Set-up changes the shell that runs it, and so runs anew before each task below it.
// [Is] decides by what a statement does, not by its shape. [Was] is the narrower rule
// of the first release, and [AnswerEdits] says which statuses are no failure of set-up.
package setup

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/shell"
)

var (
	// Commands change the shell that runs them, whatever their arguments.
	Commands = shell.WordSet("cd pushd popd export unset declare typeset readonly set shopt ulimit umask module source .")
	// CondaCommands do so with activate and deactivate.
	CondaCommands = shell.WordSet("conda mamba micromamba")
	// ByRequest do the same, but are set-up only by request.
	ByRequest = shell.WordSet("alias trap workon deactivate ml")
	// OtherBuiltins are bash's other builtins.
	OtherBuiltins = shell.WordSet(`: [ alias bg bind break builtin caller command compgen complete compopt continue dirs disown echo
		enable eval exec exit false fc fg getopts hash help history jobs kill let local logout mapfile printf pwd read
		readarray return shift suspend test times trap true type unalias wait`)
)

// All reports whether every statement Is.
func All(stmts []*syntax.Stmt, known *shell.Scope) bool {
	return shell.All(stmts, func(s *syntax.Stmt) bool { return Is(s, known) })
}

// Is reports whether a statement only prepares the shell for what follows.
// Known has the functions that it may call, and may be nil.
func Is(s *syntax.Stmt, known *shell.Scope) bool {
	return Was(s) || position{known: known}.effectOf(s) == changesShell
}

// Was is the part of Is that the first release had, and by which its
// queues are recognised, so it must not change. It takes assignments whatever they
// run, and the usual guards: `cd x || exit`, `[ -f x ] && . x` and the same with if.
func Was(s *syntax.Stmt) bool {
	if s.Background || s.Negated {
		return false
	}
	switch c := s.Cmd.(type) {
	case *syntax.FuncDecl:
		return true
	case *syntax.DeclClause:
		return !sbatch.CalledIn(c)
	case *syntax.CallExpr:
		return (len(c.Args) == 0 || IsCall(c.Args)) && !sbatch.CalledIn(c)
	case *syntax.Block:
		return shell.All(c.Stmts, Was)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			if !shell.All(c.Cond, shell.IsTest) || !shell.All(c.Then, Was) {
				return false
			}
		}
		return true
	case *syntax.BinaryCmd:
		if Was(c.Y) {
			return shell.AsPipe(s) == nil && (shell.IsTest(c.X) || Was(c.X))
		}
		return c.Op == syntax.OrStmt && isComplaint(c.Y) && Was(c.X)
	}
	return false
}

// IsCall reports whether a simple command is one that prepares a shell.
func IsCall(args []*syntax.Word) bool {
	switch name := shell.ArgAt(args, 0); {
	case name == "mkdir":
		return slices.ContainsFunc(args, func(w *syntax.Word) bool {
			flag := w.Lit()
			return flag == "--parents" || strings.HasPrefix(flag, "-") && !strings.HasPrefix(flag, "--") && strings.Contains(flag, "p")
		})
	case name == "eval" && len(args) == 2:
		parts := args[1].Parts
		if quoted, ok := parts[0].(*syntax.DblQuoted); ok && len(parts) == 1 {
			parts = quoted.Parts
		}
		if len(parts) != 1 {
			return false
		}
		_, ok := parts[0].(*syntax.CmdSubst)
		return ok
	case CondaCommands[name]:
		return shell.ArgAt(args, 1) == "activate" || shell.ArgAt(args, 1) == "deactivate"
	default:
		return Commands[name]
	}
}

// isComplaint reports whether s is what scripts do when a step fails.
func isComplaint(s *syntax.Stmt) bool {
	if block, ok := s.Cmd.(*syntax.Block); ok {
		return shell.All(block.Stmts, isComplaint)
	}
	return slices.Contains([]string{"exit", "return", "true", ":", "echo"}, shell.ArgAt(shell.Args(s), 0))
}

// OnlyChangesShell reports whether a command, run as a task, would have no effect but on its own shell.
func OnlyChangesShell(command string) bool {
	name, _, _ := strings.Cut(command, " ")
	if !Commands[name] && !CondaCommands[name] && !strings.Contains(name, "=") {
		return false
	}
	b, err := shell.Parse(command)
	return err == nil && All(b.Stmts, nil)
}
