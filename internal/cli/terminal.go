package cli

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"gpuqueue/internal/text"
	"gpuqueue/internal/tui"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" }

func colourful(f *os.File) bool { return isTerminal(f) && os.Getenv("NO_COLOR") == "" }

// widthOf is a terminal's width, or 0 for a pipe, whose lines are never cut.
func widthOf(f *os.File) int {
	if !isTerminal(f) {
		return 0
	}
	if width, _, err := term.GetSize(int(f.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// A row is a line of a table, with a remark that belongs to it.
type row struct {
	cells  []string
	colour ansi.BasicColor // of the second cell; black for none
	remark string
	known  bool // a terminal shows the remark already, above or below
}

// table aligns rows for stdout. On a terminal the last cell is cut to fit and a
// remark goes below its row; in a pipe each row is one whole line.
func table(header []string, rows []row) string {
	if len(rows) == 0 {
		return ""
	}
	width := widthOf(os.Stdout)
	colour := colourful(os.Stdout)
	rows = append([]row{{cells: header}}, rows...)
	widths := make([]int, len(header))
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = text.Line(cell)
			widths[i] = max(widths[i], ansi.StringWidth(r.cells[i]))
		}
	}
	var out strings.Builder
	for _, r := range rows {
		line := ""
		for i, cell := range r.cells[:len(r.cells)-1] {
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
			if i == 1 && colour && r.colour != ansi.Black {
				cell = ansi.Style{}.ForegroundColor(r.colour).Styled(cell)
			}
			line += cell + padding
		}
		last := r.cells[len(r.cells)-1]
		if width > 0 {
			if room := width - ansi.StringWidth(line); room >= 10 {
				last = tui.Squeeze(last, room)
			}
			line = ansi.Truncate(line+last, width, "…")
		} else {
			line += last
		}
		line = strings.TrimRight(line, " ")
		if remark := text.Line(r.remark); remark != "" && width == 0 {
			line += "  # " + remark
		} else if remark != "" && !r.known {
			line += "\n" + hang(strings.Repeat(" ", widths[0]+2)+"└ ", remark)
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}

// hang writes prose after a prefix, and on a terminal wraps it under its own start.
func hang(prefix, prose string) string {
	width := widthOf(os.Stdout)
	indent := ansi.StringWidth(prefix)
	if width == 0 {
		return prefix + prose
	}
	var lines []string
	for _, word := range strings.Split(prose, " ") { // ansi.Wrap would break a flag at its dashes
		if n := len(lines) - 1; n >= 0 && indent+ansi.StringWidth(lines[n]+word) < width {
			lines[n] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return prefix + strings.Join(lines, "\n"+strings.Repeat(" ", indent))
}

// emit writes a command's data to stdout.
func emit(data string) error {
	_, err := os.Stdout.WriteString(data)
	return err
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(value)
}
