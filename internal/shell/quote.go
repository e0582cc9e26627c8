package shell

import (
	"strings"
	"unicode"

	"gpuqueue/internal/text"
)

// NeedsNoQuotes reports whether s means itself as an argument, in quotes or not.
func NeedsNoQuotes(s string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-+./:,=@%", r)
	})
}

// Word writes s as one bash word on one line.
func Word(s string) string {
	if NeedsNoQuotes(s) {
		return s
	}
	return text.Quote(strings.ReplaceAll(s, "\x00", ""))
}

// SingleQuote writes words for bash, always in quotes, so that no later edit takes them for code.
func SingleQuote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
