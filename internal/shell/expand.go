package shell

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// ErrTooMany says that words expand to more values than the caller allows.
var ErrTooMany = fmt.Errorf("the loop makes over %d tasks; split it up", MaxValues)

// Literal expands a word as the value of an assignment, or says why that is not known in advance.
func (s *Scope) Literal(w *syntax.Word) (string, error) {
	e := newExpansion(s, 1000)
	value := e.literal(w)
	if e.err != nil {
		return "", e.err
	}
	return value, nil
}

// partialLiteral is Literal with Unknown for what is not known.
func (s *Scope) partialLiteral(w *syntax.Word) string {
	e := newExpansion(s, 1000)
	value := e.literal(w)
	if e.err != nil && IsKnown(value) {
		return value + Unknown // ${#x} and the like leave no trace of their own
	}
	return value
}

// Fields expands words as a for loop does, to at most limit values, or says why they are not known in advance.
func (s *Scope) Fields(words []*syntax.Word, limit int) (values []string, err error) {
	e := newExpansion(s, limit)
	for _, w := range words {
		values = e.appendFields(values, w)
		if e.err != nil {
			return nil, e.err
		}
	}
	return values, nil
}

// PartialFields expands a word as an argument. Fields that may come out otherwise hold Unknown.
func (s *Scope) PartialFields(w *syntax.Word) []string {
	e := newExpansion(s, 100)
	if s.guesses() {
		e.limit = 1000 // a variable may hold a whole command
	}
	e.budget = 2 * MaxBytes
	e.keepPatterns = true
	fields := e.appendFields(nil, w)
	switch {
	case e.err == nil:
	case e.stopped || len(fields) == 0:
		return []string{Unknown}
	case s.guesses() && !IsKnown(strings.Join(fields, "")):
	default:
		fields[len(fields)-1] += Unknown // as in partialLiteral
	}
	return fields
}

// partialList expands the elements of an array, with Unknown for what is not known.
func (s *Scope) partialList(words []*syntax.Word) (list []string) {
	for _, w := range words {
		list = append(list, s.PartialFields(w)...)
	}
	return list
}

// An expansion is the environment in which package expand works. It runs nothing
// and reads no file. For what would need either it puts Unknown in the result,
// and the reason in err, so that no value is ever guessed.
type expansion struct {
	scope        *Scope
	limit        int      // of fields
	budget       int      // the bytes that may yet be made
	keepPatterns bool     // *.txt stays as it is
	defaulted    []string // see noteDefault
	err          error
	stopped      bool // not even a part of the result is known
}

func newExpansion(s *Scope, limit int) *expansion {
	return &expansion{scope: s, limit: limit, budget: 64*limit + 1<<16}
}

// unknown records the first reason why the result is not known in full.
func (e *expansion) unknown(reason error) {
	if e.err == nil {
		e.err = reason
	}
}

func (e *expansion) stop(reason error) {
	e.unknown(reason)
	e.stopped = true
}

func (e *expansion) spend(bytes int) bool {
	e.budget -= bytes
	if e.budget < 0 {
		e.stop(errors.New("its values are too long"))
	}
	return !e.stopped
}

func (e *expansion) config() *expand.Config {
	config := &expand.Config{Env: e, CmdSubst: e.substitute}
	config.ProcSubst = func(*syntax.ProcSubst) (string, error) { return Unknown, nil } // checkForm has given the reason
	if !e.keepPatterns {
		config.ReadDir2 = func(string) ([]fs.DirEntry, error) {
			e.stop(errors.New("the files that a pattern matches are not known in advance"))
			return nil, e.err
		}
	}
	return config
}

func (e *expansion) literal(w *syntax.Word) string {
	if w == nil {
		return ""
	}
	if value, whole := WordPrefix(w); whole && !strings.HasPrefix(value, "~") {
		return value
	}
	e.checkForm(w)
	if e.stopped {
		return Unknown
	}
	value, err := expand.Literal(e.config(), w)
	if err != nil {
		e.stop(err)
	}
	if e.stopped {
		return Unknown
	}
	return value
}

func (e *expansion) appendFields(values []string, w *syntax.Word) []string {
	lit := w.Lit()
	if NeedsNoQuotes(lit) {
		values = append(values, lit)
	} else if numbers, ok, err := braceRange(lit, e.limit); err != nil {
		e.stop(err)
	} else if ok {
		values = append(values, numbers...)
	} else {
		values = e.appendExpanded(values, w)
	}
	if len(values) > e.limit {
		e.stop(ErrTooMany)
	}
	return values
}

