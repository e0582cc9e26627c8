package launcher

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
)

// A Call is one call of a launcher.
type Call struct {
	*launcher
	Within Box // the container in which it runs

	scope         *shell.Scope
	files         *Files
	args          []argument // of the whole command, wrappers included
	program, head int        // in args: its name, and the last word before its flags
	end           int        // in args: the script or the image, after its flags
	flags         []flag
	settings      map[string]string // the last value of each flag, and what has been learned
	unread        string            // what may hold further settings, and cannot be read
	warnings      []string
}

// An argument is one of the values that a word of the command expands to.
type argument struct {
	value string // may hold shell.Unknown
	word  *syntax.Word
	alone bool // the word gives no other
}

// isTyped reports whether the argument is a word of its own that does not start with an expansion.
func (a argument) isTyped() bool {
	prefix, whole := shell.WordPrefix(a.word)
	return a.alone && (whole || prefix != "")
}

// mayBeFlags reports whether the argument is wholly unknown, and could be several.
func (a argument) mayBeFlags() bool {
	if strings.Trim(a.value, shell.Unknown) != "" || a.value == "" {
		return false
	}
	quoted, ok := a.word.Parts[0].(*syntax.DblQuoted)
	if !ok || !a.alone || len(quoted.Parts) == 0 {
		return true
	}
	p, ok := quoted.Parts[0].(*syntax.ParamExp)
	return ok && (p.Index != nil || p.Param != nil && p.Param.Value == "@")
}

// hasHiddenFlags reports whether only running the call would show all its flags.
func (c *Call) hasHiddenFlags() bool {
	return slices.ContainsFunc(c.args[c.head:c.end], argument.mayBeFlags)
}

// A flag is one of a launcher's own, with its value.
type flag struct {
	name, value string // the name is as it was typed
	first, last int    // in args; the same for --name=value
}

func (f flag) String() string { return f.name + "=" + f.value }

// Find returns the launchers that a command calls: none, one, or a container and those in it.
// The scope is that of the command, and within is the container that it runs in.
func Find(command *syntax.CallExpr, scope *shell.Scope, within Box, files *Files) (calls []*Call) {
	var args []argument
	var values []string
	for _, word := range command.Args {
		fields := scope.PartialFields(word)
		for _, value := range fields {
			args = append(args, argument{value, word, len(fields) == 1})
		}
		values = append(values, fields...)
	}
	scope = scope.Guess()
	scope.FollowAssigns(command.Assigns)

	for from := 0; from < len(args); {
		row, program, head := locate(values[from:])
		if row == nil && from > 0 {
			from-- // back to the image
			row = rowOfImage(values[from])
		}
		if row == nil {
			break
		}
		c := &Call{launcher: row, Within: within, scope: scope, files: files, args: args, program: from + program, head: from + head}
		c.readFlags()
		if c.learn != nil {
			c.learn(c)
		}
		calls = append(calls, c)
		if c.box == NoBox {
			break
		}
		within = max(within, c.box)
		from = c.commandAt(values)
	}
	return calls
}

// commandAt returns where a container's command starts, among the values of its arguments.
//
// That is after the image. But a variable whose value is not known may be the image as well as flags,
// as in `apptainer exec $IMAGE torchrun`. It was the image if a launcher follows it, unless a
// program follows that in turn: `docker run $FLAGS deepspeed python` names an image after its launcher.
func (c *Call) commandAt(values []string) int {
	next := c.end + 1
	if next >= len(values) || !c.args[c.end-1].mayBeFlags() {
		return next
	}
	name := path.Base(values[next])
	if Knows(name) || Shells[name] || Wrappers[name] || strings.HasPrefix(name, "python") {
		return next
	}
	if row, _, _ := locate(values[c.end:]); row == nil {
		return next
	}
	return c.end
}

var (
	// The word after a flag that is not known as a switch is its value, unless it matches one of these.
	noValue          = regexp.MustCompilePOSIX(`^--|[.]py$`)
	noContainerValue = regexp.MustCompilePOSIX(`^--`)
)

func (l *launcher) noValue() *regexp.Regexp {
	if l.box != NoBox {
		return noContainerValue
	}
	return noValue
}

// readFlags reads the launcher's own arguments. The bash of mendHelper follows the same rules.
func (c *Call) readFlags() {
	c.settings = map[string]string{}
	for c.end = c.head + 1; c.end < len(c.args); c.end++ {
		arg := c.args[c.end]
		name, value, attached := strings.Cut(arg.value, "=")
		isFlag := strings.HasPrefix(name, "-") && name != "--"
		switch {
		case arg.mayBeFlags():
			if !c.anywhere && c.end+1 < len(c.args) {
				c.unread = "a variable or $(...) among the flags of " + c.Name()
			}
			continue
		case !isFlag && !c.anywhere:
			return
		}

		f := flag{name, value, c.end, c.end}
		if isFlag && !attached && c.takesValue(name) {
			c.end++
			f.last = c.end
			f.value = c.args[c.end].value
		}
		c.flags = append(c.flags, f)
		c.settings[settingName(name)] = f.value
	}
}

// takesValue reports whether the argument after the current one is that flag's value.
func (c *Call) takesValue(name string) bool {
	if c.end+1 == len(c.args) || c.switches != nil && c.switches.MatchString(name) {
		return false
	}
	return !c.noValue().MatchString(c.args[c.end+1].value)
}

// settingName returns a name as the table spells it. Hydra allows a + before a key.
func settingName(name string) string {
	name = strings.TrimLeft(name, "+")
	rest := strings.TrimLeft(name, "-")
	return name[:len(name)-len(rest)] + strings.ReplaceAll(rest, "-", "_")
}

// setting returns the first of a list of settings that the call has, with its value. The name is "" if it has none.
func (c *Call) setting(names string) (name, value string) {
	for name := range strings.FieldsSeq(names) {
		value, ok := c.settings[name]
		if variable, isVariable := strings.CutPrefix(name, "$"); isVariable {
			name = variable
			value, ok = c.variable(variable)
		}
		if ok {
			return name, value
		}
	}
	return "", ""
}

func (c *Call) has(names string) bool {
	name, _ := c.setting(names)
	return name != ""
}

// variable returns a variable that the task sets: among a wrapper's arguments, before the command, or earlier.
func (c *Call) variable(name string) (value string, set bool) {
	for _, arg := range slices.Backward(c.args[:c.program]) {
		if value, ok := strings.CutPrefix(arg.value, name+"="); ok {
			return value, true
		}
	}
	return c.scope.Value(name)
}

// Name returns the launcher's program or module.
func (c *Call) Name() string { return path.Base(c.args[c.program].value) }
