package shell

import (
	"os"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// This file is the evaluator of set-up. It has one rule: a command is taken to
// succeed, since set-up that fails ends the task, but a test may go either way
// unless it compares known values.
// What surely runs is followed. What may or may not run makes Unknown all that
// it could change.

// maxValueBytes keeps values small, since each line could double one.
const maxValueBytes = 4 << 10

// FollowText is Follow for code that is not yet parsed. It passes over code that is not valid.
func (s *Scope) FollowText(code string) {
	if b, err := Parse(code); err == nil {
		s.Follow(b, b.Stmts...)
	}
}

// Follow applies to s what some statements of b do when they run in order.
func (s *Scope) Follow(b *Code, stmts ...*syntax.Stmt) {
	for _, stmt := range stmts {
		s.follow(b, stmt, false)
	}
}

// follow reports whether the statement surely succeeds. With mustSucceed the shell
// ends unless it does, so whatever comes later can count on its tests having passed.
func (s *Scope) follow(b *Code, stmt *syntax.Stmt, mustSucceed bool) (succeeds bool) {
	_, subshell := stmt.Cmd.(*syntax.Subshell)
	if subshell || stmt.Background || AsPipe(stmt) != nil {
		// Nothing leaves a subshell. But the words inside one are expanded in this scope too.
		s.forget(Changes{Variables: s.changesOf(stmt).Variables})
		return true
	}
	if IsTest(stmt) {
		return mustSucceed
	}
	switch c := stmt.Cmd.(type) {
	case *syntax.FuncDecl:
		s.define(b, c)
	case *syntax.DeclClause:
		s.FollowAssigns(c.Args)
	case *syntax.CallExpr:
		s.followCall(stmt, c)
	case *syntax.ArithmCmd:
		s.followArithmetic(stmt, c.X)
		return mustSucceed
	case *syntax.LetClause:
		s.followArithmetic(stmt, c.Exprs...)
		return mustSucceed
	case *syntax.IfClause, *syntax.CaseClause:
		if branch, known := (decider{s}).branchOf(c); known {
			s.Follow(b, branch...)
		} else {
			s.forget(s.changesOf(stmt))
		}
	case *syntax.Block:
		succeeds = true
		for i, inner := range c.Stmts {
			succeeds = s.follow(b, inner, mustSucceed && i == len(c.Stmts)-1)
		}
		return succeeds
	case *syntax.BinaryCmd:
		switch first := (decider{s}).decide(c.X); {
		case first == answerOf(c.Op == syntax.AndStmt):
			return s.follow(b, c.Y, mustSucceed)
		case first != eitherWay:
			return first == yes
		case c.Op == syntax.OrStmt && s.surelyAssigns(c.X):
			return s.follow(b, c.X, mustSucceed)
		case c.Op == syntax.OrStmt:
			return s.followOr(b, c) || mustSucceed
		}
		if s.follow(b, c.X, mustSucceed) {
			return s.follow(b, c.Y, mustSucceed)
		}
		s.forget(s.changesOf(c.Y))
		return false
	default:
		s.forget(s.changesOf(stmt))
	}
	return true
}

// surelyAssigns reports whether a statement is `test && N=1` with a test that is known to pass.
func (s *Scope) surelyAssigns(stmt *syntax.Stmt) bool {
	c, ok := stmt.Cmd.(*syntax.BinaryCmd)
	return ok && c.Op == syntax.AndStmt && CommandName(c.Y) == "=" && (decider{s}).decide(c.X) == yes
}

func (s *Scope) followArithmetic(stmt *syntax.Stmt, expressions ...syntax.ArithmExpr) {
	for _, x := range expressions {
		if _, err := s.calculate(x); err != nil {
			s.forget(s.changesOf(stmt))
			return
		}
	}
}

// followOr follows `x || y`, whose writer expects that x may fail.
func (s *Scope) followOr(b *Code, c *syntax.BinaryCmd) (succeeds bool) {
	if exits(c.Y) {
		return s.follow(b, c.X, true)
	}
	if _, chain := c.X.Cmd.(*syntax.BinaryCmd); chain {
		s.forget(s.changesOf(c.X))
	} else {
		s.follow(b, c.X, false) // as in `cd x || true`: if x is missing, so is all that is looked for in it
	}
	s.forget(s.changesOf(c.Y))
	return false
}

// exits reports whether a statement ends the shell. In set-up, so does return: it fails outside a function.
func exits(stmt *syntax.Stmt) bool {
	if block, ok := stmt.Cmd.(*syntax.Block); ok && len(block.Stmts) > 0 {
		return exits(block.Stmts[len(block.Stmts)-1])
	}
	name := ArgAt(Args(stmt), 0)
	return name == "exit" || name == "return"
}

func (s *Scope) forget(c Changes) {
	for _, name := range c.Variables {
		s.Assign(name, Unknown)
	}
	if s.process == nil {
		return
	}
	if c.Dir {
		s.process.forgetDir()
	}
	if c.Environment {
		s.process.sourced = true
	}
}

// changesOf also counts the variables and a cd within the functions that the statement calls.
func (s *Scope) changesOf(stmt *syntax.Stmt) Changes {
	var c Changes
	seen := map[*Function]bool{}
	for todo := []*syntax.Stmt{stmt}; len(todo) > 0; todo = todo[1:] {
		found, calls := findChanges(todo[0])
		if todo[0] == stmt {
			c = found
		} else {
			c.Variables = append(c.Variables, found.Variables...)
		}
		c.Dir = c.Dir || found.Dir
		for _, name := range calls {
			if f := s.Function(name); f != nil && !seen[f] {
				seen[f] = true
				todo = append(todo, f.Body)
			}
		}
	}
	return c
}

func (s *Scope) define(b *Code, c *syntax.FuncDecl) {
	if c.Name == nil {
		return
	}
	if s.functions == nil {
		s.functions = map[string]*Function{}
	}
	s.functions[c.Name.Value] = &Function{b, c.Body}
}

func (s *Scope) followCall(stmt *syntax.Stmt, call *syntax.CallExpr) {
	name := ArgAt(call.Args, 0)
	switch {
	case len(call.Args) == 0:
		s.FollowAssigns(call.Assigns)
	case name == "unset":
		for _, variable := range unsetBy(call.Args) {
			s.store(variable, expand.Variable{})
		}
	case name == ":":
		s.followDefaults(stmt)
	case name == "read":
		if !s.followRead(stmt, call) {
			s.forget(s.changesOf(stmt))
		}
	case s.process == nil:
		s.forget(s.changesOf(&syntax.Stmt{Cmd: call}))
	case name == "cd":
		s.process.cd(s.destination(call.Args, s.home()))
	case name == "pushd":
		s.process.pushd(s.destination(call.Args, Unknown))
	case name == "popd":
		s.process.popd()
	default:
		s.forget(s.changesOf(&syntax.Stmt{Cmd: call}))
	}
}

// destination returns the first argument of cd or pushd that is no flag.
func (s *Scope) destination(args []*syntax.Word, otherwise string) string {
	for _, word := range args[1:] {
		for _, field := range s.PartialFields(word) {
			if len(field) < 2 || field[0] != '-' {
				return field
			}
		}
	}
	return otherwise
}

func (s *Scope) home() string {
	if home, set := s.Value("HOME"); set {
		return home
	}
	return os.Getenv("HOME")
}

// FollowAssigns applies assignments, or the arguments of export and its like.
func (s *Scope) FollowAssigns(assigns []*syntax.Assign) {
	flagged := false // as by declare -i or -A, which change what a value means
	for _, a := range assigns {
		switch {
		case a.Name == nil:
			flagged = flagged || strings.Trim(a.Value.Lit(), "-agrx") != ""
		case a.Naked:
		case flagged || a.Index != nil:
			s.Assign(a.Name.Value, Unknown)
		case a.Array != nil:
			s.store(a.Name.Value, s.assignedArray(a))
		default:
			s.Assign(a.Name.Value, s.assignedString(a))
		}
	}
}

func (s *Scope) assignedString(a *syntax.Assign) string {
	value := s.partialLiteral(a.Value)
	if a.Append {
		old, _ := s.variable(a.Name.Value)
		if old.Kind != expand.String {
			return Unknown
		}
		value = old.Str + value
	}
	if len(value) > maxValueBytes {
		return Unknown
	}
	return value
}

func (s *Scope) assignedArray(a *syntax.Assign) expand.Variable {
	unknown := stringVariable(Unknown)
	var list []string
	if a.Append {
		old, _ := s.variable(a.Name.Value)
		if old.Kind != expand.Indexed || len(old.List) > MaxValues {
			return unknown
		}
		list = old.List
		if _, own := s.variables[a.Name.Value]; !own {
			list = slices.Clip(list) // the outer scope keeps its own
		}
	}
	var words []*syntax.Word
	for _, element := range a.Array.Elems {
		if element.Index != nil || element.Value == nil {
			return unknown
		}
		words = append(words, element.Value)
	}
	added, err := s.Fields(words, len(words)+10_000)
	if err != nil && s.guesses() {
		added = s.partialList(words)
	} else if err != nil {
		return unknown
	}
	return expand.Variable{Set: true, Kind: expand.Indexed, List: append(list, added...)}
}

// followDefaults follows a `:`. What the text has not set may be inherited, so only a guess takes its default.
func (s *Scope) followDefaults(stmt *syntax.Stmt) {
	syntax.Walk(stmt, func(n syntax.Node) bool {
		if name := DefaultedIn(n); name != "" {
			if value, _ := s.Value(name); value == "" {
				s.Assign(name, s.defaultOf(n.(*syntax.ParamExp)))
			}
		} else if name := AssignedIn(n); name != "" {
			s.Assign(name, Unknown)
		}
		return true
	})
}

func (s *Scope) defaultOf(p *syntax.ParamExp) string {
	if !s.guesses() {
		return Unknown
	}
	return s.partialLiteral(&syntax.Word{Parts: []syntax.WordPart{p}})
}

// followRead follows a plain `read ... <<< text`, and reports whether it could.
func (s *Scope) followRead(stmt *syntax.Stmt, call *syntax.CallExpr) bool {
	names, flags := readSetter(call.Args)
	if len(stmt.Redirs) != 1 || stmt.Redirs[0].Op != syntax.WordHdoc || strings.Trim(flags, "ra") != "" {
		return false
	}
	line, err := s.Literal(stmt.Redirs[0].Word)
	if err != nil || strings.ContainsAny(line, "\\\n") {
		return false
	}
	during := &Scope{Outer: s}
	during.FollowAssigns(call.Assigns)
	separators, set := during.Value("IFS")
	if !IsKnown(separators) {
		return false
	}
	config := newExpansion(during, 1000).config()
	fields := expand.ReadFields(config, line, -1, true)
	if set && strings.TrimSpace(separators) != "" && len(fields) != 1+countAny(line, separators) {
		return false // bash keeps empty fields, and package expand does not
	}

	if strings.Contains(flags, "a") {
		s.store(names[0], expand.Variable{Set: true, Kind: expand.Indexed, List: fields})
		return true
	}
	if slices.Contains(names, "REPLY") {
		return false
	}
	fields = append(expand.ReadFields(config, line, len(names), true), make([]string, len(names))...)
	for i, name := range names {
		s.Assign(name, fields[i])
	}
	return true
}

func countAny(s, letters string) (n int) {
	for _, r := range s {
		if strings.ContainsRune(letters, r) {
			n++
		}
	}
	return n
}
