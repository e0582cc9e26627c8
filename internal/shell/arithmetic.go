package shell

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

var wholeNumber = regexp.MustCompile(`^\s*[-+]?(?:0[0-7]*|[1-9]\d{0,17}|0[xX][[:xdigit:]]{1,15}|10#\d{1,18})\s*$`)

// A calculation is an expansion whose assignments reach the scope.
type calculation struct{ *expansion }

// Set is for package expand.
func (c calculation) Set(name string, v expand.Variable) error {
	if !syntax.ValidName(name) {
		return errNotPlain
	}
	c.scope.store(name, v)
	return nil
}

// calculate works out an expression and applies its assignments, or says why it is not known in advance.
func (s *Scope) calculate(x syntax.ArithmExpr) (int, error) {
	e := newExpansion(s, 1000)
	e.checkOperands(x)
	if e.err != nil {
		return 0, e.err
	}
	config := e.config()
	config.Env = calculation{e}
	return expand.Arithm(config, x)
}

// checkOperands objects to all but whole numbers, since package expand would take the rest for 0.
func (e *expansion) checkOperands(x syntax.ArithmExpr) {
	switch x := x.(type) {
	case *syntax.ParenArithm:
		e.checkOperands(x.X)
	case *syntax.UnaryArithm:
		e.checkOperands(x.X)
	case *syntax.BinaryArithm:
		if x.Op != syntax.Assgn {
			e.checkOperands(x.X)
		}
		e.checkOperands(x.Y)
	case *syntax.Word:
		value := e.literal(x)
		if syntax.ValidName(value) {
			value = e.Get(value).String()
		}
		if !wholeNumber.MatchString(value) {
			e.unknown(fmt.Errorf("%.20q is not a whole number", value))
		}
	default:
		e.unknown(errNotPlain)
	}
}

// AssignedIn returns the variable that an arithmetic operator assigns, or "" for any other node.
func AssignedIn(n syntax.Node) string {
	var target syntax.ArithmExpr
	switch n := n.(type) {
	case *syntax.UnaryArithm:
		if n.Op == syntax.Inc || n.Op == syntax.Dec {
			target = n.X
		}
	case *syntax.BinaryArithm:
		switch n.Op {
		case syntax.Assgn, syntax.AddAssgn, syntax.SubAssgn, syntax.MulAssgn, syntax.QuoAssgn, syntax.RemAssgn,
			syntax.AndAssgn, syntax.OrAssgn, syntax.XorAssgn, syntax.ShlAssgn, syntax.ShrAssgn:
			target = n.X
		}
	}
	word, ok := target.(*syntax.Word)
	if !ok {
		return ""
	}
	if element, ok := word.Parts[0].(*syntax.ParamExp); ok && element.Param != nil {
		return element.Param.Value
	}
	return word.Lit()
}

// CounterOf returns the variable that a `for ((...))` counts with.
func CounterOf(loop *syntax.CStyleLoop) (string, error) {
	var names []string
	syntax.Walk(loop, func(n syntax.Node) bool {
		if name := AssignedIn(n); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
		return true
	})
	if len(names) != 1 || loop.Cond == nil || loop.Post == nil {
		return "", errors.New("one counter with a bound and a step, as in for ((i = 0; i < 3; i++))")
	}
	return names[0], nil
}

// Count returns the values, at most limit, that the counter of a `for ((...))` takes.
func (s *Scope) Count(loop *syntax.CStyleLoop, counter string, limit int) (values []string, err error) {
	if first, step, count, ok := s.evenCount(loop, counter); ok {
		return evenValues(first, step, count, limit)
	}
	return s.countByRunning(loop, counter, limit)
}

// evenCount works out the usual loop, such as ((i = 0; i < N; i += 2)), without running it, which
// takes seconds for a million values. A property test holds it equal to countByRunning.
func (s *Scope) evenCount(loop *syntax.CStyleLoop, counter string) (first, step, count int, ok bool) {
	cond, isBinary := loop.Cond.(*syntax.BinaryArithm)
	if loop.Init == nil || !isBinary || !isName(cond.X, counter) || !isFixed(cond.Y, counter) || !addsFixed(loop.Post, counter) {
		return 0, 0, 0, false
	}
	own := &Scope{Outer: s}
	_, initErr := own.calculate(loop.Init)
	first, firstErr := own.calculate(cond.X)
	bound, boundErr := own.calculate(cond.Y)
	_, postErr := own.calculate(loop.Post)
	second, secondErr := own.calculate(cond.X)
	const most = 1e15 // far from overflow
	if errors.Join(initErr, firstErr, boundErr, postErr, secondErr) != nil || max(first, second, bound) > most || min(first, second, bound) < -most {
		return 0, 0, 0, false
	}

	step = second - first
	switch {
	case step > 0 && cond.Op == syntax.Lss:
		bound--
	case step < 0 && cond.Op == syntax.Gtr:
		bound++
	case step > 0 && cond.Op == syntax.Leq, step < 0 && cond.Op == syntax.Geq:
	default:
		return 0, 0, 0, false
	}
	return first, step, max(0, (bound-first+step)/step), true
}

func isName(x syntax.ArithmExpr, name string) bool {
	word, ok := x.(*syntax.Word)
	return ok && word.Lit() == name
}

// isFixed reports whether an expression is the same in each iteration.
func isFixed(x syntax.ArithmExpr, counter string) bool {
	fixed := true
	syntax.Walk(x, func(n syntax.Node) bool {
		lit, ok := n.(*syntax.Lit)
		fixed = fixed && (!ok || lit.Value != counter)
		return fixed
	})
	return fixed
}

// addsFixed reports whether a loop's last expression moves the counter by the same amount each time.
func addsFixed(post syntax.ArithmExpr, counter string) bool {
	switch post := post.(type) {
	case *syntax.UnaryArithm:
		return AssignedIn(post) == counter
	case *syntax.BinaryArithm:
		adds := post.Op == syntax.AddAssgn || post.Op == syntax.SubAssgn
		return adds && isName(post.X, counter) && isFixed(post.Y, counter)
	}
	return false
}

func (s *Scope) countByRunning(loop *syntax.CStyleLoop, counter string, limit int) (values []string, err error) {
	own := &Scope{Outer: s}
	for step := loop.Init; len(values) <= limit; step = loop.Post {
		if step != nil {
			if _, err := own.calculate(step); err != nil {
				return nil, err
			}
		}
		holds, err := own.calculate(loop.Cond)
		if err != nil || holds == 0 {
			return values, err
		}
		value, _ := own.Value(counter)
		if len(values) > 0 && value == values[len(values)-1] {
			return nil, errors.New("the counter does not move")
		}
		values = append(values, value)
	}
	return nil, ErrTooMany
}
