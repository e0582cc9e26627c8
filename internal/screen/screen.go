// Package screen draws what commands print for people: tables, the rows of tasks and GPUs, and prose.
//
// There is one output for a terminal, which is cut and wrapped to fit, and one for a pipe, where
// each row is one whole line that scripts may rely on. Users' text reaches neither with its escapes.
package screen

import (
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
)

// A Screen is where output goes. The zero value is a pipe.
type Screen struct {
	Width  int // 0 for a pipe, whose lines are never cut
	Colour bool
}

// Of looks at what f is.
func Of(f *os.File) Screen {
	if !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return Screen{}
	}

	s := Screen{Width: 80, Colour: os.Getenv("NO_COLOR") == ""}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		s.Width = width
	}
	return s
}

// IsTerminal reports whether a person reads the output as it comes.
func (s Screen) IsTerminal() bool { return s.Width > 0 }

// Hang writes prose after a prefix, and on a terminal wraps it under its own start.
func (s Screen) Hang(prefix, prose string) string {
	indent := ansi.StringWidth(prefix)
	if !s.IsTerminal() {
		return prefix + prose
	}
	var lines []string
	for _, word := range strings.Split(prose, " ") { // ansi.Wrap would break a flag at its dashes
		if n := len(lines) - 1; n >= 0 && indent+ansi.StringWidth(lines[n]+word) < s.Width {
			lines[n] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return prefix + strings.Join(lines, "\n"+strings.Repeat(" ", indent))
}

// Squeeze cuts s to w columns in the middle, since the commands of a sweep differ at their ends.
func Squeeze(s string, w int) string {
	over := ansi.StringWidth(s) - w
	if over <= 0 || w < 4 {
		return ansi.Truncate(s, max(0, w), "")
	}
	head := ansi.Truncate(s, w/2, "…")
	tail := ansi.TruncateLeft(s, over+ansi.StringWidth(head), "")
	if ansi.StringWidth(head+tail) > w { // the cut fell inside a wide character
		tail = ansi.TruncateLeft(tail, 2, "")
	}
	return head + tail
}
