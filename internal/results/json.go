package results

import (
	"strconv"

	"gpuqueue/dispatch"
	"gpuqueue/internal/task"
)

// A Record is a row as `results --json` prints it. Fields may be added, never changed.
type Record struct {
	ID      *int64              `json:"id"` // null for a mean
	Name    string              `json:"name"`
	State   dispatch.State      `json:"state"`
	Code    string              `json:"code"`
	Params  task.ParamList      `json:"params"`
	Metrics map[string]*float64 `json:"metrics"`

	// Only a mean has these.
	N   int     `json:"n,omitempty"`
	IDs []int64 `json:"ids,omitempty"`
}

// Records returns the rows with all their metrics, whichever have a column.
func (t Table) Records() []Record {
	records := []Record{}
	for _, row := range t.Rows {
		r := Record{ID: &row.IDs[0], Name: row.Name, State: row.State, Code: row.Code, Params: row.Params, Metrics: map[string]*float64{}}
		for name, value := range row.Values {
			r.Metrics[name] = Finite(value)
		}
		if t.means {
			r.ID = nil
			r.N = len(row.IDs)
			r.IDs = row.IDs
			addSpreads(r.Metrics, row)
		}
		records = append(records, r)
	}
	return records
}

// addSpreads gives each metric its NAME_std. A script may print that name itself, and then keeps it.
func addSpreads(metrics map[string]*float64, mean Row) {
	for name := range mean.Values {
		key := name + spreadSuffix
		if _, printed := mean.Values[key]; printed {
			key = prefixes[Spread] + key
		}
		metrics[key] = nil
		if spread, has := mean.Spread[name]; has {
			metrics[key] = Finite(spread)
		}
	}
}

// Finite returns a metric's value for JSON, which has no NaN: nil unless it is finite.
func Finite(x float64) *float64 {
	if !isFinite(x) {
		return nil
	}
	rounded, err := strconv.ParseFloat(Number(x, exactDigits), 64)
	if err != nil { // it was rounded up past the largest float
		return &x
	}
	return &rounded
}
