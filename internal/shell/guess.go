package shell

import (
	"os"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// Guess returns a scope inside s that prefers a likely value to none, as counting GPUs does.
// ${N:-4} is 4 unless something is known to set N, and an array keeps the elements that are known.
// What it follows leaves s unchanged. Its answers must never become part of a task's identity.
func (s *Scope) Guess() *Scope {
	p := process{dir: Unknown, previous: Unknown}
	if s.process != nil {
		p = *s.process
		p.pushed = p.pushed[:len(p.pushed):len(p.pushed)]
	}
	p.guesses = true
	return &Scope{Outer: s, process: &p}
}

func (s *Scope) guesses() bool { return s.process != nil && s.process.guesses }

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

// partialList expands the elements of an array, with Unknown for what is not known.
func (s *Scope) partialList(words []*syntax.Word) (list []string) {
	for _, w := range words {
		list = append(list, s.PartialFields(w)...)
	}
	return list
}
