package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gpuqueue/internal/reading"
	"gpuqueue/internal/results"
)

const (
	// mostLines is how many runs, the newest, have their curves drawn.
	mostLines = 200
	// mostPoints is shared among all lines, so that a phone can draw the page.
	mostPoints = 60_000
	// colors is how many page.css has.
	colors = 10
)

// A chart is one metric, with a line for each run that printed it.
type chart struct {
	Metric string
	Axis   string
	X, Y   scale
	Lines  []line
}

// A line is an SVG path in a box of 1000 by 1000.
type line struct {
	ID    int64
	Color int
	Title string
	Path  string
}

// A curve is one run's values of one metric.
type curve struct {
	id     int64
	points []reading.Point
}

func colorOf(id int64) int { return int(id % colors) }

// newCharts draws the metrics that have been printed more than once. labels name the tasks.
func newCharts(runs []results.Run, metrics []string, labels map[int64]string) (charts []chart) {
	type key struct {
		metric string
		axis   reading.Axis
	}
	curves := map[key][]curve{}
	lines := 0
	for _, run := range runs {
		for _, m := range run.Metrics {
			isItsOwnAxis := strings.EqualFold(m.Name, string(m.Axis))
			if len(m.Curve) > 1 && !isItsOwnAxis && slices.Contains(metrics, m.Name) {
				k := key{m.Name, m.Axis}
				curves[k] = append(curves[k], curve{*run.ID, m.Curve})
				lines++
			}
		}
	}

	// Steps and epochs cannot share an axis, so a metric that runs count in both ways has a chart for each.
	for _, metric := range metrics {
		for _, axis := range []reading.Axis{reading.ByStep, reading.ByEpoch, reading.ByOrder} {
			if some := curves[key{metric, axis}]; len(some) > 0 {
				c := newChart(some, max(2, mostPoints/lines), labels)
				c.Metric = plain(metric, 60)
				c.Axis = axisName(axis)
				charts = append(charts, c)
			}
		}
	}
	return charts
}

func axisName(axis reading.Axis) string {
	if axis == reading.ByOrder {
		return "order of printing"
	}
	return string(axis)
}

func newChart(curves []curve, pointsEach int, labels map[int64]string) chart {
	var xs, ys []float64
	for i, c := range curves {
		curves[i].points = thinned(c.points, pointsEach)
		for _, p := range curves[i].points {
			xs = append(xs, p.X)
			ys = append(ys, p.Y)
		}
	}

	c := chart{X: countScale(xs), Y: valueScale(ys)}
	for _, one := range curves {
		last := one.points[len(one.points)-1].Y
		title := fmt.Sprintf("%s: %s", labels[one.id], results.Number(last, 6))
		c.Lines = append(c.Lines, line{ID: one.id, Color: colorOf(one.id), Title: title, Path: c.path(one.points)})
	}
	return c
}

// thinned picks at most n points evenly, with the first and the last.
func thinned(points []reading.Point, n int) []reading.Point {
	if len(points) <= n {
		return points
	}
	picked := make([]reading.Point, n)
	for i := range picked {
		picked[i] = points[i*(len(points)-1)/(n-1)]
	}
	return picked
}

// path leaves a gap where a value is not finite. Each piece begins with a step of no length, so that a lone point shows as a dot.
func (c chart) path(points []reading.Point) string {
	var path strings.Builder
	drawing := false
	for _, p := range points {
		if !isFinite(p.Y) {
			drawing = false
			continue
		}
		at := fmt.Sprintf("%.0f,%.0f", 10*c.X.place(p.X), 1000-10*c.Y.place(p.Y))
		if drawing {
			path.WriteString("L" + at)
		} else {
			path.WriteString("M" + at + "h0")
		}
		drawing = true
	}
	return path.String()
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
