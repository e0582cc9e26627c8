package results

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gpuqueue/dispatch"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/task"
	"gpuqueue/internal/text"
)

// means joins the runs that differ only in the parameters over. metrics are those that the user chose, if any.
// The notes tell of every run that does not count, and of what may make a mean another than was meant.
func means(runs []Row, over, metrics []string) (rows []Row, notes []string) {
	runs, notes = countable(runs, over, metrics)
	over = slices.Concat(over, followers(runs, over))

	runs = withoutSeedInNames(runs, over[0])

	// Runs with equal parameters and different names are different experiments, such as two methods over the same seeds.
	byName := false
	for _, same := range groupBy(runs, func(r Row) string { return keyOf(r.Params, nil) }) {
		byName = byName || slices.ContainsFunc(same, func(r Row) bool { return r.Name != same[0].Name })
	}
	series := func(r Row, without []string) string {
		if byName {
			return fmt.Sprintf("%q", r.Name) + keyOf(r.Params, without)
		}
		return keyOf(r.Params, without)
	}

	for _, group := range groupBy(runs, func(r Row) string { return series(r, over) }) {
		rows = append(rows, meanOf(group, over))
	}
	for _, same := range groupBy(runs, func(r Row) string { return series(r, nil) }) {
		if len(same) > 1 {
			notes = append(notes, fmt.Sprintf("%s have the same parameters, and each counts in the mean; choose tasks by id, name or --match", tasksIn(idsOf(same))))
			break
		}
	}
	if len(rows) > 1 && len(rows) == len(runs) {
		notes = append(notes, "each mean is of one task; if another parameter goes with "+over[0]+", such as an output path, add it: --mean-over "+over[0]+",NAME")
	}
	return rows, notes
}

// countable returns the runs that may have a part in a mean, and a note for each cause by which others do not.
func countable(runs []Row, over, metrics []string) (kept []Row, notes []string) {
	var causes []string
	leftOut := map[string][]int64{}
	for _, run := range runs {
		cause := whyNotCounted(run, over, metrics)
		if cause == "" {
			kept = append(kept, run)
			continue
		}
		if leftOut[cause] == nil {
			causes = append(causes, cause)
		}
		leftOut[cause] = append(leftOut[cause], run.IDs...)
	}

	for _, cause := range causes {
		notes = append(notes, fmt.Sprintf("left out of the means: %s (%s)", tasksIn(leftOut[cause]), cause))
	}
	return kept, notes
}

func whyNotCounted(run Row, over, metrics []string) string {
	isOver := func(p task.Param) bool { return slices.Contains(over, p.Name) }
	printed := func(name string) bool {
		_, has := run.Values[name]
		return has
	}

	switch {
	case run.State != dispatch.Done:
		return string(run.State)
	case !slices.ContainsFunc(run.Params, isOver):
		return "no " + over[0]
	case len(metrics) > 0 && !slices.ContainsFunc(metrics, printed):
		return "no " + Some(metrics, 3)
	case len(run.Values) == 0:
		return "no metrics"
	}
	return ""
}

// groupBy returns the rows that share a key, in the order of each group's first.
func groupBy(rows []Row, key func(Row) string) (groups [][]Row) {
	places := map[string]int{}
	for _, row := range rows {
		k := key(row)
		if _, known := places[k]; !known {
			places[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[k]] = append(groups[places[k]], row)
	}
	return groups
}

// keyOf is equal for lists that have the same parameters in any order, those named in without aside.
func keyOf(list task.ParamList, without []string) string {
	sorted := paramsWithout(list, without)
	slices.SortFunc(sorted, func(a, b task.Param) int { return cmp.Compare(a.Name, b.Name) })
	return fmt.Sprintf("%q", []task.Param(sorted))
}

func paramsWithout(list task.ParamList, names []string) task.ParamList {
	return slices.DeleteFunc(slices.Clone(list), func(p task.Param) bool { return slices.Contains(names, p.Name) })
}

func idsOf(rows []Row) (ids []int64) {
	for _, row := range rows {
		ids = append(ids, row.IDs...)
	}
	return ids
}

// meanOf averages each metric over the runs that printed it. One NaN makes the mean NaN, so that it is seen.
func meanOf(runs []Row, over []string) Row {
	mean := Row{
		IDs: idsOf(runs), Name: runs[0].Name, State: dispatch.Done, Code: runs[0].Code, Params: paramsWithout(runs[0].Params, over),
		Values: map[string]float64{}, Spread: map[string]float64{},
	}
	samples := map[string][]float64{}
	for _, run := range runs {
		for name, value := range run.Values {
			samples[name] = append(samples[name], value)
		}
		if run.Name != mean.Name {
			mean.Name = ""
		}
		if run.Code != mean.Code {
			mean.Code = ""
		}
	}

	for name, sample := range samples {
		mean.Values[name] = average(sample)
		if len(sample) > 1 {
			mean.Spread[name] = deviation(sample)
		}
	}
	return mean
}

// average sums the differences from the first value, so that equal values have exactly that mean.
func average(sample []float64) float64 {
	base := sample[0]
	if !isFinite(base) {
		base = 0
	}
	sum := 0.0
	for _, x := range sample {
		sum += x - base
	}
	return base + sum/float64(len(sample))
}

// deviation is the sample standard deviation of two values or more.
func deviation(sample []float64) float64 {
	mean := average(sample)
	squares := 0.0
	for _, x := range sample {
		squares += (x - mean) * (x - mean)
	}
	return math.Sqrt(squares / float64(len(sample)-1))
}

// gapNotes tell of each metric shown whose mean is of fewer runs than n says.
func gapNotes(means []Row, runs []Run, shown []string) (notes []string) {
	byID := map[int64]Run{}
	for _, run := range runs {
		byID[*run.ID] = run
	}

	for _, name := range shown {
		var silent []int64
		for _, mean := range means {
			if _, has := mean.Values[name]; !has {
				continue
			}
			for _, id := range mean.IDs {
				if !slices.ContainsFunc(byID[id].Metrics, func(m reading.Metric) bool { return m.Name == name }) {
					silent = append(silent, id)
				}
			}
		}
		if len(silent) > 0 {
			notes = append(notes, fmt.Sprintf("%s printed no %s, so its mean is of fewer than n", tasksIn(silent), text.Clip(name, 60)))
		}
	}
	return notes
}
