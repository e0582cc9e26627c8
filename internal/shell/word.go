package shell

import (
	"fmt"
	"path"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/text"
)

// WordPrefix returns a word's value up to its first expansion, and whether that is all of it.
func WordPrefix(w *syntax.Word) (value string, whole bool) {
	if lit := w.Lit(); lit != "" && !strings.Contains(lit, `\`) {
		return lit, true
	}
	var b strings.Builder
	for _, part := range w.Parts {
		switch part := part.(type) {
		case *syntax.Lit:
			unescape(&b, part.Value, "")
		case *syntax.SglQuoted:
			value := part.Value
			if part.Dollar {
				value, _, _ = expand.Format(&expand.Config{}, value, nil) // only arguments can make it fail
			}
			b.WriteString(value)
		case *syntax.DblQuoted:
			for _, inner := range part.Parts {
				lit, ok := inner.(*syntax.Lit)
				if !ok {
					return b.String(), false
				}
				unescape(&b, lit.Value, "\"\\$`")
			}
		default:
			return b.String(), false
		}
	}
	return b.String(), true
}

// unescape writes s without the backslashes that stand before one of special, or before anything if that is empty.
func unescape(b *strings.Builder, s, special string) {
	for i := 0; i < len(s); i++ {
		if s[i] == '\\' && i+1 < len(s) && (special == "" || strings.IndexByte(special, s[i+1]) >= 0) {
			i++
		}
		b.WriteByte(s[i])
	}
}

// ArgAt returns the value of args[i], or "" if it is missing or not known before it runs.
func ArgAt(args []*syntax.Word, i int) string {
	if i < len(args) {
		if value, whole := WordPrefix(args[i]); whole {
			return value
		}
	}
	return ""
}

// ProgramName returns the last part of a command's path, also where the rest is a variable.
func ProgramName(w *syntax.Word) string {
	if value, whole := WordPrefix(w); whole {
		return path.Base(value)
	}
	last := w.Parts[len(w.Parts)-1]
	if quoted, ok := last.(*syntax.DblQuoted); ok && len(quoted.Parts) > 0 {
		last = quoted.Parts[len(quoted.Parts)-1]
	}
	if lit, ok := last.(*syntax.Lit); ok && strings.Contains(lit.Value, "/") {
		return path.Base(lit.Value)
	}
	return ""
}

// WordSet makes a set of the words in a list.
func WordSet(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// WalkUnquoted visits the literal text of words that is outside quotes and heredocs.
func (b *Code) WalkUnquoted(visit func(lit *syntax.Lit, opensWord bool)) {
	b.Walk(func(n syntax.Node) bool { return visitUnquoted(n, visit) })
}

func visitUnquoted(n syntax.Node, visit func(*syntax.Lit, bool)) bool {
	inner := func(n syntax.Node) bool { return visitUnquoted(n, visit) }
	switch n := n.(type) {
	case *syntax.Redirect:
		if n.Op != syntax.Hdoc && n.Op != syntax.DashHdoc {
			syntax.Walk(n.Word, inner)
		}
		return false
	case *syntax.ParamExp:
		return false
	case *syntax.Word:
		for i, part := range n.Parts {
			if lit, ok := part.(*syntax.Lit); ok {
				visit(lit, i == 0)
			}
		}
	}
	return true
}

// CheckAssignment objects to text that is not NAME=value.
func CheckAssignment(assignment string) error {
	if name, _, ok := strings.Cut(assignment, "="); !ok || !syntax.ValidName(name) {
		return fmt.Errorf("%q sets no variable; write NAME=value", text.Clip(assignment, 40))
	}
	return nil
}

// SimpleWords appends to words those of a command that has only the simplest
// kinds: bare text, and quotes in which nothing expands. It reports false for
// any other code, which needs the parser. Patterns, ~ and braces stay as typed.
func SimpleWords(words []string, code string) (_ []string, ok bool) {
	if code == "" || len(code) > MaxBytes {
		return nil, false
	}
	var word string
	start := 0 // of the text that is not yet in word
	var quote byte
	for i := range len(code) {
		switch c := code[i]; {
		case c < ' ' || c > '~':
			return nil, false
		case c == quote:
			word += code[start:i]
			start = i + 1
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			word += code[start:i]
			start = i + 1
			quote = c
		case quote == '\'':
		case quote == '"':
			if strings.IndexByte("\\$`{", c) >= 0 {
				return nil, false
			}
		case c == ' ':
			if i > 0 && code[i-1] != ' ' {
				words = append(words, word+code[start:i])
			}
			word = ""
			start = i + 1
		case !bareBytes[c]:
			return nil, false
		}
	}
	return append(words, word+code[start:]), quote == 0
}

// bareBytes may stand outside quotes in a simple word.
var bareBytes = func() (allowed [128]bool) {
	for c := range allowed {
		allowed[c] = NeedsNoQuotes(string(rune(c))) || strings.ContainsRune("*?~{}", rune(c))
	}
	return allowed
}()
