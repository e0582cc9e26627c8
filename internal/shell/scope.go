package shell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A Scope holds what is known about the shell without running it: the variables
// that have literal values, and the functions.
type Scope struct {
	Outer     *Scope
	variables map[string]expand.Variable // one that is not Set has a value we cannot know
	functions map[string]*Function
}

// A Function is the body of one, and the code that defines it.
type Function struct {
	Code *Code
	Body *syntax.Stmt
}

func ScopeOf(values map[string]string) *Scope {
	s := &Scope{}
	for name, value := range values {
		s.Assign(name, value)
	}
	return s
}

func (s *Scope) store(name string, v expand.Variable) {
	if s.variables == nil {
		s.variables = map[string]expand.Variable{}
	}
	s.variables[name] = v
}

func (s *Scope) Assign(name, value string) {
	s.store(name, expand.Variable{Set: true, Kind: expand.String, Str: value})
}

func (s *Scope) Variable(name string) expand.Variable {
	for ; s != nil; s = s.Outer {
		if v, ok := s.variables[name]; ok {
			return v
		}
	}
	return expand.Variable{}
}

func (s *Scope) Function(name string) *Function {
	for ; s != nil; s = s.Outer {
		if f, ok := s.functions[name]; ok {
			return f
		}
	}
	return nil
}

// Learn follows the assignments and definitions of statements that run in order.
func (s *Scope) Learn(b *Code, stmts []*syntax.Stmt) {
	for _, stmt := range stmts {
		switch c := stmt.Cmd.(type) {
		case *syntax.FuncDecl:
			if s.functions == nil {
				s.functions = map[string]*Function{}
			}
			if c.Name != nil {
				s.functions[c.Name.Value] = &Function{b, c.Body}
			}
		case *syntax.DeclClause:
			s.learnAssigns(c.Args)
		case *syntax.CallExpr:
			if len(c.Args) == 0 {
				s.learnAssigns(c.Assigns)
			} else if ArgAt(c.Args, 0) == "unset" {
				for i := range c.Args[1:] {
					s.store(ArgAt(c.Args, i+1), expand.Variable{})
				}
			}
		case *syntax.BinaryCmd:
			if c.Op == syntax.AndStmt && !IsTest(c.X) {
				s.Learn(b, []*syntax.Stmt{c.X, c.Y})
			} else {
				s.forget(stmt)
			}
		default:
			s.forget(stmt)
		}
	}
}

// forget drops the variables that a statement may or may not assign.
func (s *Scope) forget(stmt *syntax.Stmt) {
	syntax.Walk(stmt, func(n syntax.Node) bool {
		if a, ok := n.(*syntax.Assign); ok && a.Name != nil {
			s.store(a.Name.Value, expand.Variable{})
		}
		return true
	})
}

func (s *Scope) learnAssigns(assigns []*syntax.Assign) {
	flagged := false // as by declare -i or -A, which change what a value means
	for _, a := range assigns {
		switch {
		case a.Name == nil:
			flagged = flagged || strings.Trim(a.Value.Lit(), "-agrx") != ""
		case a.Naked:
		case flagged:
			s.store(a.Name.Value, expand.Variable{})
		default:
			s.store(a.Name.Value, s.assigned(a))
		}
	}
}

// assigned returns the value that an assignment gives. Values are kept small, since each line could double one.
func (s *Scope) assigned(a *syntax.Assign) (unknown expand.Variable) {
	var old expand.Variable
	if a.Append {
		old = s.Variable(a.Name.Value)
	}
	if a.Index != nil || a.Append && (!old.Set || (a.Array != nil) != (old.Kind == expand.Indexed)) {
		return unknown
	}
	if a.Array == nil {
		value, err := s.Literal(a.Value)
		if err != nil || len(old.Str)+len(value) > 4<<10 {
			return unknown
		}
		return expand.Variable{Set: true, Kind: expand.String, Str: old.Str + value}
	}
	var words []*syntax.Word
	for _, element := range a.Array.Elems {
		if element.Index != nil || element.Value == nil {
			return unknown
		}
		words = append(words, element.Value)
	}
	list, err := s.Fields(words, len(words)+10_000)
	if err != nil || len(old.List) > MaxValues {
		return unknown
	}
	if _, own := s.variables[a.Name.Value]; !own {
		old.List = slices.Clip(old.List)
	}
	return expand.Variable{Set: true, Kind: expand.Indexed, List: append(old.List, list...)}
}

var ErrTooMany = fmt.Errorf("the loop makes over %d tasks; split it up", MaxValues)

