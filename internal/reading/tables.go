package reading

import (
	"bytes"
	"slices"
)

// A table is what is remembered of the table that the lines above have begun.
type table struct {
	Header header
	Misses int    // lines since the header or its last row
	Task   string // the first cell of the last row that had one

	cells []cell
}

// A cell is a run of tokens. It is empty if last is before first.
type cell struct{ first, last int }

const (
	mostColumns = 40
	// mostMisses allows for rules, and for a warning between two rows. A table of epochs or steps outlasts any number.
	mostMisses = 4
)

// read takes a line for a table's header or row, if it is one, and then finds its pairs.
func (t *table) read(l *line) (isRow bool) {
	t.Misses = min(t.Misses, mostMisses) + 1
	if t.Misses > mostMisses && !t.Header.Counted {
		t.Header = header{}
	}
	ruled := l.at(0).kind == '|' || l.at(len(l.tokens)-1).kind == '|'
	if !t.cut(l, ruled) {
		return false
	}
	if ruled && (t.readWithSpread(l) || t.listsNames(l) && t.readNameAndValue(l)) {
		return true
	}
	t.noteHeader(l, ruled) // which may head a block of results as well
	return t.readRow(l, ruled)
}

// listsNames reports whether the first column may hold the names of metrics, and not of classes or models.
func (t *table) listsNames(l *line) bool {
	return len(t.Header.Words) != 2 || l.names.get([]byte(t.Header.Words[0].Name)).any&heads != 0
}

// cut finds the cells of a line, between bars or else between spaces. It reports false for a line that is no table's.
func (t *table) cut(l *line, ruled bool) bool {
	t.cells = t.cells[:0]
	first := 0
	for i, token := range l.tokens {
		switch {
		case i == 0 && token.kind == other, len(t.cells) > mostColumns, token.kind == '=', token.kind == ':' && !ruled, token.kind == ',' && !ruled:
			return false
		case ruled && token.kind == '|':
			if i > 0 {
				t.cells = append(t.cells, cell{first, i - 1})
			}
			first = i + 1
		case !ruled && l.at(i+1).gap > 0:
			t.cells = append(t.cells, cell{first, i})
			first = i + 1
		}
	}
	return len(t.cells) >= 2
}

func (c cell) isBlank() bool { return c.last < c.first }

func (c cell) isNumber(l *line) bool {
	return l.at(c.first).kind == number && (c.last == c.first || c.last == c.first+1 && l.at(c.last).kind == '%')
}

// name returns the name in a cell, or noName.
func (c cell) name(l *line) *name {
	if c.isBlank() || l.at(c.first).kind != word {
		return noName
	}
	return l.nameOf(c.first, c.last)
}

// readNameAndValue reads "| reward | -187 |".
func (t *table) readNameAndValue(l *line) bool {
	if len(t.cells) != 2 || !t.cells[1].isNumber(l) || t.cells[0].name(l) == noName {
		return false
	}
	n := t.cells[0].name(l)
	if n.whole&countsStep != 0 {
		l.counters.step = count{Known: true, N: l.value(t.cells[1].first)}
	} else {
		l.addPair(n, t.cells[0].first, t.cells[1].first, '|')
	}
	return true
}

// readWithSpread reads "|task|1|filter|5|acc|↑|0.56|±|0.01|". A blank first cell means the task above.
func (t *table) readWithSpread(l *line) bool {
	spread := slices.IndexFunc(t.cells, func(c cell) bool { return c.first == c.last && l.at(c.first).kind == '~' })
	if spread < 3 || !t.cells[spread-1].isNumber(l) {
		return false
	}
	first := t.cells[0]
	if l.at(first.first).kind == '-' {
		first.first++ // a task of a group
	}
	if task := first.name(l); task != noName {
		t.Task = task.text
	}

	var names []*name
	for _, c := range t.cells[1 : spread-1] {
		if n := c.name(l); n != noName && n.whole&literal == 0 && n.text != "Yaml" && n.text != "N/A" {
			names = append(names, n)
		}
	}
	if len(names) == 0 {
		return true
	}
	p := l.addPair(names[len(names)-1], first.first, t.cells[spread-1].first, '|')
	p.group = t.Task
	if len(names) > 1 {
		p.group += " " + names[0].text
	}
	l.inTable = true
	return true
}

