package results

import (
	"math"
	"strconv"

	"gpuqueue/dispatch"
	"gpuqueue/internal/params"
	"gpuqueue/internal/task"
)

// A Table is runs, or their means, side by side. Its text is the users' own: whoever writes it out must escape it.
type Table struct {
	Columns []Column
	Rows    []Row
	Notes   []string // what its reader should know before trusting it
	Others  []string // the metrics that a default choice has left out

	means bool
}

// A Row is one run, or the mean of several.
type Row struct {
	IDs    []int64 // several only for a mean
	Name   string
	State  dispatch.State
	Code   string
	Params task.ParamList
	Values map[string]float64 // every metric, whether or not it has a column
	Spread map[string]float64 // for a mean, each sample standard deviation that there is
}

// A Column is one fact of every row.
type Column struct {
	Kind    Kind
	Name    string // as it was typed or printed
	Heading string // no other column has it
}

// A Kind says where the cells of a Column come from.
type Kind int

// The kinds of column.
const (
	ID Kind = iota
	Name
	State
	Count // of the runs in a mean
	Param
	Metric
	Spread
)

// A Cell is what a row has in a column.
type Cell struct {
	Text     string // for people: a metric is rounded, a parameter is as typed
	Number   float64
	IsNumber bool
	Missing  bool
}

// Diverged reports whether the cell is a metric that is NaN or infinite.
func (c Cell) Diverged() bool { return c.IsNumber && !isFinite(c.Number) }

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Cell returns the row's cell in a column.
func (r Row) Cell(c Column) Cell {
	switch c.Kind {
	case ID:
		return textCell(strconv.FormatInt(r.IDs[0], 10), true)
	case Name:
		return textCell(r.Name, r.Name != "")
	case State:
		return textCell(string(r.State), true)
	case Count:
		return textCell(strconv.Itoa(len(r.IDs)), true)
	case Param:
		return textCell(r.Params.Value(c.Name))
	case Spread:
		return numberCell(r.Spread, c.Name, 4)
	default:
		return numberCell(r.Values, c.Name, 6)
	}
}

func textCell(value string, has bool) Cell {
	cell := Cell{Text: value, Missing: !has}
	if params.IsNumber(value) {
		number, err := strconv.ParseFloat(value, 64)
		cell.Number = number
		cell.IsNumber = err == nil
	}
	return cell
}

func numberCell(values map[string]float64, name string, digits int) Cell {
	value, has := values[name]
	if !has {
		return Cell{Missing: true}
	}
	return Cell{Text: Number(value, digits), Number: value, IsNumber: true}
}

// Number writes x with at most so many significant digits, but rounds none away before the point.
func Number(x float64, digits int) string {
	if size := math.Abs(x); size >= math.Pow10(digits-1) && size < 1e15 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	if math.IsInf(x, 1) {
		return "Inf"
	}
	return strconv.FormatFloat(x, 'g', digits, 64)
}
