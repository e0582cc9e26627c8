package task

import (
	"cmp"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"gpuqueue/internal/shell"
	"gpuqueue/internal/text"
)

// LoneReturn is the problem of a line that holds a carriage return.
const LoneReturn = "a carriage return stands inside the line; save the file with LF or CRLF line ends"

// LineProblem names what is wrong with a command that bash would take, but not as its writer meant.
func LineProblem(code string) string {
	switch {
	case strings.HasPrefix(code, "-"):
		return `the line starts with -, so it is no command; join it to the line above with a \, or name the file .yaml if it is a YAML list`
	case strings.HasPrefix(code, "```"):
		return "the line is a Markdown fence; remove it"
	case strings.HasPrefix(code, "$ ") || strings.HasPrefix(code, "% ") || strings.HasPrefix(code, ">>> "):
		return "the line starts with a prompt; remove its first word"
	case strings.Contains(code, "\r"):
		return LoneReturn
	case strings.Contains(code, "\x00"):
		return "the line holds a NUL byte; remove it, or save the file as UTF-8"
	}
	return ""
}

// strayFlag names a line within a block that starts with a flag. The command above it would run without its arguments.
func strayFlag(b *shell.Code) (problem string) {
	b.Walk(func(n syntax.Node) bool {
		if call, ok := n.(*syntax.CallExpr); ok && strings.HasPrefix(shell.ArgAt(call.Args, 0), "-") {
			problem = fmt.Sprintf(`bash would run %s as a command; end the line above with a \, or indent all lines alike under YAML's >`, text.Clip(shell.ArgAt(call.Args, 0), 40))
		}
		return problem == ""
	})
	return problem
}

// pastedText names a character outside quotes that looks like shell syntax and is not.
func pastedText(b *shell.Code) (problem string) {
	if !strings.ContainsFunc(b.Text, func(r rune) bool { return r > '~' || r == '#' || r < ' ' && r != '\n' && r != '\t' }) {
		return ""
	}
	b.WalkUnquoted(func(lit *syntax.Lit, opensWord bool) {
		previous := rune(0)
		if opensWord {
			previous = ' '
		}
		for i, r := range lit.Value {
			if problem == "" && previous != '\\' {
				problem = pastedRune(r, lit.Value[i+utf8.RuneLen(r):], previous)
			}
			previous = r
		}
	})
	return problem
}

func pastedRune(r rune, rest string, previous rune) string {
	next, _ := utf8.DecodeRuneInString(rest)
	switch {
	case r == '#' && strings.EqualFold(rest, "gq"):
		return "#gq is joined to the word before it; put a space between them"
	case r == '＃' && previous == ' ':
		return "＃ is a full-width sign, so it starts no comment; type a plain #"
	case strings.ContainsRune("“”‘’„", r) && (previous == ' ' || previous == '='):
		return fmt.Sprintf("%c is a typographic quote, which bash reads as a letter; type a plain \" or '", r)
	case strings.ContainsRune("–—−‑", r) && (previous == ' ' || previous == '-') && (next == '-' || next < utf8.RuneSelf && next > ' '):
		return fmt.Sprintf("%c is a typographic dash, so this is no flag; type - or --", r)
	case r != '\n' && r != '\t' && r != ' ' && (shell.IsInvisible(r) || unicode.IsControl(r)):
		return invisibleProblem(r)
	}
	return ""
}

func invisibleProblem(r rune) string {
	return fmt.Sprintf("the command holds the invisible character %U, which bash reads as a letter; remove it or type a plain space", r)
}

// syntaxProblem explains a fault in the syntax by an invisible character, if the code is valid without such.
func syntaxProblem(code string, fault error) string {
	found := rune(0)
	plain := strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf || !shell.IsInvisible(r) {
			return r
		}
		found = cmp.Or(found, r)
		return ' '
	}, code)
	if found == 0 {
		return fault.Error()
	}
	if _, err := shell.Parse(plain); err != nil {
		return fault.Error()
	}
	return invisibleProblem(found)
}
