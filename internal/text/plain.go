package text

import (
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

var escapeCode = regexp.MustCompile(`\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))`)

// Line makes s one line that a terminal shows and does not obey: control
// characters appear as their Go escapes.
func Line(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if !strings.ContainsFunc(s, isControl) {
		return s
	}
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '\t':
			b.WriteByte(' ')
		case isControl(r):
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			b.WriteRune(r)
		}
	}
	return b.String()
}

func isControl(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clip cuts s to at most n characters, the last of which is then an ellipsis.
func Clip(s string, n int) string {
	count, cut := 0, 0
	for i := range s {
		if count++; count == n {
			cut = i
		} else if count > n {
			return s[:cut] + "…"
		}
	}
	return s
}

// Tail returns the last n lines of a log as plain lines: colours are dropped
// and a progress bar shows only its last state. It reads at most 64 KiB, and
// gives nothing for a log that is not a readable file.
func Tail(path string, n int) []string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	const window = 64 << 10
	data, err := io.ReadAll(io.NewSectionReader(f, max(0, info.Size()-window), window))
	if err != nil || len(data) == 0 {
		return nil
	}
	lines := strings.Split(strings.TrimRight(string(data), "\r\n"), "\n")
	lines = lines[max(0, len(lines)-n):]
	for i, line := range lines {
		line = strings.TrimRight(escapeCode.ReplaceAllString(line, ""), "\r")
		lines[i] = Line(line[strings.LastIndexByte(line, '\r')+1:])
	}
	return lines
}
