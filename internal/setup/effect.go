package setup

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/sbatch"
	"gpuqueue/internal/shell"
)

// This file has the general rule of set-up: a statement that changes its shell and
// runs no program is set-up, whatever its shape. As a task it would do nothing.

// An effect is what a statement does. That of several statements is the union of theirs.
type effect uint8

const (
	changesShell effect = 1 << iota
	capturesWork        // a program runs inside $(...) or <(...)
	works               // a program runs, a file is written, or printing is the point
)

// A position is where a command stands within a statement.
type position struct {
	known    *shell.Scope
	hasInput bool // standard input is redirected, so read does not ask the user
	mayPrint bool // in a branch, where a message only tells of the choice
	indirect bool // in a loop or function, where source and its like may well be the work
	calls    int  // how many functions have been entered
}

var (
	quietCommands    = shell.WordSet("[ test : true false break continue return")
	printingCommands = shell.WordSet("echo printf exit")
	variableCommands = shell.WordSet("unset set shift export declare typeset readonly")
	// pureCommands give $(...) a value, and can do nothing else.
	pureCommands = shell.WordSet("echo printf pwd seq")
)

// SetsOnlyForItself reports whether a task would be set-up, but for the programs whose output it reads.
func SetsOnlyForItself(stmts []*syntax.Stmt, known *shell.Scope) bool {
	return position{known: known}.effectOf(stmts...) == changesShell|capturesWork
}

func (p position) effectOf(stmts ...*syntax.Stmt) (all effect) {
	for _, s := range stmts {
		all |= p.effectOfOne(s)
		if all&works != 0 {
			break
		}
	}
	return all
}

func (p position) effectOfOne(s *syntax.Stmt) effect {
	if s.Background || shell.AsPipe(s) != nil || slices.ContainsFunc(s.Redirs, writesFile) {
		return works
	}
	var e effect
	for _, r := range s.Redirs {
		p.hasInput = p.hasInput || r.Op.String()[0] == '<'
		e |= effectOfWords(r)
	}
	branch := p
	branch.mayPrint = true
	loop := p
	loop.indirect = true

	switch c := s.Cmd.(type) {
	case *syntax.FuncDecl:
		return changesShell
	case *syntax.DeclClause, *syntax.LetClause:
		return e | changesShell | effectOfWords(c)
	case *syntax.TestClause, *syntax.ArithmCmd:
		return e | effectOfWords(c)
	case *syntax.CallExpr:
		return e | p.effectOfCall(c) | effectOfWords(c)
	case *syntax.Block:
		return e | p.effectOf(c.Stmts...)
	case *syntax.BinaryCmd:
		first := p.effectOf(c.X)
		if c.Op == syntax.OrStmt || first == 0 {
			return first | branch.effectOf(c.Y)
		}
		return first | p.effectOf(c.Y)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			e |= loop.effectOf(c.Cond...) | branch.effectOf(c.Then...)
		}
		return e
	case *syntax.CaseClause:
		for _, item := range c.Items {
			for _, pattern := range item.Patterns {
				e |= effectOfWords(pattern)
			}
		}
		return e | effectOfWords(c.Word) | branch.effectOf(shell.InnerStmts(s)...)
	case *syntax.WhileClause:
		return e | loop.effectOf(c.Cond...) | loop.effectOf(c.Do...)
	case *syntax.ForClause:
		if !c.Select { // the loop's own variable is no change that anyone wants
			return e | effectOfWords(c.Loop)&^changesShell | loop.effectOf(c.Do...)
		}
	}
	return works
}

func writesFile(r *syntax.Redirect) bool {
	writes := r.Op != syntax.DplOut && (r.Op.String()[0] != '<' || r.Op == syntax.RdrInOut)
	return writes && !slices.Contains([]string{"/dev/null", "/dev/stderr"}, r.Word.Lit())
}

func (p position) effectOfCall(c *syntax.CallExpr) effect {
	name := shell.ArgAt(c.Args, 0)
	if f := p.known.Function(name); f != nil {
		if p.calls >= 3 { // which also ends a recursion
			return works
		}
		p.calls++
		p.indirect = true
		return p.effectOf(f.Body)
	}
	switch {
	case len(c.Args) == 0, variableCommands[name], !p.indirect && IsCall(c.Args):
		return changesShell
	case shell.SetBy(c.Args) != nil && (p.hasInput || name == "printf" || name == "getopts"):
		return changesShell
	case quietCommands[name], printingCommands[name] && p.mayPrint, p.isFlag(c.Args), looksUp(c.Args):
		return 0
	case name == "which" && p.indirect: // a program, but one that is run only for its answer
		return capturesWork
	}
	return works
}

// looksUp reports whether a command only asks the shell if it knows a program, as `command -v conda` does.
func looksUp(args []*syntax.Word) bool {
	switch shell.ArgAt(args, 0) {
	case "type", "hash":
		return true
	case "command":
		return shell.ArgAt(args, 1) == "-v" || shell.ArgAt(args, 1) == "-V"
	}
	return false
}

// isFlag reports whether a command is a variable that holds true or false, as in `if $DEBUG`.
func (p position) isFlag(args []*syntax.Word) bool {
	if len(args) != 1 || p.known == nil {
		return false
	}
	value, _ := p.known.Literal(args[0])
	return value == "true" || value == "false"
}

// effectOfWords is what expanding the words of a node does.
func effectOfWords(node syntax.Node) (e effect) {
	syntax.Walk(node, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.CmdSubst:
			e |= effectOfCapture(n, n.Stmts)
		case *syntax.ProcSubst:
			e |= effectOfCapture(n, n.Stmts)
		case *syntax.ParamExp:
			insists := n.Exp != nil && (n.Exp.Op == syntax.ErrorUnset || n.Exp.Op == syntax.ErrorUnsetOrNull)
			if insists || shell.DefaultedIn(n) != "" {
				e |= changesShell
			}
		default:
			if shell.AssignedIn(n) != "" {
				e |= changesShell
			}
		}
		return true
	})
	return e
}

func effectOfCapture(node syntax.Node, stmts []*syntax.Stmt) effect {
	isPure := func(s *syntax.Stmt) bool {
		return (s.Cmd == nil || pureCommands[shell.ArgAt(shell.Args(s), 0)]) && !slices.ContainsFunc(s.Redirs, writesFile)
	}
	switch {
	case shell.All(stmts, isPure):
		return 0
	case sbatch.CalledIn(node):
		return works
	}
	return capturesWork
}
