package shell

import (
	"os"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file is what a scope from Scope.Guess adds to an expansion.

// noteDefault remembers that the word being expanded has a default for a variable.
func (e *expansion) noteDefault(p *syntax.ParamExp) {
	if !e.scope.guesses() || p.Exp == nil || p.Param == nil {
		return
	}
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		e.defaulted = append(e.defaulted, p.Param.Value)
	}
}

// inheritedOrUnset is the likely state of a variable that the text has not set.
func inheritedOrUnset(name string) expand.Variable {
	if isPerTask(name) {
		return stringVariable(Unknown)
	}
	if value, ok := os.LookupEnv(name); ok {
		return stringVariable(value)
	}
	return expand.Variable{}
}

// Set is for package expand, which needs it for ${N:=4}. The value holds for this word alone.
func (e *expansion) Set(string, expand.Variable) error {
	if !e.scope.guesses() {
		return errNotPlain
	}
	return nil
}
