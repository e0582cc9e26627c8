package queue

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// setupCommands change the shell that runs them, whatever their arguments.
	setupCommands = wordSet("cd pushd popd export unset declare typeset readonly set shopt ulimit umask module source .")
	condaCommands = wordSet("conda mamba micromamba")
	// localCommands do the same, but are set-up only by request.
	localCommands = wordSet("alias trap workon deactivate ml")
	// shellCommands are bash's other builtins.
	shellCommands = wordSet(`: [ alias bg bind break builtin caller command compgen complete compopt continue dirs disown echo
		enable eval exec exit false fc fg getopts hash help history jobs kill let local logout mapfile printf pwd read
		readarray return shift suspend test times trap true type unalias wait`)
)

// Setup returns the set-up statements that run before the task's command, in order.
func (t *Task) Setup() []string { return t.setup.statements() }

func (s *setup) statements() (codes []string) {
	for ; s != nil; s = s.above {
		codes = append(codes, s.code)
	}
	slices.Reverse(codes)
	return codes
}

// stmtArgs returns the words of a simple command, and nil for any other statement.
func stmtArgs(s *syntax.Stmt) []*syntax.Word {
	if call, ok := s.Cmd.(*syntax.CallExpr); ok {
		return call.Args
	}
	return nil
}

func allStmts(stmts []*syntax.Stmt, test func(*syntax.Stmt) bool) bool {
	return !slices.ContainsFunc(stmts, func(s *syntax.Stmt) bool { return !test(s) })
}

func allSetup(stmts []*syntax.Stmt) bool { return allStmts(stmts, isSetup) }

// isSetup reports whether a statement only prepares the shell for what follows.
// That includes the usual guards: `cd x || exit`, `[ -f x ] && . x` and the same with if.
func isSetup(s *syntax.Stmt) bool {
	if s.Background || s.Negated {
		return false
	}
	switch c := s.Cmd.(type) {
	case *syntax.FuncDecl:
		return true
	case *syntax.DeclClause:
		return !callsSbatch(c)
	case *syntax.CallExpr:
		return (len(c.Args) == 0 || isSetupCall(c.Args)) && !callsSbatch(c)
	case *syntax.Block:
		return allSetup(c.Stmts)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			if !allStmts(c.Cond, isTest) || !allSetup(c.Then) {
				return false
			}
		}
		return true
	case *syntax.BinaryCmd:
		if isSetup(c.Y) {
			return asPipe(s) == nil && (isTest(c.X) || isSetup(c.X))
		}
		return c.Op == syntax.OrStmt && isComplaint(c.Y) && isSetup(c.X)
	}
	return false
}

func isSetupCall(args []*syntax.Word) bool {
	switch name := argAt(args, 0); {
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
		return argAt(args, 1) == "activate" || argAt(args, 1) == "deactivate"
	default:
		return setupCommands[name]
	}
}

func isTest(s *syntax.Stmt) bool {
	_, bracketed := s.Cmd.(*syntax.TestClause)
	name := argAt(stmtArgs(s), 0)
	return bracketed || name == "[" || name == "test"
}

// isComplaint reports whether s is what scripts do when a step fails.
func isComplaint(s *syntax.Stmt) bool {
	if block, ok := s.Cmd.(*syntax.Block); ok {
		return allStmts(block.Stmts, isComplaint)
	}
	return slices.Contains([]string{"exit", "return", "true", ":", "echo"}, argAt(stmtArgs(s), 0))
}
