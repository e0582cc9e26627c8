package document

import (
	"bytes"
	"strings"
)

// Terminated ends text with a newline, unless it is empty or has one.
func Terminated(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

// WholeLines returns data up to its last newline.
func WholeLines(data []byte) []byte { return data[:bytes.LastIndexByte(data, '\n')+1] }

// DropLines cuts n lines off the end of data, which ends in a newline.
func DropLines(data []byte, n int) []byte {
	for ; n > 0 && len(data) > 0; n-- {
		data = WholeLines(data[:len(data)-1])
	}
	return data
}

// StartsNext reports whether a piece begins a YAML entry or a comment that is no deeper than the entry above it.
func StartsNext(piece []byte, above string) bool {
	content := bytes.TrimLeft(piece, " ")
	return len(content) > 0 && (content[0] == '-' || content[0] == '#') &&
		len(piece)-len(content) <= len(above)-len(strings.TrimLeft(above, " "))
}

// LinesOf returns the set of a text's lines, without the space around them.
func LinesOf(text string) map[string]bool {
	lines := map[string]bool{}
	for line := range strings.Lines(text) {
		lines[strings.TrimSpace(line)] = true
	}
	return lines
}

// WithoutLines returns text without the lines that are in a set from LinesOf.
func WithoutLines(text string, lines map[string]bool) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if !lines[strings.TrimSpace(line)] {
			b.WriteString(line)
		}
	}
	return b.String()
}
