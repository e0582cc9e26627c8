package task

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/shell"
)

var (
	// setupCommands change the shell that runs them, whatever their arguments.
	setupCommands = shell.WordSet("cd pushd popd export unset declare typeset readonly set shopt ulimit umask module source .")
	condaCommands = shell.WordSet("conda mamba micromamba")
	// localCommands do the same, but are set-up only by request.
	localCommands = shell.WordSet("alias trap workon deactivate ml")
	// shellCommands are bash's other builtins.
	shellCommands = shell.WordSet(`: [ alias bg bind break builtin caller command compgen complete compopt continue dirs disown echo
		enable eval exec exit false fc fg getopts hash help history jobs kill let local logout mapfile printf pwd read
		readarray return shift suspend test times trap true type unalias wait`)
)

// Statements returns the code of the chain that ends in s, from the top.
func (s *Setup) Statements() (codes []string) {
	for ; s != nil; s = s.Above {
		codes = append(codes, s.Code)
	}
	slices.Reverse(codes)
	return codes
}

// AllSetup reports whether every statement IsSetup.
func AllSetup(stmts []*syntax.Stmt, known *shell.Scope) bool {
	return shell.All(stmts, func(s *syntax.Stmt) bool { return IsSetup(s, known) })
}

// IsSetup reports whether a statement only prepares the shell for what follows.
// Known has the functions that it may call, and may be nil.
func IsSetup(s *syntax.Stmt, known *shell.Scope) bool {
	return WasSetup(s) || position{known: known}.effectOf(s) == changesShell
}

// WasSetup is the part of IsSetup that the first release had, and by which its
// queues are recognised, so it must not change. It takes assignments whatever they
// run, and the usual guards: `cd x || exit`, `[ -f x ] && . x` and the same with if.
func WasSetup(s *syntax.Stmt) bool {
	if s.Background || s.Negated {
		return false
	}
	switch c := s.Cmd.(type) {
	case *syntax.FuncDecl:
		return true
	case *syntax.DeclClause:
		return !sbatch.CalledIn(c)
	case *syntax.CallExpr:
		return (len(c.Args) == 0 || isSetupCall(c.Args)) && !sbatch.CalledIn(c)
	case *syntax.Block:
		return shell.All(c.Stmts, WasSetup)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			if !shell.All(c.Cond, shell.IsTest) || !shell.All(c.Then, WasSetup) {
				return false
			}
		}
		return true
	case *syntax.BinaryCmd:
		if WasSetup(c.Y) {
			return shell.AsPipe(s) == nil && (shell.IsTest(c.X) || WasSetup(c.X))
		}
		return c.Op == syntax.OrStmt && isComplaint(c.Y) && WasSetup(c.X)
	}
	return false
}

func isSetupCall(args []*syntax.Word) bool {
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
	case condaCommands[name]:
		return shell.ArgAt(args, 1) == "activate" || shell.ArgAt(args, 1) == "deactivate"
	default:
		return setupCommands[name]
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
	if !setupCommands[name] && !condaCommands[name] && !strings.Contains(name, "=") {
		return false
	}
	b, err := shell.Parse(command)
	return err == nil && AllSetup(b.Stmts, nil)
}

// IsBuiltin reports whether name is one of bash's builtins that is no set-up.
func IsBuiltin(name string) bool { return shellCommands[name] }

// IsSetupByRequest reports whether a command changes its shell, but is set-up only with #gq setup.
func IsSetupByRequest(name string) bool { return localCommands[name] }
