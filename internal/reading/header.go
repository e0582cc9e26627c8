package reading

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A header names the columns of a table. It is replaced, and never changed.
type header struct {
	Words   []column // one for each cell
	Phrases []column // the same, if cells that one space parts are one name, as in "Train Loss"
	Counted bool     // its rows are epochs or steps
}

// A column has a name, and a place in its line, in characters.
type column struct {
	Name, Group string
	Start, End  int
}

// headerIn reads a line of names. It reports false for any other line.
func headerIn(l *line, cells []cell, ruled bool) (h header, found bool) {
	if slices.ContainsFunc(cells, func(c cell) bool { return c.name(l) == noName || c.name(l).whole&links != 0 }) {
		return h, false
	}

	group := ""
	for i, c := range cells {
		col := column{Name: c.name(l).text, Group: group}
		col.Start, col.End = c.edges(l)
		// Brackets may gather columns, as in "Box(P  R  mAP50)".
		if before, after, opens := strings.Cut(col.Name, "("); opens && after != "" && !strings.Contains(after, ")") {
			group = before
			col.Group = before
			col.Name = after
		} else if !opens && strings.HasSuffix(col.Name, ")") {
			group = ""
			col.Name = strings.TrimSuffix(col.Name, ")")
		}
		h.Words = append(h.Words, col)
		h.Counted = h.Counted || i < keyColumns && c.name(l).whole&(countsEpoch|countsStep) != 0

		if !ruled && i > 0 && l.at(c.first).gap == 1 && !strings.ContainsAny(h.Words[i-1].Name, "_/") {
			last := &h.Phrases[len(h.Phrases)-1]
			last.Name += " " + col.Name
			last.End = col.End
		} else {
			h.Phrases = append(h.Phrases, col)
		}
	}
	return h, true
}

// keyColumns is how many of the first columns may count the rows.
const keyColumns = 2

// edges returns where a cell starts and ends, in characters.
func (c cell) edges(l *line) (start, end int) {
	start = utf8.RuneCount(l.text[:l.at(c.first).start])
	return start, start + utf8.RuneCount(l.span(c.first, c.last))
}

// byCount returns the columns if there is one for each cell, and else nil.
func byCount(columns []column, cells []cell) []column {
	if len(columns) != len(cells) {
		return nil
	}
	return columns
}

// byEdges returns the columns with which the cells start or end, so that some may be blank. It returns nil unless all do.
func byEdges(columns []column, l *line, cells []cell) (above []column) {
	for _, c := range cells {
		start, end := c.edges(l)
		i := slices.IndexFunc(columns, func(col column) bool { return col.Start == start || col.End == end })
		if i < 0 {
			return nil
		}
		above = append(above, columns[i])
		columns = columns[i+1:]
	}
	return above
}
