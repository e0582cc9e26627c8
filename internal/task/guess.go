package task

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/launcher"
	"gpuqueue/internal/shell"
)

// guesses holds the likely scopes after chains of set-up, so that the tasks of a loop follow only their own part.
type guesses struct {
	dir   string
	env   []string
	after map[*Setup]*shell.Scope
}

// guessAfter returns what is likely to hold in a task's shell when its command starts.
func (r *Reader) guessAfter(t *Task) *shell.Scope { return r.memo.guesses.of(t, r.Dir) }

// of takes as base the directory of the runner that first read the task.
func (g *guesses) of(t *Task, base string) *shell.Scope {
	// The bound also keeps scopes from nesting deeply.
	if g.after == nil || len(g.after) > 1000 || g.dir != t.Dir || !slices.Equal(g.env, t.Env) {
		dir, err := ResolvePath(base, t.Dir)
		if err != nil {
			dir = shell.Unknown
		}
		start := shell.ScopeIn(dir, t.Env).Guess()
		start.Assign(pinVariable, launcher.Assigned) // it is always set, so a default for it never counts
		*g = guesses{t.Dir, t.Env, map[*Setup]*shell.Scope{nil: start}}
	}
	if t.Setup != nil {
		g.follow(t.Setup.Above) // which the next task is likely to share
	}
	return g.follow(t.Setup)
}

func (g *guesses) follow(last *Setup) *shell.Scope {
	var codes []string
	s := last
	for ; g.after[s] == nil; s = s.Above {
		codes = append(codes, s.Code)
	}
	if len(codes) > 0 {
		scope := g.after[s].Guess()
		for _, code := range slices.Backward(codes) {
			scope.FollowText(code)
		}
		g.after[last] = scope
	}
	return g.after[last]
}

// maxPlaces bounds the places in one piece of code that each get a scope of their own, which takes quadratic time.
const maxPlaces = 200

func (u *gpuUse) scopeAt(n syntax.Node, before *shell.Scope) *shell.Scope {
	return u.scopeBefore(shell.Offset(n.Pos()), before)
}

// scopeBefore returns what is likely to hold when the code has run up to an offset.
func (u *gpuUse) scopeBefore(at int, before *shell.Scope) *shell.Scope {
	if len(u.pins)+len(u.ports)+len(u.launches)+len(u.inner)+len(u.calls) > maxPlaces {
		return before
	}
	scope := before.Guess()
	for stmts := u.stmts; len(stmts) > 0; {
		s := stmts[0]
		stmts = stmts[1:]
		start, end := shell.Span(s)
		switch {
		case start > at:
			return scope
		case end <= at:
			scope.Follow(u.code, s)
			continue
		}
		stmts = shell.InnerStmts(s)
		switch c := s.Cmd.(type) {
		case *syntax.FuncDecl:
			stmts = []*syntax.Stmt{c.Body}
		case *syntax.ForClause:
			if loop, ok := c.Loop.(*syntax.WordIter); ok {
				scope.Assign(loop.Name.Value, shell.Unknown)
			}
		}
	}
	return scope
}
