package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"gpuqueue/internal/text"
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

// A liveLine keeps one line at the bottom of a terminal, below all that is written through it.
type liveLine struct {
	mu       sync.Mutex
	out      *os.File
	terminal bool
	line     string
}

const eraseLine = "\r" + ansi.EraseLineRight

func newLiveLine(out *os.File) *liveLine { return &liveLine{out: out, terminal: isTerminal(out)} }

// Write never fails: a log that cannot be written is no reason to stop, or to say so in the log.
func (l *liveLine) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.line == "" {
		_, _ = l.out.Write(p)
	} else {
		fmt.Fprint(l.out, eraseLine, string(p), l.line)
	}
	return len(p), nil
}

func (l *liveLine) show(line string) {
	if !l.terminal {
		return
	}
	line = ansi.Truncate(text.Line(line), widthOf(l.out)-1, "…")
	l.mu.Lock()
	defer l.mu.Unlock()
	if line != l.line {
		l.line = line
		fmt.Fprint(l.out, eraseLine, line)
	}
}

// A row is a line of a table, with a remark that belongs to it.
type row struct {
	cells  []string
	colour ansi.BasicColor // of the second cell; black for none
	remark string
}

// printTable aligns rows. On a terminal the last cell is cut to fit and a remark
// goes below its row, unless the row above has the same; in a pipe each row is one whole line.
func printTable(header []string, rows []row) {
	width, colour := widthOf(os.Stdout), colourful(os.Stdout)
	rows = append([]row{{cells: header}}, rows...)
	widths := make([]int, len(header))
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = text.Line(cell)
			widths[i] = max(widths[i], ansi.StringWidth(r.cells[i]))
		}
	}
	var out strings.Builder
	for n, r := range rows {
		line := ""
		for i, cell := range r.cells[:len(r.cells)-1] {
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
			if i == 1 && colour && r.colour != ansi.Black {
				cell = ansi.Style{}.ForegroundColor(r.colour).Styled(cell)
			}
			line += cell + padding
		}
		line = strings.TrimRight(line+r.cells[len(r.cells)-1], " ")
		remark := text.Line(r.remark)
		if width > 0 {
			line = ansi.Truncate(line, width, "…")
		}
		if indent := "\n" + strings.Repeat(" ", widths[0]+2); remark != "" && width == 0 {
			line += "  # " + remark
		} else if remark != "" && r.remark != rows[n-1].remark {
			line += indent + "└ " + strings.ReplaceAll(ansi.Wrap(remark, max(20, width-widths[0]-4), ""), "\n", indent+"  ")
		}
		out.WriteString(line + "\n")
	}
	fmt.Print(out.String())
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	return out.Encode(value)
}
