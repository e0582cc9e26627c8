package report

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gpuqueue/dispatch"
	"gpuqueue/internal/reading"
	"gpuqueue/internal/results"
	tasks "gpuqueue/internal/task"
)

func labelsOn(s scale) (labels []string) {
	for _, t := range s.Ticks {
		labels = append(labels, t.Label)
	}
	return labels
}

func TestScalesAreMarkedAtRoundValues(t *testing.T) {
	for want, s := range map[string]scale{
		"0.2 0.4 0.6 0.8":           valueScale([]float64{0.12, 0.93, math.NaN()}),
		"-200 -100 0 100":           valueScale([]float64{-210, 130}),
		"0.01 1 100 10000":          valueScale([]float64{0.005, 2e4}),
		"4.6 4.8 5 5.2 5.4":         valueScale([]float64{5, 5}),
		"0 0.2 0.4 0.6 0.8 1":       valueScale([]float64{math.Inf(1)}),
		"1 2 3":                     countScale([]float64{1, 3}),
		"0 10000 20000 30000 40000": countScale([]float64{0, 40_000}),
	} {
		if got := strings.Join(labelsOn(s), " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyValuesStayOnTheirScale(t *testing.T) {
	extremes := []float64{0, 1, -1, 1 + 1e-15, math.MaxFloat64, -math.MaxFloat64, math.SmallestNonzeroFloat64}
	for _, a := range extremes {
		for _, b := range extremes {
			s := valueScale([]float64{a, b})
			if at := s.place(a); !(at >= 0 && at <= 100) || len(s.Ticks) == 0 || len(s.Ticks) > 7 {
				t.Errorf("of %g and %g, the first is at %g%%, with ticks %v", a, b, at, labelsOn(s))
			}
		}
	}
}

func runWith(id int64, name string, values ...float64) results.Run {
	metric := reading.Metric{Name: name, Axis: reading.ByEpoch, Value: values[len(values)-1]}
	for i, y := range values {
		metric.Curve = append(metric.Curve, reading.Point{X: float64(i), Y: y})
	}
	return results.Run{TaskStatus: dispatch.TaskStatus{ID: &id, State: dispatch.Done, Attempts: 1}, Metrics: []reading.Metric{metric}}
}

func TestAChartHasALineForEachRunAndAGapWhereOneDiverged(t *testing.T) {
	runs := []results.Run{runWith(1, "loss", 4, 2, 0), runWith(2, "loss", 3, math.NaN(), 1), runWith(3, "score", 7)}
	charts := newCharts(runs, []string{"loss", "score"}, map[int64]string{1: "1 lr=1", 2: "2 lr=2"})
	want := []line{
		{ID: 1, Color: 1, Title: "1 lr=1: 0", Path: "M0,0h0L500,500L1000,1000"},
		{ID: 2, Color: 2, Title: "2 lr=2: 1", Path: "M0,250h0M1000,750h0"},
	}
	if len(charts) != 1 || !slices.Equal(charts[0].Lines, want) {
		t.Errorf("got %+v", charts)
	}
}

func TestManyLongCurvesMakeASmallPage(t *testing.T) {
	var runs []results.Run
	for id := range int64(mostLines) {
		run := runWith(id+1, "m", make([]float64, reading.MostPoints)...)
		for i := range 2 * mostMetrics {
			metric := run.Metrics[0]
			metric.Name = strings.Repeat("m", i+2)
			run.Metrics = append(run.Metrics, metric)
		}
		runs = append(runs, run)
	}
	var page strings.Builder
	if err := Write(&page, Facts{Runs: runs}, now); err != nil {
		t.Fatal(err)
	}
	if lines := strings.Count(page.String(), "<path"); lines != mostLines*mostMetrics || page.Len() > 2<<20 {
		t.Errorf("%d lines in %d bytes", lines, page.Len())
	}
	wantAll(t, page.String(), "gpuqueue results also has")
}

func TestParametersAndMetricsStayText(t *testing.T) {
	const markup = `"><img src=x>`
	run := runWith(1, markup, 1, math.NaN())
	run.Params = tasks.ParamList{{Name: markup + "1", Value: markup}}
	var page strings.Builder
	if err := Write(&page, Facts{Runs: []results.Run{run}, Notes: []string{markup}}, now); err != nil {
		t.Fatal(err)
	}
	wantAll(t, page.String(), "<button>&#34;&gt;&lt;img src=x&gt;1</button>", `diverged">NaN</td>`)
	if strings.Contains(page.String(), "<img") {
		t.Error("the page holds markup")
	}
}