func (e *expansion) appendExpanded(values []string, w *syntax.Word) []string {
	e.checkForm(w)
	if e.stopped {
		return values
	}
	if numbers, ok := e.bareSeq(w); ok {
		return append(values, numbers...)
	}
	for value, err := range expand.FieldsSeq(e.config(), w) {
		if err != nil {
			e.stop(err)
		}
		values = append(values, value)
		if !e.spend(len(value)) || len(values) > e.limit {
			break
		}
	}
	return values
}

// bareSeq is the quick path for a word that is only $(seq ...): to split a million numbers takes most of a second.
func (e *expansion) bareSeq(w *syntax.Word) (numbers []string, ok bool) {
	if len(w.Parts) != 1 {
		return nil, false
	}
	c, isCommand := w.Parts[0].(*syntax.CmdSubst)
	if !isCommand || e.Get("IFS").Str != usualIFS {
		return nil, false
	}
	numbers, err := e.seqOutput(c)
	if err != nil {
		return nil, false
	}
	for _, number := range numbers {
		e.spend(len(number) + 1)
	}
	return numbers, true
}

const usualIFS = " \t\n"

var errNotPlain = errors.New("only plain variables are known in advance")

// checkForm looks for the forms whose result or cost is not plain to see. Without a process,
// a word may be expanded for each of a million iterations, so only plain variables will do.
func (e *expansion) checkForm(w *syntax.Word) {
	process := e.scope.process
	braces := 0
	syntax.Walk(w, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Lit:
			braces += strings.Count(n.Value, "{")
		case *syntax.ParamExp:
			e.noteDefault(n)
			if n.Param == nil || process == nil && hasOperator(n) {
				e.stop(errNotPlain)
			} else if n.Param.Value == "PWD" && (process == nil || !IsKnown(process.dir)) {
				e.unknown(errNotPlain)
			}
		case *syntax.ProcSubst, *syntax.ExtGlob:
			e.unknown(errors.New("only words, ranges, seq and arrays are known in advance"))
		}
		return !e.stopped
	})
	if braces > MaxNesting {
		e.stop(ErrTooDeep)
	}
}

func hasOperator(p *syntax.ParamExp) bool {
	return p.Repl != nil || p.Exp != nil || p.Slice != nil || p.Names != 0 || p.Excl && p.Index == nil
}

// Get is for package expand, which also asks for IFS and PWD where the word does not name them.
func (e *expansion) Get(name string) expand.Variable {
	v, assigned := e.scope.variable(name)
	process := e.scope.process
	switch {
	case name == "IFS" && (!assigned || !IsKnown(v.Str)):
		return stringVariable(usualIFS)
	case name == "PWD" && process == nil:
		return stringVariable(Unknown)
	case name == "PWD":
		return stringVariable(process.dir)
	case v.Set, assigned && process != nil:
	case name == "HOME":
		v = stringVariable(e.scope.home())
	case process == nil:
		v = stringVariable(Unknown)
	case slices.Contains(e.defaulted, name):
		v = inheritedOrUnset(name)
	case strings.HasPrefix(name, "HOME "): // ~user, which the library then looks up itself
	default:
		v = stringVariable(process.inherited(name))
	}
	if !IsKnown(v.Str) {
		e.unknown(fmt.Errorf("$%s has no literal value in the set-up above", name))
	}
	size := len(v.Str)
	for _, element := range v.List {
		size += len(element) + 1
	}
	if !e.spend(size) {
		return expand.Variable{}
	}
	return v
}

// Each is for package expand, which needs it only for ${!prefix*}.
func (e *expansion) Each(func(string, expand.Variable) bool) {
	e.stop(errors.New("the names of variables are not known in advance"))
}

// substitute writes the output of $(...), which is known only for seq, as the values of a loop need it.
func (e *expansion) substitute(out io.Writer, c *syntax.CmdSubst) error {
	numbers, err := e.seqOutput(c)
	output := strings.Join(numbers, "\n")
	if err != nil {
		e.unknown(err)
		output = Unknown
	}
	if !e.spend(len(output)) {
		return e.err
	}
	_, err = io.WriteString(out, output)
	return err
}

func (e *expansion) seqOutput(c *syntax.CmdSubst) ([]string, error) {
	if e.scope.process != nil || len(c.Stmts) != 1 || ArgAt(Args(c.Stmts[0]), 0) != "seq" || len(c.Stmts[0].Redirs) > 0 {
		return nil, errors.New("of commands, only the output of seq is known in advance")
	}
	args, err := e.scope.Fields(Args(c.Stmts[0])[1:], 4)
	if err != nil {
		return nil, err
	}
	return seqNumbers(args, e.limit)
}
