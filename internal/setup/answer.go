package setup

import (
	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// AnswerEdits keeps set-up from failing by a status that is only an answer: that of
// ((N = 0)), of a read that reached the end of its input, or of a guard that says no.
func AnswerEdits(s *syntax.Stmt, known *shell.Scope) (edits []shell.Edit) {
	start, end := shell.Span(s)
	last := func(stmts []*syntax.Stmt) []shell.Edit {
		if len(stmts) == 0 {
			return nil
		}
		return AnswerEdits(stmts[len(stmts)-1], known)
	}
	if test := guardOf(s, known); test != nil {
		return []shell.Edit{shell.InsertAt(shell.Offset(test.Pos()), "if "), shell.Replace(shell.End(test), shell.End(test), "; then :"), shell.InsertAt(end, "; fi")}
	}
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		if shell.AsPipe(s) == nil {
			return AnswerEdits(c.Y, known)
		}
	case *syntax.Block, *syntax.ForClause, *syntax.WhileClause:
		return last(shell.InnerStmts(s))
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			edits = append(edits, last(c.Then)...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			edits = append(edits, last(item.Stmts)...)
		}
	case *syntax.ArithmCmd, *syntax.LetClause:
		return []shell.Edit{shell.InsertAt(start, "{ "), shell.InsertAt(end, " || :; }")}
	case *syntax.CallExpr:
		if shell.SetBy(c.Args) == nil && shell.ArgAt(c.Args, 0) != "shift" {
			return nil
		}
		// The redirections stay outside, so that a missing file is still a failure.
		if len(s.Redirs) > 0 && s.Redirs[0].Pos().After(c.Args[len(c.Args)-1].Pos()) {
			end = shell.Offset(c.End())
		}
		return []shell.Edit{shell.InsertAt(start, "{ "), shell.InsertAt(end, " || :; }")}
	}
	return edits
}

// guardOf returns the tests that a statement such as `[ -f x ] && . x` starts with.
func guardOf(s *syntax.Stmt, known *shell.Scope) *syntax.Stmt {
	c, ok := s.Cmd.(*syntax.BinaryCmd)
	at := position{known: known}
	switch {
	case !ok || c.Op != syntax.AndStmt:
		return nil
	case (shell.IsTest(c.X) || at.effectOf(c.X) == 0) && (Was(c.Y) || position{known: known, mayPrint: true}.effectOf(c.Y) == changesShell):
		return c.X
	}
	return guardOf(c.X, known)
}
