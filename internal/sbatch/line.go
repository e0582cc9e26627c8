package sbatch

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// A Line is a statement that ends in one call of sbatch.
type Line struct {
	code    *shell.Code
	before  []*syntax.Stmt // cd, assignments and the like
	call    *syntax.CallExpr
	words   []*syntax.Word // after "sbatch"
	ignored []string       // what was there for the sake of a real sbatch
}

// FindCall returns nil if source does not call sbatch, and an error if it
// does so in a way that cannot be followed.
func FindCall(source string) (*Line, error) {
	if !strings.Contains(source, "sbatch") {
		return nil, nil
	}
	code, err := shell.Parse(source)
	if err != nil {
		return nil, nil //nolint:nilerr // bad syntax is the parser's to report
	}
	calls, problem := findSbatchCalls(&syntax.File{Stmts: code.Stmts})
	switch {
	case problem != nil || len(calls) == 0:
		return nil, problem
	case len(calls) > 1:
		return nil, errors.New("one task calls sbatch several times; give each call a line of its own, and order them with #gq after=prev")
	}
	l := &Line{code: code, call: calls[0], words: sbatchWords(calls[0])}
	stmts := l.flatten(code.Stmts)
	at := slices.IndexFunc(stmts, func(s *syntax.Stmt) bool { return s.Cmd == l.call && !s.Negated })
	if at < 0 {
		return nil, errors.New("sbatch is inside a pipe, a condition or another command, where its options cannot be read; give it a line of its own")
	}
	for _, r := range stmts[at].Redirs {
		if strings.HasPrefix(r.Op.String(), "<") && r.Word.Lit() != "/dev/null" {
			return nil, errors.New("sbatch is given input, which cannot be read ahead; save the script in a file and name that")
		}
		l.ignored = append(l.ignored, "the redirection of sbatch's own output")
	}
	for i, s := range stmts {
		name := shell.CommandName(s)
		switch {
		case i < at && slices.Contains(beforeSbatch, name):
			l.before = append(l.before, s)
		case i > at && (name == "sleep" || name == "echo"):
			l.ignored = append(l.ignored, name+" after sbatch")
		case i != at:
			return nil, fmt.Errorf("%q shares a task with sbatch, which here lasts as long as its job; give each a line of its own, and order them with #gq after=prev", text.Clip(l.text(s), 40))
		}
	}
	return l, nil
}

// beforeSbatch are the commands that may be repeated for each element of an array.
var beforeSbatch = strings.Fields("= cd pushd popd export declare unset set mkdir module conda source . ulimit umask echo")

// CalledIn keeps id=$(sbatch ...) out of the set-up, where it would submit a job for each task below.
func CalledIn(node syntax.Node) bool {
	calls, _ := findSbatchCalls(node)
	return len(calls) > 0
}

func findSbatchCalls(root syntax.Node) (calls []*syntax.CallExpr, problem error) {
	var path []syntax.Node
	syntax.Walk(root, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			return true
		}
		if sbatchWords(call) != nil {
			calls = append(calls, call)
			for _, outer := range path {
				switch outer.(type) {
				case *syntax.CmdSubst:
					problem = errors.New("$(sbatch ...) has no job id to give; put sbatch on a line of its own, and chain tasks with #gq name= and after=")
				case *syntax.ForClause, *syntax.WhileClause:
					problem = errors.New("a loop that calls sbatch is one task, not one for each job; put #gq each on a for loop, or use --array")
				}
			}
		} else if name := call.Args[0].Lit(); slices.Contains([]string{"env", "xargs", "parallel", "timeout", "nice", "find"}, name) &&
			slices.ContainsFunc(call.Args, func(w *syntax.Word) bool { return w.Lit() == "sbatch" }) {
			problem = fmt.Errorf("sbatch is started by %s, so its options cannot be read; call it directly", name)
		}
		return true
	})
	return calls, problem
}

// sbatchWords returns the arguments of a call of sbatch; nil for another command.
func sbatchWords(call *syntax.CallExpr) []*syntax.Word {
	for i, word := range call.Args {
		if name := word.Lit(); filepath.Base(name) == "sbatch" {
			return call.Args[i+1:]
		} else if name != "nohup" && name != "command" && name != "exec" {
			break
		}
	}
	return nil
}

// flatten lists the statements that run one after another.
func (l *Line) flatten(stmts []*syntax.Stmt) (flat []*syntax.Stmt) {
	for _, s := range stmts {
		inner := []*syntax.Stmt(nil)
		holdsCall := s.Pos().Offset() <= l.call.Pos().Offset() && l.call.End().Offset() <= s.End().Offset()
		switch cmd := s.Cmd.(type) {
		case *syntax.BinaryCmd:
			if cmd.Op == syntax.AndStmt {
				inner = []*syntax.Stmt{cmd.X, cmd.Y}
			}
		case *syntax.Block:
			inner = cmd.Stmts
		case *syntax.Subshell:
			if holdsCall {
				inner = cmd.Stmts
			}
		}
		if inner == nil || s.Negated {
			flat = append(flat, s)
		} else {
			flat = append(flat, l.flatten(inner)...)
		}
	}
	return flat
}

func (l *Line) text(node syntax.Node) string {
	if s, ok := node.(*syntax.Stmt); ok && s.Semicolon.IsValid() {
		return l.code.Text[s.Pos().Offset():s.Semicolon.Offset()]
	}
	return l.code.Text[node.Pos().Offset():node.End().Offset()]
}
