package reading

import (
	"bytes"
	"strings"

	"gpuqueue/internal/text"
)

const escape = 0x1b

// appendPlain appends a line without its colours, cursor movements and links.
func appendPlain(plain, line []byte) []byte {
	for {
		before, after, found := bytes.Cut(line, []byte{escape})
		plain = append(plain, before...)
		if !found || len(after) == 0 {
			return plain
		}
		line = after[codeLength(after):]
	}
}

// codeLength is the length of an escape code, given what follows its first byte.
func codeLength(code []byte) int {
	end := 0
	switch code[0] {
	case '[':
		end = 1 + bytes.IndexFunc(code[1:], func(r rune) bool { return r >= '@' })
	case ']': // it ends with a bell, or with a second code
		end = bytes.IndexAny(code, "\a\\")
	case '(':
		end = 1
	}
	return min(max(end, 0)+1, len(code))
}

// longestQuote is the most characters that a Summary has of one line.
const longestQuote = 300

// shorten makes a line safe to print. It keeps both ends of a long one, since the useful words can come late.
func shorten(line []byte) string {
	safe := []rune(strings.TrimSpace(text.Line(string(line))))
	if len(safe) <= longestQuote {
		return string(safe)
	}
	const head = longestQuote * 3 / 5
	return string(safe[:head]) + "…" + string(safe[len(safe)-(longestQuote-head-1):])
}
