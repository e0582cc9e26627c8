package screen

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/internal/params"
	"gpuqueue/internal/text"
)

// A Row is a line of a table, with a remark that belongs to it.
type Row struct {
	Cells  []string
	Colour ansi.BasicColor // of the second cell; black for none
	Remark string
	Known  bool // a terminal shows the remark already, above or below

	// Only a terminal shows these.
	Label params.Label // before the last cell
	News  string       // below the row, cut to one line
}

// Table aligns rows. On a terminal the last cell is cut to fit and a
// remark goes below its row; in a pipe each row is one whole line.
func (s Screen) Table(header []string, rows []Row) string {
	if len(rows) == 0 {
		return ""
	}
	rows = append([]Row{{Cells: header}}, rows...)
	widths := make([]int, len(header))
	for _, r := range rows {
		for i, cell := range r.Cells {
			r.Cells[i] = text.Line(cell)
			widths[i] = max(widths[i], ansi.StringWidth(r.Cells[i]))
		}
	}
	var out strings.Builder
	for _, r := range rows {
		line := ""
		for i, cell := range r.Cells[:len(r.Cells)-1] {
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
			if i == 1 {
				cell = s.paint(cell, r.Colour)
			}
			line += cell + padding
		}
		last := r.Cells[len(r.Cells)-1]
		if s.IsTerminal() {
			if room := s.Width - ansi.StringWidth(line); room >= 10 {
				last = Labelled(r.Label, last, room)
			}
			line = ansi.Truncate(line+last, s.Width, "…")
		} else {
			line += last
		}
		line = strings.TrimRight(line, " ")
		branch := strings.Repeat(" ", widths[0]+2) + "└ "
		if remark := text.Line(r.Remark); remark != "" && !s.IsTerminal() {
			line += "  # " + remark
		} else if remark != "" && !r.Known {
			line += "\n" + s.Hang(branch, remark)
		}
		if r.News != "" && s.IsTerminal() {
			line += "\n" + ansi.Truncate(branch+text.Line(r.News), s.Width, "…")
		}
		out.WriteString(line + "\n")
	}
	return out.String()
}
