package shell

import (
	"math"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// Span returns where a statement's command and redirections lie. Unlike Pos and End,
// it leaves out a leading !, a closing ; or &, and the bodies of heredocs.
func Span(s *syntax.Stmt) (start, end int) {
	return stmtStart(s), End(s)
}

func stmtStart(s *syntax.Stmt) int {
	start := math.MaxInt32
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return stmtStart(c.X)
	} else if s.Cmd != nil {
		start = Offset(s.Cmd.Pos())
	}
	if len(s.Redirs) > 0 {
		start = min(start, Offset(s.Redirs[0].Pos()))
	}
	return start
}

// End returns the end of Span.
func End(s *syntax.Stmt) (end int) {
	var inner *syntax.Stmt
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		inner = c.Y
	case *syntax.FuncDecl:
		inner = c.Body
	case *syntax.TimeClause:
		inner = c.Stmt
	case *syntax.CoprocClause:
		inner = c.Stmt
	}
	if inner != nil {
		end = End(inner)
	} else if s.Cmd != nil {
		end = Offset(s.Cmd.End())
	}
	if n := len(s.Redirs); n > 0 {
		end = max(end, Offset(s.Redirs[n-1].Word.End()))
	}
	return end
}

// AsPipe returns the statement's command if that is a pipe.
func AsPipe(s *syntax.Stmt) *syntax.BinaryCmd {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok && (c.Op == syntax.Pipe || c.Op == syntax.PipeAll) {
		return c
	}
	return nil
}

// CommandName returns a statement's command, "=" for assignments alone, or "".
func CommandName(s *syntax.Stmt) string {
	switch cmd := s.Cmd.(type) {
	case *syntax.CallExpr:
		if len(cmd.Args) == 0 {
			return "="
		}
		return cmd.Args[0].Lit()
	case *syntax.DeclClause:
		return cmd.Variant.Value
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.OrStmt && CommandName(cmd.Y) == "exit" {
			return CommandName(cmd.X)
		}
	}
	return ""
}

// InnerStmts returns the statements that a compound one runs, without its conditions.
func InnerStmts(s *syntax.Stmt) (stmts []*syntax.Stmt) {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		return []*syntax.Stmt{c.X, c.Y}
	case *syntax.Block:
		return c.Stmts
	case *syntax.Subshell:
		return c.Stmts
	case *syntax.ForClause:
		return c.Do
	case *syntax.WhileClause:
		return c.Do
	case *syntax.TimeClause:
		return slices.DeleteFunc([]*syntax.Stmt{c.Stmt}, func(s *syntax.Stmt) bool { return s == nil })
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			stmts = append(stmts, c.Then...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			stmts = append(stmts, item.Stmts...)
		}
	}
	return stmts
}

// Args returns the words of a simple command, and nil for any other statement.
func Args(s *syntax.Stmt) []*syntax.Word {
	if call, ok := s.Cmd.(*syntax.CallExpr); ok {
		return call.Args
	}
	return nil
}

// All reports whether every statement passes the test.
func All(stmts []*syntax.Stmt, test func(*syntax.Stmt) bool) bool {
	return !slices.ContainsFunc(stmts, func(s *syntax.Stmt) bool { return !test(s) })
}

// IsTest reports whether a statement is [ ... ], [[ ... ]] or a call of test.
func IsTest(s *syntax.Stmt) bool {
	_, bracketed := s.Cmd.(*syntax.TestClause)
	name := ArgAt(Args(s), 0)
	return bracketed || name == "[" || name == "test"
}

// CountJobs counts the statements that end in &, at any depth.
func CountJobs(stmts []*syntax.Stmt) (jobs int) {
	for _, s := range stmts {
		syntax.Walk(s, func(n syntax.Node) bool {
			if s, ok := n.(*syntax.Stmt); ok && s.Background {
				jobs++
			}
			return true
		})
	}
	return jobs
}

// StartsWithWait reports whether a statement is `wait`, or a list or pipe that starts with it.
func StartsWithWait(s *syntax.Stmt) bool {
	if c, ok := s.Cmd.(*syntax.BinaryCmd); ok {
		return StartsWithWait(c.X)
	}
	return ArgAt(Args(s), 0) == "wait"
}
