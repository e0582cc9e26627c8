package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// A setter is a builtin that puts its result in variables.
type setter struct {
	valued   string // the letters of its flags that take a value
	naming   byte   // the one whose value is a variable
	operands bool   // its other arguments name variables
	standard string // the variable that it sets if none is named
}

var setters = map[string]setter{
	"read":      {"adinNptu", 'a', true, "REPLY"},
	"mapfile":   {"dnOsuCc", 0, true, "MAPFILE"},
	"readarray": {"dnOsuCc", 0, true, "MAPFILE"},
	"printf":    {"v", 'v', false, ""},
	"getopts":   {"", 0, true, "OPTARG"},
}

// SetBy returns the variables that a call of read, mapfile, printf -v or getopts sets, and nil for any other command.
func SetBy(args []*syntax.Word) []string {
	names, _ := readSetter(args)
	return names
}

// readSetter also returns the letters of the call's flags.
func readSetter(args []*syntax.Word) (names []string, flags string) {
	builtin, ok := setters[ArgAt(args, 0)]
	if !ok {
		return nil, ""
	}
	i := 1
	for ; strings.HasPrefix(ArgAt(args, i), "-"); i++ {
		letters := ArgAt(args, i)[1:]
		at := strings.IndexAny(letters, builtin.valued)
		if at < 0 {
			flags += letters
			continue
		}
		flags += letters[:at+1]
		value := letters[at+1:]
		if value == "" {
			i++
			value = ArgAt(args, i)
		}
		if letters[at] == builtin.naming {
			names = append(names, value)
		}
	}
	for ; builtin.operands && i < len(args); i++ {
		names = append(names, ArgAt(args, i))
	}
	if builtin.standard != "" && (len(names) == 0 || builtin.standard == "OPTARG") {
		names = append(names, builtin.standard)
	}
	return names, flags
}

// DefaultedIn returns the variable that ${NAME:=value} or ${NAME=value} assigns, or "" for any other node.
func DefaultedIn(n syntax.Node) string {
	p, ok := n.(*syntax.ParamExp)
	if !ok || p.Param == nil || p.Exp == nil || p.Exp.Op != syntax.AssignUnset && p.Exp.Op != syntax.AssignUnsetOrNull {
		return ""
	}
	return p.Param.Value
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
