package shell

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Changes are what some code may do to its shell, if all of it runs.
type Changes struct {
	Variables   []string // those that it assigns or unsets
	Dir         bool
	Environment bool // it runs code that we cannot see, which may change any inherited variable
	Programs    bool // a name may be a command afterwards that was none before
}

var (
	dirCommands         = WordSet("cd pushd popd")
	environmentCommands = WordSet("source . eval module conda")
	// programWords may stand anywhere in a command, as in `pyenv activate` and `spack load`.
	programWords = WordSet("source . eval module ml alias workon activate load")
)

// ChangesOf returns what code may change. It errs towards yes.
func ChangesOf(code string) Changes {
	if name, _, assigns := strings.Cut(code, "="); assigns && name != "PATH" && NeedsNoQuotes(code) && syntax.ValidName(name) {
		return Changes{Variables: []string{name}} // a loop sets a million of these
	}
	b, err := Parse(code)
	if err != nil {
		return Changes{Dir: true, Environment: true, Programs: true}
	}
	c, _ := findChanges(&syntax.Stmt{Cmd: &syntax.Block{Stmts: b.Stmts}})
	return c
}

// VariablesOf returns those that some statements may change.
func VariablesOf(stmts []*syntax.Stmt) []string {
	c, _ := findChanges(&syntax.Stmt{Cmd: &syntax.Block{Stmts: stmts}})
	return c.Variables
}

// findChanges also lists the commands that the statement calls, any of which may be a function.
func findChanges(stmt *syntax.Stmt) (c Changes, calls []string) {
	syntax.Walk(stmt, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.DeclClause:
			c.Variables = append(c.Variables, assignedBy(n.Args)...)
		case *syntax.WordIter:
			c.Variables = append(c.Variables, n.Name.Value)
		case *syntax.FuncDecl:
			c.Programs = true
		case *syntax.CallExpr:
			if len(n.Args) == 0 { // before a command, they hold only for that
				c.Variables = append(c.Variables, assignedBy(n.Assigns)...)
			}
			name := ArgAt(n.Args, 0)
			if name == "builtin" || name == "command" {
				name = ArgAt(n.Args, 1)
			}
			calls = append(calls, name)
			c.Dir = c.Dir || dirCommands[name]
			c.Environment = c.Environment || environmentCommands[name]
			c.Variables = append(c.Variables, unsetBy(n.Args)...)
			c.Variables = append(c.Variables, SetBy(n.Args)...)
			for i := range n.Args {
				c.Programs = c.Programs || programWords[ArgAt(n.Args, i)]
			}
		case *syntax.LetClause:
			c.Variables = append(c.Variables, quotedTargets(n)...)
		default:
			if name := cmp.Or(AssignedIn(n), DefaultedIn(n)); name != "" {
				c.Variables = append(c.Variables, name)
			}
		}
		return true
	})
	c.Programs = c.Programs || slices.Contains(c.Variables, "PATH")
	return c, calls
}

var firstName = regexp.MustCompile(`[A-Za-z_]\w*`)

// quotedTargets returns the variables of `let "n = n + 1"`, which the parser leaves as text.
func quotedTargets(c *syntax.LetClause) (names []string) {
	for _, x := range c.Exprs {
		if word, ok := x.(*syntax.Word); ok {
			text, _ := WordPrefix(word)
			names = append(names, firstName.FindString(text))
		}
	}
	return names
}

func assignedBy(assigns []*syntax.Assign) (names []string) {
	for _, a := range assigns {
		if a.Name != nil {
			names = append(names, a.Name.Value)
			continue
		}
		prefix, _ := WordPrefix(a.Value) // as in export "A=1"
		if name, _, ok := strings.Cut(prefix, "="); ok {
			names = append(names, name)
		}
	}
	return names
}

// unsetBy returns the variables that a call of unset names, and nil for any other command.
func unsetBy(args []*syntax.Word) (names []string) {
	if ArgAt(args, 0) != "unset" || ArgAt(args, 1) == "-f" {
		return nil
	}
	for i := 1; i < len(args); i++ {
		if name := ArgAt(args, i); syntax.ValidName(name) {
			names = append(names, name)
		}
	}
	return names
}
