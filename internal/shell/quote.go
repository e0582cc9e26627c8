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

// Word writes s as one bash word on one line, in quotes only if it needs them.
func Word(s string) string {
	if NeedsNoQuotes(s) {
		return s
	}
	return Quote(s)
}

// Quote writes words for bash, always in quotes, so that no later edit takes them for code.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = text.Quote(strings.ReplaceAll(word, "\x00", ""))
	}
	return strings.Join(quoted, " ")
}
