package report

import (
	"math"
	"slices"

	"gpuqueue/internal/results"
)

// A scale maps the values along one side of a chart to percentages.
type scale struct {
	Logarithmic bool
	Ticks       []tick

	from, to float64 // exponents of ten, if it is logarithmic
}

// widestLinear is the ratio of the largest value to the smallest, past which one run that blew up would flatten all others.
const widestLinear = 1000

// countScale is for steps and epochs, which are marked only at whole numbers.
func countScale(values []float64) scale {
	from, to := extent(values)
	return newScale(from, to, 1, false)
}

// valueScale is for a metric.
func valueScale(values []float64) scale {
	from, to := extent(values)
	if from > 0 && to/from > widestLinear {
		return newScale(math.Log10(from), math.Log10(to), 1, true)
	}
	return newScale(from, to, 0, false)
}

// extent returns the least and the greatest finite value, moved apart if they are all but equal.
func extent(values []float64) (from, to float64) {
	values = slices.DeleteFunc(slices.Clone(values), func(x float64) bool { return !isFinite(x) })
	if len(values) == 0 {
		return 0, 1
	}
	const largest = 1e300 // so that no difference of two values overflows
	from = clamp(slices.Min(values), -largest, largest)
	to = clamp(slices.Max(values), -largest, largest)
	if margin := max(math.Abs(from), 1e-300); to-from < margin*1e-6 {
		return from - margin/10, from + margin/10
	}
	return from, to
}

// newScale marks about five round values, no closer than leastStep.
func newScale(from, to, leastStep float64, logarithmic bool) scale {
	s := scale{Logarithmic: logarithmic, from: from, to: to}
	step := max(roundStep((to-from)/5), leastStep)
	for n := math.Ceil(from / step); n*step <= to+step*1e-9; n++ {
		value := n*step + 0 // adding zero turns -0 into 0
		if logarithmic {
			value = math.Pow(10, value)
		}
		s.Ticks = append(s.Ticks, tick{At: s.place(value), Label: results.Number(value, 7)})
	}
	return s
}

// roundStep returns the first of 1, 2, 5, 10, 20 and so on, at any power of ten, that is no less than least.
func roundStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= least {
			return factor * power
		}
	}
	return 10 * power
}

func (s scale) place(value float64) float64 {
	if s.Logarithmic {
		value = math.Log10(value)
	}
	return percent(clamp(value, s.from, s.to)-s.from, s.to-s.from)
}

func clamp(x, least, most float64) float64 { return min(max(x, least), most) }
