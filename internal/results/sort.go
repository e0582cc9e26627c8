package results

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// sort orders the rows by the column that --sort names, and returns that column.
func (t *Table) sort(typed string, all []Column) (Column, error) {
	name, descending := strings.CutPrefix(typed, "-")
	by, found := findColumn(name, all)
	if !found {
		return by, fmt.Errorf("--sort: %w", unknown("metric or parameter", name, headings(all)))
	}

	type keyed struct {
		row Row
		key Cell
	}
	rows := make([]keyed, len(t.Rows))
	for i, row := range t.Rows {
		rows[i] = keyed{row, row.Cell(by)}
	}
	slices.SortStableFunc(rows, func(a, b keyed) int { return compareCells(a.key, b.key, descending) })
	for i := range rows {
		t.Rows[i] = rows[i].row
	}
	return by, nil
}

// compareCells puts numbers first, then text, then gaps, and last what is not finite, in either direction.
func compareCells(a, b Cell, descending bool) int {
	if classOf(a) != classOf(b) || a.Diverged() {
		return classOf(a) - classOf(b)
	}

	order := cmp.Compare(a.Text, b.Text)
	if a.IsNumber {
		order = cmp.Compare(a.Number, b.Number)
	}
	if descending {
		return -order
	}
	return order
}

func classOf(c Cell) int {
	switch {
	case c.Diverged():
		return 3
	case c.Missing:
		return 2
	case !c.IsNumber:
		return 1
	}
	return 0
}
