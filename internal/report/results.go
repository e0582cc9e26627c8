package report

import (
	"slices"
	"strconv"

	"gpuqueue/dispatch"
	"gpuqueue/internal/results"
)

// mostMetrics bounds the table's columns of metrics, and the charts.
const mostMetrics = 40

// A resultTable is the runs side by side, as `gpuqueue results` has them but with more metrics.
type resultTable struct {
	Headings []heading
	Rows     []resultRow
	AllRows  int
	Notes    []string

	metrics []string // those with a column, the most telling first
}

type heading struct {
	Text    string
	Numeric bool
}

type resultRow struct {
	ID    int64
	State dispatch.State
	Color int // of its lines, or noLine
	Cells []resultCell
}

type resultCell struct {
	Text     string
	Number   string // what it sorts by; "" for text
	Numeric  bool   // its column is
	IsState  bool
	Diverged bool
}

const noLine = -1

func newResultTable(runs []results.Run, notes []string) (resultTable, error) {
	if len(runs) == 0 {
		return resultTable{}, nil
	}
	built, err := results.Build(runs, results.Options{})
	if err != nil {
		return resultTable{}, err
	}

	table := resultTable{AllRows: len(built.Rows)}
	columns := built.Columns
	for _, c := range columns {
		if c.Kind == results.Metric {
			table.metrics = append(table.metrics, c.Name)
		}
	}
	others := built.Others[:min(len(built.Others), mostMetrics-len(table.metrics))]
	for _, name := range others {
		table.metrics = append(table.metrics, name)
		columns = append(columns, results.Column{Kind: results.Metric, Name: name, Heading: name})
	}

	for _, note := range slices.Concat(notes, built.Notes) {
		table.Notes = append(table.Notes, plain(note, 500))
	}
	if left := built.Others[len(others):]; len(left) > 0 {
		table.Notes = append(table.Notes, plain("gpuqueue results also has "+results.Some(left, 5), 500))
	}

	table.fill(columns, built.Rows[max(0, len(built.Rows)-mostTasks):])
	return table, nil
}

func (t *resultTable) fill(columns []results.Column, rows []results.Row) {
	for _, c := range columns {
		hasText := slices.ContainsFunc(rows, func(r results.Row) bool {
			cell := r.Cell(c)
			return !cell.Missing && !cell.IsNumber
		})
		t.Headings = append(t.Headings, heading{Text: plain(c.Heading, 60), Numeric: !hasText})
	}

	for _, r := range rows {
		row := resultRow{ID: r.IDs[0], State: r.State, Color: noLine}
		for i, c := range columns {
			cell := newResultCell(r.Cell(c))
			cell.Numeric = t.Headings[i].Numeric
			cell.IsState = c.Kind == results.State
			row.Cells = append(row.Cells, cell)
		}
		t.Rows = append(t.Rows, row)
	}
}

func newResultCell(c results.Cell) resultCell {
	cell := resultCell{Text: plain(c.Text, 80), Diverged: c.Diverged()}
	if c.IsNumber && !c.Diverged() {
		cell.Number = strconv.FormatFloat(c.Number, 'g', -1, 64)
	}
	return cell
}

// markLines gives each row that has a line in some chart that line's colour, so that the table is the charts' legend.
func (t *resultTable) markLines(charts []chart) {
	drawn := map[int64]bool{}
	for _, c := range charts {
		for _, l := range c.Lines {
			drawn[l.ID] = true
		}
	}
	for i, row := range t.Rows {
		if drawn[row.ID] {
			t.Rows[i].Color = colorOf(row.ID)
		}
	}
}
