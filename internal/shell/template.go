package shell

import (
	"fmt"
	"regexp"
	"sort"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

var (
	// Placeholder matches {name}.
	Placeholder = regexp.MustCompile(`\{[A-Za-z_][\w-]*(?:\.[\w-]+)*\}`)

	inSingleQuotes = strings.NewReplacer(`'`, `'\''`)
	inDoubleQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	inDollarQuotes = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
	inHeredoc      = strings.NewReplacer(`\`, `\\`, `$`, `\$`, "`", "\\`")
)

// A Quoting says how a value must be written to arrive as typed.
type Quoting uint8

// The places where a placeholder can stand.
const (
	AtText Quoting = iota // no shell reads it
	AtWord
	atSingle
	atDouble
	atDollar
	atHeredoc
	atRawHeredoc
	atOther // backticks, arithmetic, ${...}: only values that need no quotes
)

// A Slot is a placeholder in a template.
type Slot struct {
	Start, End int
	Name       string
	Index      int // which of Fill's values it takes
	Quoting    Quoting
	afterName  bool // it follows $NAME, which the value must not lengthen
}

// A Template is text with placeholders, such as {lr}.
type Template struct {
	Text  string
	Slots []Slot
}

// FindSlots lists what looks like a placeholder. ${lr} and \{lr} do not.
func FindSlots(s string, at Quoting) (slots []Slot) {
	if !strings.Contains(s, "{") {
		return nil
	}
	for _, m := range Placeholder.FindAllStringIndex(s, -1) {
		if before := s[:m[0]]; !strings.HasSuffix(before, "$") && (len(before)-len(strings.TrimRight(before, `\`)))%2 == 0 {
			slots = append(slots, Slot{Start: m[0], End: m[1], Name: s[m[0]+1 : m[1]-1], Quoting: at})
		}
	}
	return slots
}

// FindBashSlots is FindSlots for bash code. It parses the code with a name of the same length in each slot.
func FindBashSlots(code string) []Slot {
	slots := FindSlots(code, AtWord)
	if slots == nil {
		return nil
	}
	masked := []byte(code)
	for _, s := range slots {
		copy(masked[s.Start:], strings.Repeat("_", s.End-s.Start))
	}
	file, err := ParseWithComments(string(masked))
	if err != nil {
		return slots // the command is refused whatever is put into it
	}
	// Inner nodes are visited later, so they have the last word, except within backticks.
	within := func(n syntax.Node) []Slot {
		from := sort.Search(len(slots), func(i int) bool { return slots[i].Start >= Offset(n.Pos()) })
		to := sort.Search(len(slots), func(i int) bool { return slots[i].Start >= Offset(n.End()) })
		return slots[from:max(from, to)]
	}
	mark := func(n syntax.Node, p Quoting) {
		for i, inside := 0, within(n); i < len(inside); i++ {
			inside[i].Quoting = p
		}
	}
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.SglQuoted:
			mark(n, atSingle)
			if n.Dollar {
				mark(n, atDollar)
			}
		case *syntax.DblQuoted:
			mark(n, atDouble)
		case *syntax.CmdSubst:
			mark(n, AtWord)
			if n.Backquotes {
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
				mark(n.Hdoc, atHeredoc)
				if n.Word.Lit() == "" || strings.Contains(n.Word.Lit(), `\`) {
					mark(n.Hdoc, atRawHeredoc)
				}
			}
		}
		return true
	})
	return slots
}

// Fill writes the template out with one combination's values. The result is part of
// a task's identity, so it keeps its own way of Quoting: a line break stays one, unlike in Quote.
func (t Template) Fill(values []string) (string, error) {
	if len(t.Slots) == 0 {
		return t.Text, nil
	}
	var b strings.Builder
	b.Grow(len(t.Text))
	from := 0
	for _, s := range t.Slots {
		value, after := values[s.Index], t.Text[s.End:]
		switch s.Quoting {
		case AtWord:
			// Before < or >, a bare number would name a file descriptor.
			if !NeedsNoQuotes(value) || s.afterName || strings.HasPrefix(after, ">") || strings.HasPrefix(after, "<") {
				value = "'" + inSingleQuotes.Replace(value) + "'"
			}
		case atSingle:
			value = inSingleQuotes.Replace(value)
		case atDouble:
			value = inDoubleQuotes.Replace(value)
			if s.afterName {
				value = `""` + value
			}
		case atDollar:
			value = inDollarQuotes.Replace(value)
		case atHeredoc, atRawHeredoc:
			if s.afterName || strings.Contains(value, "\n") {
				return "", fmt.Errorf("{%s} cannot stand in a heredoc right after a $NAME or with a line break in its value; pass it through env", s.Name)
			} else if s.Quoting == atHeredoc {
				value = inHeredoc.Replace(value)
			}
		case atOther:
			if !NeedsNoQuotes(value) {
				return "", fmt.Errorf("the value %q cannot be quoted where {%s} stands; move it out of the backticks, ${ }, (( )) or comment", text.Clip(value, 40), s.Name)
			}
		}
		b.WriteString(t.Text[from:s.Start])
		b.WriteString(value)
		from = s.End
	}
	b.WriteString(t.Text[from:])
	return b.String(), nil
}
