package results

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// Words in the name of a metric that hint at how much a reader wants it.
var (
	heldOut     = regexp.MustCompile(`(^|[^a-z])(val|valid|validation|test|eval|dev|best|final)([^a-z]|$)`)
	quality     = regexp.MustCompile(`acc|loss|score|err|ppl|perplex|rew|return|auc|iou|bleu|rouge|psnr|dice|recall|precision|top|(^|[^a-z])(f1|map|r?mse|mae|wer|cer|fid)([^a-z]|$)`)
	bookkeeping = regexp.MustCompile(`epoch|step|iter|time|mem|speed|second|throughput|learning.rate|norm$|scale|flos|(^|[^a-z])(lr|eta|fps|mfu|seed|batch|params|parameters|samples|tokens|size)([^a-z]|$)`)
)

// rankMetrics returns the metrics that are worth a column, the best first.
//
// One that is the same in all runs tells nothing, nor does one that only repeats a parameter. Counters and
// timings differ, but are not what the runs were for. Such ones are returned only if there is no other.
func rankMetrics(rows []Row, known names) []string {
	type candidate struct {
		name   string
		faults int
		worth  float64
	}
	var candidates []candidate
	for _, name := range known.metrics {
		lower := strings.ToLower(name)
		printedBy, differs := spreadOf(rows, name)

		c := candidate{name: name, worth: float64(printedBy) / float64(len(rows))}
		if bookkeeping.MatchString(lower) && !quality.MatchString(lower) || repeatsParam(rows, name) {
			c.faults += 2
		}
		if !differs && printedBy > 1 {
			c.faults++
		}
		if quality.MatchString(lower) {
			c.worth *= 2
		}
		if heldOut.MatchString(lower) {
			c.worth *= 1.5
		}
		candidates = append(candidates, c)
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Or(a.faults-b.faults, cmp.Compare(b.worth, a.worth)) })

	var ranked []string
	for _, c := range candidates {
		if c.faults == candidates[0].faults {
			ranked = append(ranked, c.name)
		}
	}
	return ranked
}

// spreadOf says how many rows have a metric, and whether its values differ. NaN differs from everything.
func spreadOf(rows []Row, name string) (printedBy int, differs bool) {
	var first float64
	for _, row := range rows {
		value, has := row.Values[name]
		if !has {
			continue
		}
		if printedBy == 0 {
			first = value
		}
		printedBy++
		differs = differs || value != first
	}
	return printedBy, differs
}

// repeatsParam reports whether a metric always has the value of the parameter of its name.
func repeatsParam(rows []Row, name string) bool {
	for _, row := range rows {
		if value, has := row.Values[name]; has {
			param := textCell(row.Params.Value(name))
			if !param.IsNumber || param.Number != value {
				return false
			}
		}
	}
	return true
}
