package shell

import (
	"strings"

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