// noteHeader takes a row of names, of which one is a measure, or which counts epochs.
func (t *table) noteHeader(l *line, ruled bool) {
	h, found := headerIn(l, t.cells, ruled)
	if !found {
		return
	}
	measured := slices.ContainsFunc(t.cells, func(c cell) bool { return c.name(l).class == measureName })
	spaced := len(h.Phrases) > 1
	switch {
	case t.Header.Counted && !h.Counted && !spaced: // a few words between two rows
	case measured, len(t.cells) >= 4 && t.cells[0].name(l).whole&countsEpoch != 0:
		t.Header = h
		t.Misses = 0
	case len(h.Phrases) > 2:
		t.Header = header{} // another table has begun
	}
}

// columnsAbove returns the column of each cell, or nil if the line does not fit the header.
func (t *table) columnsAbove(l *line, ruled bool) []column {
	h := t.Header
	if ruled {
		return byCount(h.Words, t.cells)
	}
	// Far from the last row, a small number of cells may fit by chance.
	counts := t.Misses <= mostMisses || len(t.cells) > 4 && l.isInteger(0) || bytes.IndexByte(l.text, '\t') >= 0
	if counts && len(h.Words) == len(t.cells) {
		return h.Words
	}
	for _, columns := range [][]column{h.Phrases, h.Words} {
		if above := byEdges(columns, l, t.cells); above != nil && above[0] == columns[0] {
			return above
		}
	}
	if counts {
		return byCount(h.Phrases, t.cells)
	}
	return nil
}

// readRow reads a row of numbers below a header, unless the row is one of several that are about different things.
func (t *table) readRow(l *line, ruled bool) bool {
	if t.Header.Words == nil || slices.ContainsFunc(t.cells[1:], func(c cell) bool { return !c.isBlank() && l.at(c.first).kind == word }) {
		return false
	}
	label := t.cells[0]
	numbered := l.at(label.first).kind == number || label.isBlank()
	columns := t.columnsAbove(l, ruled)
	if columns == nil || t.Header.Counted && !numbered {
		return false
	}
	t.Misses = 0

	key := l.names.get([]byte(columns[0].Name))
	switch {
	case key.any&heads != 0 && ruled && label.name(l) != noName && len(columns) > 2:
		t.readAcross(l, columns)
	case t.Header.Counted, numbered && key.class == measureName, label.name(l).whole&totals != 0:
		t.readCells(l, columns)
	}
	return true
}

// readAcross reads a row that has one metric, with a column for each set of data.
func (t *table) readAcross(l *line, columns []column) {
	for i, c := range t.cells {
		if c.isNumber(l) && l.at(c.first).decimal && len(l.pairs) < len(columns) {
			l.addPair(t.cells[0].name(l), t.cells[0].first, c.first, '|').group = columns[i].Name
		}
	}
	l.inTable = true
	if len(l.pairs) != len(columns)-1 {
		l.pairs = l.pairs[:0] // a lone one would lose the name of its column
	}
}

// readCells reads a row that has a metric in each column.
func (t *table) readCells(l *line, columns []column) {
	for i, c := range t.cells {
		if l.at(c.first).kind == '[' && c.last == c.first+2 {
			c = cell{c.first + 1, c.first + 1} // a list of one
		}
		n := l.names.get([]byte(columns[i].Name))
		isKey := i < keyColumns && l.at(c.first).kind == number && !c.isBlank()
		repeated := slices.ContainsFunc(columns, func(other column) bool {
			return other.Name == n.text && other.Group == columns[i].Group && other.Start != columns[i].Start
		})
		switch {
		case isKey && n.whole&countsEpoch != 0:
			l.counters.epoch, _ = l.countAt(c.first)
		case isKey && n.whole&countsStep != 0:
			l.counters.step, _ = l.countAt(c.first)
		case c.isNumber(l) && n != noName && !repeated:
			l.addPair(n, c.first, c.first, '|').group = columns[i].Group
		}
	}
	l.inTable = true
}
