package screen

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"gpuqueue/internal/results"
	"gpuqueue/internal/text"
)

// A resultColumn is a column of results as it is drawn, with its heading first.
type resultColumn struct {
	cells   []string
	colours []ansi.BasicColor
	width   int
	isText  bool // it may be cut, as no number may
}

const (
	columnGap     = 2
	narrowestText = 14 // to which a column is cut before the table is split
)

// Results is what `gpuqueue results` prints. On a terminal that is too narrow, long text is cut. If that
// is not enough, the columns go on in a table below, which begins with the first column again.
func (s Screen) Results(t results.Table) string {
	var columns []resultColumn
	for _, c := range t.Columns {
		columns = append(columns, resultColumnOf(t, c))
	}

	var blocks []string
	if len(t.Rows) > 0 {
		for _, block := range s.fitColumns(columns) {
			blocks = append(blocks, s.drawColumns(block))
		}
	}

	notes := t.Notes
	if len(t.Others) > 0 {
		notes = append(slices.Clip(notes), "--metric also takes "+results.Some(t.Others, 6))
	}
	if len(notes) > 0 {
		blocks = append(blocks, s.paragraphs(notes))
	}
	return strings.Join(blocks, "\n")
}

// paragraphs writes each sentence that is not empty on lines of its own.
func (s Screen) paragraphs(sentences []string) (out string) {
	for _, sentence := range sentences {
		if sentence != "" {
			out += s.Hang("", text.Line(sentence)) + "\n"
		}
	}
	return out
}

func resultColumnOf(t results.Table, c results.Column) resultColumn {
	var column resultColumn
	add := func(cell string, colour ansi.BasicColor) {
		cell = text.Line(cell)
		column.cells = append(column.cells, cell)
		column.colours = append(column.colours, colour)
		column.width = max(column.width, ansi.StringWidth(cell))
	}

	if c.Kind <= results.State {
		add(strings.ToUpper(c.Heading), ansi.Black)
	} else {
		add(c.Heading, ansi.Black)
	}
	for _, row := range t.Rows {
		switch cell := row.Cell(c); {
		case cell.Missing:
			add("-", ansi.Black)
		case cell.Diverged():
			add(cell.Text, ansi.Red)
		case c.Kind == results.State:
			add(cell.Text, ColourOf(row.State))
		default:
			add(cell.Text, ansi.Black)
			column.isText = column.isText || !cell.IsNumber
		}
	}
	return column
}

// fitColumns returns the tables that the columns are drawn as.
func (s Screen) fitColumns(columns []resultColumn) (blocks [][]resultColumn) {
	if !s.IsTerminal() {
		return [][]resultColumn{columns}
	}

	for over := widthOf(columns) - s.Width; over > 0; over-- {
		var widest *resultColumn
		for i, c := range columns {
			if c.isText && c.width > narrowestText && (widest == nil || c.width > widest.width) {
				widest = &columns[i]
			}
		}
		if widest == nil {
			break
		}
		widest.width--
	}

	block := []resultColumn{columns[0]}
	for _, c := range columns[1:] {
		if len(block) > 1 && widthOf(block)+columnGap+c.width > s.Width {
			blocks = append(blocks, block)
			block = []resultColumn{columns[0]}
		}
		block = append(block, c)
	}
	return append(blocks, block)
}

func widthOf(columns []resultColumn) int {
	width := -columnGap
	for _, c := range columns {
		width += c.width + columnGap
	}
	return width
}

func (s Screen) drawColumns(columns []resultColumn) string {
	var out strings.Builder
	for i := range columns[0].cells {
		line := ""
		for _, c := range columns {
			cell := Squeeze(c.cells[i], c.width)
			line += s.paint(cell, c.colours[i]) + strings.Repeat(" ", c.width+columnGap-ansi.StringWidth(cell))
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return out.String()
}

// paint colours s where the screen has colours. Black means none.
func (s Screen) paint(words string, colour ansi.BasicColor) string {
	if !s.Colour || colour == ansi.Black {
		return words
	}
	return ansi.Style{}.ForegroundColor(colour).Styled(words)
}
