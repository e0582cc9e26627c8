package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// This file tells which way a branch goes, where it rests on known values alone.

// A decider answers conditions in a scope, which it never changes.
type decider struct{ *Scope }

// An answer is the outcome of a condition.
type answer uint8

const (
	eitherWay answer = iota
	yes
	no
)

func answerOf(holds bool) answer {
	if holds {
		return yes
	}
	return no
}

func (a answer) negated() answer {
	if a == eitherWay {
		return a
	}
	return answerOf(a == no)
}

// joined is the answer of `a && b`, or else of `a || b`.
func (a answer) joined(and bool, b answer) answer {
	if a == answerOf(and) {
		return b
	}
	return a
}

// decide answers a condition that changes nothing.
func (s decider) decide(stmt *syntax.Stmt) (a answer) {
	switch c := stmt.Cmd.(type) {
	case *syntax.TestClause:
		a = s.decideTest(c.X)
	case *syntax.CallExpr:
		a = s.decideCall(c.Args)
	case *syntax.ArithmCmd:
		trial := &Scope{Outer: s.Scope}
		if value, err := trial.calculate(c.X); err == nil && len(trial.variables) == 0 {
			a = answerOf(value != 0)
		}
	case *syntax.BinaryCmd:
		if AsPipe(stmt) == nil {
			a = s.decide(c.X).joined(c.Op == syntax.AndStmt, s.decide(c.Y))
		}
	}
	if stmt.Negated {
		return a.negated()
	}
	return a
}

// decideCall answers true, false, and the simple forms of [ and test.
func (s decider) decideCall(args []*syntax.Word) answer {
	switch name := ArgAt(args, 0); {
	case name == "[" && len(args) > 1:
		args = args[1 : len(args)-1]
	case name == "test":
		args = args[1:]
	default:
		fields, _ := s.Fields(args, 1) // as in `if $DEBUG`
		return map[string]answer{"true": yes, "false": no}[strings.Join(fields, " ")]
	}
	fields, err := s.Fields(args, 3)
	switch {
	case err != nil:
	case len(fields) == 2 && (fields[0] == "-z" || fields[0] == "-n"):
		return answerOf((fields[1] == "") == (fields[0] == "-z"))
	case len(fields) == 3:
		return compare(fields[0], fields[1], fields[2])
	}
	return eitherWay
}

func compare(left, operator, right string) answer {
	if operator == "=" || operator == "==" || operator == "!=" {
		return answerOf((left == right) == (operator != "!="))
	}
	x, errLeft := strconv.Atoi(left)
	y, errRight := strconv.Atoi(right)
	holds, numeric := map[string]bool{"-eq": x == y, "-ne": x != y, "-lt": x < y, "-le": x <= y, "-gt": x > y, "-ge": x >= y}[operator]
	if errLeft != nil || errRight != nil || !numeric || strconv.Itoa(x) != left || strconv.Itoa(y) != right {
		return eitherWay // 010 is ten to [ and eight to [[
	}
	return answerOf(holds)
}

func (s decider) decideTest(x syntax.TestExpr) answer {
	switch x := x.(type) {
	case *syntax.ParenTest:
		return s.decideTest(x.X)
	case *syntax.Word:
		if value, err := s.Literal(x); err == nil {
			return answerOf(value != "")
		}
	case *syntax.UnaryTest:
		switch x.Op {
		case syntax.TsNot, syntax.TsEmpStr:
			return s.decideTest(x.X).negated()
		case syntax.TsNempStr:
			return s.decideTest(x.X)
		}
	case *syntax.BinaryTest:
		if x.Op == syntax.AndTest || x.Op == syntax.OrTest {
			return s.decideTest(x.X).joined(x.Op == syntax.AndTest, s.decideTest(x.Y))
		}
		return s.decideComparison(x)
	}
	return eitherWay
}

func (s decider) decideComparison(x *syntax.BinaryTest) answer {
	leftWord, isWord := x.X.(*syntax.Word)
	rightWord, alsoWord := x.Y.(*syntax.Word)
	if !isWord || !alsoWord {
		return eitherWay
	}
	left, err := s.Literal(leftWord)
	if err != nil {
		return eitherWay
	}
	switch x.Op {
	case syntax.TsMatch, syntax.TsMatchShort:
		return s.matches(left, rightWord)
	case syntax.TsNoMatch:
		return s.matches(left, rightWord).negated()
	}
	right, _ := s.Literal(rightWord) // "" is no number
	return compare(left, x.Op.String(), right)
}

// matches answers whether a value fits a pattern.
func (s decider) matches(value string, w *syntax.Word) answer {
	if _, err := s.Literal(w); err != nil {
		return eitherWay
	}
	glob, err := expand.Pattern(newExpansion(s.Scope, 1000).config(), w)
	if err != nil {
		return eitherWay
	}
	expression, err := pattern.Regexp(glob, pattern.EntireString)
	if err != nil {
		return eitherWay
	}
	fits, err := regexp.MatchString(expression, value)
	if err != nil {
		return eitherWay
	}
	return answerOf(fits)
}

// branchOf returns the statements that an if or a case runs, if that can be told.
func (s decider) branchOf(c syntax.Command) (stmts []*syntax.Stmt, known bool) {
	switch c := c.(type) {
	case *syntax.IfClause:
		for ; c != nil && len(c.Cond) > 0; c = c.Else {
			a := s.decide(c.Cond[0])
			if a == eitherWay || len(c.Cond) > 1 {
				return nil, false
			}
			if a == yes {
				break
			}
		}
		if c == nil {
			return nil, true
		}
		return c.Then, true
	case *syntax.CaseClause:
		return s.caseBranch(c)
	}
	return nil, false
}

func (s decider) caseBranch(c *syntax.CaseClause) (stmts []*syntax.Stmt, known bool) {
	subject, err := s.Literal(c.Word)
	if err != nil {
		return nil, false
	}
	for _, item := range c.Items {
		for _, p := range item.Patterns {
			if a := s.matches(subject, p); a != no {
				return item.Stmts, a == yes && item.Op == syntax.Break
			}
		}
	}
	return nil, true
}
