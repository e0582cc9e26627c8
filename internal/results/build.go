package results

import (
	"slices"

	"gpuqueue/dispatch"
)

// Options say what a Table is to show. The zero value is a row for each run, by id, with a few metrics.
type Options struct {
	Metrics  []string // the columns of metrics
	Sort     string   // a column's name; a leading - turns the order round
	MeanOver []string // parameters
}

// Build makes a table. Its error is for a name in the options that no run has.
func Build(runs []Run, o Options) (Table, error) {
	t := Table{means: len(o.MeanOver) > 0}
	for _, run := range runs {
		t.Rows = append(t.Rows, rowOf(run))
	}
	known := namesIn(runs)
	if len(runs) == 0 {
		t.Columns = known.columns(t.means)
		t.Notes = []string{"no chosen task has started"}
		return t, nil
	}

	shown, err := known.findMetrics(o.Metrics)
	if err != nil {
		return t, err
	}
	t.Notes = divergedNote(t.Rows, known.metrics)

	over, err := known.findParams(o.MeanOver)
	if err != nil {
		return t, err
	}
	// The choice is made among the runs, since a parameter that is averaged away may be echoed too.
	ranked := rankMetrics(t.Rows, known)
	if t.means {
		var notes []string
		t.Rows, notes = means(t.Rows, over, shown)
		t.Notes = append(t.Notes, notes...)
		known.keepParamsOf(t.Rows)
	}
	if note := CodeNote(statusesIn(t.Rows, runs)); note != "" {
		t.Notes = append(t.Notes, note)
	}

	if len(shown) == 0 {
		shown = ranked[:min(len(ranked), t.usualMetrics())]
	}
	all := known.columns(t.means)
	if o.Sort != "" {
		by, err := t.sort(o.Sort, all)
		if err != nil {
			return t, err
		}
		if by.Kind >= Metric && !slices.Contains(shown, by.Name) {
			shown = append(shown, by.Name)
		}
	}

	t.choose(all, shown)
	if len(o.Metrics) == 0 {
		t.Others = slices.DeleteFunc(slices.Clone(known.metrics), func(name string) bool { return slices.Contains(shown, name) })
	}
	if t.means {
		t.Notes = append(t.Notes, gapNotes(t.Rows, runs, shown)...)
	}
	return t, nil
}

// usualMetrics is how many are shown unless the user chooses. A mean has two columns for each.
func (t *Table) usualMetrics() int {
	if t.means {
		return 2
	}
	return 4
}

// choose keeps of all columns those that are no metric, and then the metrics shown in their order.
func (t *Table) choose(all []Column, shown []string) {
	named := slices.ContainsFunc(t.Rows, func(r Row) bool { return r.Name != t.Rows[0].Name })
	for _, c := range all {
		if c.Kind < Metric && c.Kind != Count && (c.Kind != Name || named) {
			t.Columns = append(t.Columns, c)
		}
	}
	for _, name := range shown {
		for _, c := range all {
			if c.Kind >= Metric && c.Name == name {
				t.Columns = append(t.Columns, c)
			}
		}
	}
	if i := slices.IndexFunc(all, func(c Column) bool { return c.Kind == Count }); i >= 0 {
		t.Columns = append(t.Columns, all[i])
	}
}

func rowOf(run Run) Row {
	row := Row{IDs: []int64{*run.ID}, Name: run.Name, State: run.State, Code: run.Code, Params: run.Params, Values: map[string]float64{}}
	for _, m := range run.Metrics {
		row.Values[m.Name] = m.Value
	}
	return row
}

// statusesIn returns the runs that have a part in some row.
func statusesIn(rows []Row, runs []Run) (statuses []dispatch.TaskStatus) {
	counted := map[int64]bool{}
	for _, row := range rows {
		for _, id := range row.IDs {
			counted[id] = true
		}
	}
	for _, run := range runs {
		if counted[*run.ID] {
			statuses = append(statuses, run.TaskStatus)
		}
	}
	return statuses
}
