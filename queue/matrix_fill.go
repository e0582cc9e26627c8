package queue

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

var (
	placeholder = regexp.MustCompile(`\{[A-Za-z_][\w-]*(?:\.[\w-]+)*\}`)

	inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	inDollarQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	inHeredoc      = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)

func isLaunchPlaceholder(name string) bool { return name == "gpu" || name == "id" }

// A quoting says how a value must be written to arrive as typed.
type quoting uint8

const (
	atText quoting = iota // no shell reads it
	atWord
	atSingle
	atDouble
	atDollar
	atHeredoc
	atRawHeredoc
	atOther // backticks, arithmetic, ${...}: only values that need no quotes
)

// A slot is a placeholder in a template.
type slot struct {
	span
	name      string
	axis      int // -1 if the matrix has no such key
	quoting   quoting
	afterName bool // it follows $NAME, which the value must not lengthen
}

type template struct {
	text  string
	slots []slot
}

// findSlots lists what looks like a placeholder. ${lr} and \{lr} do not.
func findSlots(s string, quoting quoting) (slots []slot) {
	if !strings.Contains(s, "{") {
		return nil
	}
	for _, m := range placeholder.FindAllStringIndex(s, -1) {
		if before := s[:m[0]]; !strings.HasSuffix(before, "$") && (len(before)-len(strings.TrimRight(before, `\`)))%2 == 0 {
			slots = append(slots, slot{span: span{m[0], m[1]}, name: s[m[0]+1 : m[1]-1], quoting: quoting})
		}
	}
	return slots
}

// findBashSlots is findSlots for bash code. It parses the code with a name of the same length in each slot.
func findBashSlots(code string) []slot {
	slots := findSlots(code, atWord)
	if slots == nil {
		return nil
	}
	masked := []byte(code)
	for _, s := range slots {
		copy(masked[s.start:], strings.Repeat("_", s.end-s.start))
	}
	file, err := parseWithComments(string(masked))
	if err != nil {
		return slots // the command is refused whatever is put into it
	}
	// Inner nodes are visited later, so they have the last word, except within backticks.
	within := func(n syntax.Node) []slot {
		from := sort.Search(len(slots), func(i int) bool { return slots[i].start >= offset(n.Pos()) })
		to := sort.Search(len(slots), func(i int) bool { return slots[i].start >= offset(n.End()) })
		return slots[from:max(from, to)]
	}
	mark := func(n syntax.Node, p quoting) {
		for i, inside := 0, within(n); i < len(inside); i++ {
			inside[i].quoting = p
		}
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.SglQuoted:
			if mark(n, atSingle); n.Dollar {
				mark(n, atDollar)
			}
		case *syntax.DblQuoted:
			mark(n, atDouble)
		case *syntax.CmdSubst:
			if mark(n, atWord); n.Backquotes {
				mark(n, atOther)
				return false
			}
		case *syntax.ParamExp:
			if inside := within(n); n.Short && len(inside) > 0 {
				inside[0].afterName = true
			} else {
				mark(n, atOther)
			}
			return false
		case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.Comment:
			mark(n, atOther)
			return false
		case *syntax.Redirect:
			if n.Hdoc != nil {
				if mark(n.Hdoc, atHeredoc); n.Word.Lit() == "" || strings.Contains(n.Word.Lit(), `\`) {
					mark(n.Hdoc, atRawHeredoc)
				}
			}
		}
		return true
	})
	return slots
}

// firstPlaceholder returns the name in the first unquoted {name} that nothing will fill in, or "".
func firstPlaceholder(command string) string {
	if !slices.ContainsFunc(findSlots(command, atWord), func(s slot) bool { return !isLaunchPlaceholder(s.name) }) {
		return ""
	}
	for _, s := range findBashSlots(command) {
		if s.quoting == atWord && !isLaunchPlaceholder(s.name) {
			return s.name
		}
	}
	return ""
}

// fill writes the template out with one combination's values.
func (t template) fill(values []string) (string, error) {
	if len(t.slots) == 0 {
		return t.text, nil
	}
	var b strings.Builder
	b.Grow(len(t.text))
	from := 0
	for _, s := range t.slots {
		value, after := values[s.axis], t.text[s.end:]
		switch s.quoting {
		case atWord:
			// Before < or >, a bare number would name a file descriptor.
			if !needsNoQuotes(value) || s.afterName || strings.HasPrefix(after, ">") || strings.HasPrefix(after, "<") {
				value = "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
			}
		case atSingle:
			value = strings.ReplaceAll(value, "'", `'\''`)
		case atDouble:
			if value = inDoubleQuotes.Replace(value); s.afterName {
				value = `""` + value
			}
		case atDollar:
			value = inDollarQuotes.Replace(value)
		case atHeredoc, atRawHeredoc:
			if s.afterName || strings.Contains(value, "\n") {
				return "", fmt.Errorf("{%s} cannot stand in a heredoc right after a $NAME or with a line break in its value; pass it through env", s.name)
			} else if s.quoting == atHeredoc {
				value = inHeredoc.Replace(value)
			}
		case atOther:
			if !needsNoQuotes(value) {
				return "", fmt.Errorf("the value %q cannot be quoted where {%s} stands; move it out of the backticks, ${ }, (( )) or comment", clip(value), s.name)
			}
		}
		b.WriteString(t.text[from:s.start])
		b.WriteString(value)
		from = s.end
	}
	b.WriteString(t.text[from:])
	return b.String(), nil
}

// A sweep is an entry with a matrix, ready to be filled in many times.
type sweep struct {
	axes     []axis
	index    map[string]int
	used     []bool
	hidden   []int // the axes that only set-up and options use
	unknown  []slot
	warnings []string

	run    template
	fixed  *setup     // the set-up above the first line with a placeholder
	setup  []template // that line and the rest
	layers [2][]setting
	values map[setting]template // the settings that hold placeholders
	base   *Options             // all of the options, if none does
	dir    string
}

func (f *yamlFile) newSweep(e *yamlEntry) (s *sweep, err error) {
	s = &sweep{axes: e.matrix, index: map[string]int{}, used: make([]bool, len(e.matrix)), values: map[setting]template{}, base: NewOptions()}
	for i, a := range e.matrix {
		s.index[a.key] = i
	}
	s.run = s.compile(e.run, findBashSlots(e.run))
	shown := slices.Clone(s.used)
	lines := e.setup
	if s.layers[1] = e.settings; f.defaults != nil {
		if err := f.grow(8 * f.defaults.size()); err != nil {
			return nil, err
		}
		if s.layers[0] = f.defaults.settings; !e.ownSetupOnly {
			lines = slices.Concat(f.defaults.setup, lines)
		}
	}
	for _, line := range lines {
		if t := s.compile(line, findBashSlots(line)); t.slots != nil || s.setup != nil {
			s.setup = append(s.setup, t)
		} else if s.fixed, err = stackSetup(s.fixed, []string{line}); err != nil {
			return nil, err
		}
	}
	for _, option := range slices.Concat(s.layers[:]...) {
		slots := findSlots(option.value, atText)
		switch option.key {
		case "sbatch":
			slots = findBashSlots(option.value)
		case "dir":
			s.dir = option.value
		}
		if t := s.compile(option.value, slots); t.slots != nil {
			s.values[option] = t
		}
	}
	for i := range s.axes {
		if s.used[i] && !shown[i] {
			s.hidden = append(s.hidden, i)
		}
	}
	if len(s.values) == 0 {
		if s.base, err = applySettings(f.base, e.settings, nil); err != nil {
			return nil, err
		}
	}
	return s, s.checkNames()
}

func (e *yamlEntry) size() (bytes int) {
	for _, s := range e.settings {
		bytes += len(s.key) + len(s.value)
	}
	for _, line := range e.setup {
		bytes += len(line) + 1
	}
	return bytes
}

// compile keeps the slots that the matrix fills.
func (s *sweep) compile(text string, slots []slot) template {
	t := template{text: text}
	for _, slot := range slots {
		if axis, ok := s.index[slot.name]; ok {
			slot.axis, s.used[axis] = axis, true
			t.slots = append(t.slots, slot)
		} else if !isLaunchPlaceholder(slot.name) {
			s.unknown = append(s.unknown, slot)
		}
	}
	return t
}

// checkNames looks for misspelt placeholders. Braces within quotes may be awk's
// or Python's, so they count only when they resemble a key that nothing uses.
func (s *sweep) checkNames() error {
	const most = 20 // of each, since every pair is compared
	var keys, unused []string
	for i, a := range s.axes {
		if len(keys) < most {
			keys = append(keys, a.key)
		}
		if !s.used[i] && len(unused) < most {
			unused = append(unused, a.key)
		}
	}
	for i, slot := range s.unknown {
		if slot.quoting == atWord || slot.quoting == atText && len(unused) > 0 || i < most && text.Suggest(slot.name, unused) != "" {
			hint := text.Suggest(slot.name, keys)
			if hint == "" {
				hint = "; add it, or put it in quotes if it is no placeholder"
			}
			return fmt.Errorf("{%s} is no key of the matrix%s", clip(slot.name), hint)
		} else if len(s.warnings) == 0 && (slot.quoting == atText || i < most && len(slot.name) > 2 && text.Suggest(slot.name, keys) != "") {
			s.warnings = append(s.warnings, fmt.Sprintf("{%s} is no key of the matrix and stays as it is", clip(slot.name)))
		}
	}
	for _, key := range unused {
		if regexp.MustCompile(`\$\{?` + regexp.QuoteMeta(key) + `\b|\{\s+` + regexp.QuoteMeta(key) + `\s*\}`).MatchString(s.run.text) {
			return fmt.Errorf("nothing uses the matrix key %s; write {%[1]s}, with no $ or spaces", clip(key))
		}
		s.warnings = append(s.warnings, fmt.Sprintf("nothing uses the matrix key %s, so its values only repeat the command; put {%[1]s} in it", clip(key)))
	}
	return nil
}

// size is about the most bytes of text that one task holds for itself.
func (s *sweep) size() (bytes int) {
	longest := make([]int, len(s.axes))
	for i, a := range s.axes {
		for _, value := range a.values {
			longest[i] = max(longest[i], len(value)+3*strings.Count(value, "'"))
		}
	}
	templates := append([]template{s.run}, s.setup...)
	for _, t := range s.values {
		templates = append(templates, t)
	}
	for _, t := range templates {
		bytes += len(t.text)
		for _, slot := range t.slots {
			bytes += longest[slot.axis] - (slot.end - slot.start)
		}
	}
	return bytes
}

// overhead is about what one task costs besides its text.
func (s *sweep) overhead() int {
	bytes := 160 + len(s.axes) + 32*len(s.setup)
	if settings := len(s.layers[0]) + len(s.layers[1]); len(s.values) > 0 {
		bytes += 240 + settings*max(16, settings)
	}
	return bytes
}

// tasks makes the task of one combination. One bad combination makes the whole entry invalid.
func (s *sweep) tasks(values []string, r *reader) ([]*Task, error) {
	var faults []error
	fill := func(t template) string {
		text, err := t.fill(values)
		if err != nil {
			faults = append(faults, err)
		}
		return text
	}
	var err error
	o, above := s.base, s.fixed
	for i := 0; i < len(s.layers) && len(s.values) > 0 && err == nil; i++ {
		o, err = applySettings(o, s.layers[i], func(option setting) string {
			if t, ok := s.values[option]; ok {
				return fill(t)
			}
			return option.value
		})
	}
	for i := 0; i < len(s.setup) && err == nil; i++ {
		above, err = stackSetup(above, []string{fill(s.setup[i])})
	}
	command := fill(s.run)
	if len(faults) > 0 {
		return nil, faults[0]
	} else if err != nil {
		return nil, err
	}
	tasks := commandTasks(command, o, above, r)
	if tasks[0].Problem != "" {
		return nil, errors.New(tasks[0].Problem)
	}
	var variant uint64 // a sum, since the order of the keys means nothing
	for _, i := range s.hidden {
		variant += hashWords(hashWords(0, s.axes[i].key), values[i])
	}
	for _, t := range tasks {
		t.variant = variant
	}
	return tasks, nil
}