// Literal expands a word as the value of an assignment.
func (s *Scope) Literal(w *syntax.Word) (string, error) {
	if w == nil {
		return "", nil
	}
	if value, whole := WordPrefix(w); whole && !strings.HasPrefix(value, "~") {
		return value, nil
	}
	e := newExpansion(s, 1000)
	if err := e.admit(w); err != nil {
		return "", err
	}
	value, err := expand.Literal(&e.config, w)
	return value, errors.Join(e.err, err)
}

// Fields expands words as a for loop does, to at most limit values.
func (s *Scope) Fields(words []*syntax.Word, limit int) (values []string, err error) {
	e := newExpansion(s, limit)
	for _, w := range words {
		if lit := w.Lit(); NeedsNoQuotes(lit) {
			values = append(values, lit)
		} else if values, err = e.appendFields(values, w); err != nil {
			return nil, err
		}
		if len(values) > limit {
			return nil, ErrTooMany
		}
	}
	return values, nil
}

// An expansion is the environment for expanding words. It runs nothing and reads no file:
// what would need either is an error, so that no value is ever guessed.
type expansion struct {
	scope  *Scope
	config expand.Config
	limit  int
	bytes  int // made so far
	err    error
}

func newExpansion(s *Scope, limit int) *expansion {
	e := &expansion{scope: s, limit: limit}
	e.config = expand.Config{Env: e, CmdSubst: e.substitute, ReadDir2: func(string) ([]fs.DirEntry, error) {
		e.err = errors.New("the files that a pattern matches are not known in advance")
		return nil, e.err
	}}
	return e
}

func (e *expansion) appendFields(values []string, w *syntax.Word) ([]string, error) {
	if numbers, ok, err := braceRange(w.Lit(), e.limit); ok {
		return append(values, numbers...), err
	}
	if err := e.admit(w); err != nil {
		return nil, err
	}
	for value, err := range expand.FieldsSeq(&e.config, w) {
		if values = append(values, value); err != nil || !e.spend(len(value)) || len(values) > e.limit {
			e.err = cmp.Or(e.err, err)
			break
		}
	}
	return values, e.err
}

// admit refuses the forms whose result or cost is not plain to see.
func (e *expansion) admit(w *syntax.Word) error {
	braces := 0
	syntax.Walk(w, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Lit:
			braces += strings.Count(n.Value, "{")
		case *syntax.ParamExp:
			if n.Param == nil || n.Param.Value == "PWD" || n.Repl != nil || n.Exp != nil || n.Slice != nil || n.Names != 0 || n.Excl && n.Index == nil {
				e.err = errors.New("only plain variables are known in advance")
			}
		case *syntax.ProcSubst, *syntax.ExtGlob:
			e.err = errors.New("only words, ranges, seq and arrays are known in advance")
		}
		return e.err == nil
	})
	if braces > MaxNesting {
		return ErrTooDeep
	}
	return e.err
}

func (e *expansion) spend(bytes int) bool {
	if e.bytes += bytes; e.bytes > 64*e.limit+1<<16 && e.err == nil {
		e.err = errors.New("its values are too long")
	}
	return e.err == nil
}

// Get is for package expand, which also asks for variables that the word does not name.
func (e *expansion) Get(name string) expand.Variable {
	v := e.scope.Variable(name)
	switch {
	case v.Set:
		size := len(v.Str)
		for _, element := range v.List {
			size += len(element) + 1
		}
		if e.spend(size) {
			return v
		}
	case name == "HOME":
		return expand.Variable{Set: true, Kind: expand.String, Str: os.Getenv(name)}
	case name == "IFS":
		return expand.Variable{Set: true, Kind: expand.String, Str: " \t\n"}
	case name == "PWD": // admit has refused a word that names it
	case e.err == nil:
		e.err = fmt.Errorf("$%s has no literal value in the set-up above", name)
	}
	return expand.Variable{}
}

// Each is for package expand; admit lets nothing through that needs it.
func (e *expansion) Each(func(string, expand.Variable) bool) {}

func (e *expansion) substitute(out io.Writer, c *syntax.CmdSubst) error {
	if len(c.Stmts) != 1 || ArgAt(Args(c.Stmts[0]), 0) != "seq" || len(c.Stmts[0].Redirs) > 0 {
		return errors.New("of commands, only the output of seq is known in advance")
	}
	args, err := e.scope.Fields(Args(c.Stmts[0])[1:], 4)
	if err != nil {
		return err
	}
	numbers, err := seqNumbers(args, e.limit)
	output := strings.Join(numbers, "\n")
	if err == nil && e.spend(len(output)) {
		_, err = io.WriteString(out, output)
	}
	return err
}
