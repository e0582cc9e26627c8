package reading

import "slices"

// A table is what is remembered of the table that the lines above have begun.
type table struct {
	Header []string // the names of its columns; it is replaced, and never changed
	Misses int      // lines since the header or its last row
	Task   string   // the first cell of the last row that had one

	cells []cell
}

// A cell is a run of tokens. It is empty if last is before first.
type cell struct{ first, last int }

const (
	mostColumns = 40
	// mostMisses allows for rules, and for a warning between two rows.
	mostMisses = 4
)

// read takes a line for a table's header or row, if it is one, and then finds its pairs.
func (t *table) read(l *line) (isRow bool) {
	t.Misses++
	if t.Misses > mostMisses {
		t.Header = nil
		t.Misses = 0
	}
	ruled := l.at(0).kind == '|' || l.at(len(l.tokens)-1).kind == '|'
	if !t.cut(l, ruled) {
		return false
	}
	if ruled && (t.readWithSpread(l) || t.listsNames(l) && t.readNameAndValue(l)) {
		return true
	}
	t.noteHeader(l) // which may head a block of results as well
	return t.readRow(l)
}

// listsNames reports whether the first column may hold the names of metrics, and not of classes or models.
func (t *table) listsNames(l *line) bool {
	return len(t.Header) != 2 || l.names.get([]byte(t.Header[0])).any&heads != 0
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

func (c cell) isNumber(l *line) bool {
	return l.at(c.first).kind == number && (c.last == c.first || c.last == c.first+1 && l.at(c.last).kind == '%')
}

// name returns the name in a cell, or noName.
func (c cell) name(l *line) *name {
	if c.last < c.first || l.at(c.first).kind != word {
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

// noteHeader takes a row of names, of which one is a measure, or the first counts epochs.
func (t *table) noteHeader(l *line) {
	measured := false
	for _, c := range t.cells {
		n := c.name(l)
		if n == noName || n.whole&links != 0 {
			return
		}
		measured = measured || n.class == measureName
	}
	if !measured && (len(t.cells) < 4 || t.cells[0].name(l).whole&countsEpoch == 0) {
		return
	}

	t.Header = make([]string, len(t.cells))
	for i, c := range t.cells {
		if l.at(c.last).kind == ')' && c.last == c.first+1 {
			c.last-- // it closes a group of columns
		}
		t.Header[i] = c.name(l).text
	}
	t.Misses = 0
}

// readRow reads a row of numbers below a header, unless the row is one of several that are about different things.
func (t *table) readRow(l *line) bool {
	if len(t.cells) != len(t.Header) {
		return false
	}
	key := l.names.get([]byte(t.Header[0]))
	label := t.cells[0]
	isNumber := l.at(label.first).kind == number && label.first <= label.last
	counts := key.whole & (countsEpoch | countsStep)
	sums := label.name(l).whole&totals != 0
	if slices.ContainsFunc(t.cells[1:], func(c cell) bool { return c.first <= c.last && l.at(c.first).kind == word }) {
		return false
	}
	t.Misses = 0
	if !sums && (!isNumber || counts == 0 && key.class != measureName) {
		return true
	}

	for i, c := range t.cells {
		if l.at(c.first).kind == '[' && c.last == c.first+2 {
			c = cell{c.first + 1, c.first + 1} // a list of one
		}
		switch {
		case i == 0 && counts&countsEpoch != 0 && isNumber:
			l.counters.epoch, _ = l.countAt(c.first)
		case i == 0 && counts != 0 && isNumber:
			l.counters.step, _ = l.countAt(c.first)
		case c.isNumber(l) && l.at(c.first).decimal:
			l.addPair(l.names.get([]byte(t.Header[i])), c.first, c.first, '|')
		}
	}
	l.inTable = true
	return true
}
