package reading

import (
	"math"
	"slices"
)

// A curve keeps every Stride-th value of a metric, and the last. When it is full, it drops every second one.
type curve struct {
	Kept   []sample
	Last   sample
	Count  int64
	Stride int64

	Steps, Epochs scale
}

// A sample is a value with all that its X could be. Which of them suits is known only later.
type sample struct {
	Order int64
	At    place
	Y     float64
}

// A scale says whether a counter suits as a curve's X.
type scale struct {
	Broken bool  // it has gone back, or is unknown
	Rises  int64 // from one value to the next
}

// note takes the counter's move from one value of the metric to the next. It may be unknown at first.
func (s *scale) note(from, to float64) {
	s.Broken = s.Broken || to < from || math.IsNaN(to) && !math.IsNaN(from)
	if to > from {
		s.Rises++
	}
}

// suits allows for each of 16 ranks to print a value.
func (s scale) suits(last float64, count int64) bool {
	return !s.Broken && !math.IsNaN(last) && !math.IsInf(last, 0) && (count == 1 || s.Rises*16 >= count-1)
}

func (c *curve) add(at place, y float64) {
	if c.Count > 0 {
		c.Steps.note(c.Last.At.Step, at.Step)
		c.Epochs.note(c.Last.At.Epoch, at.Epoch)
	}
	c.Stride = max(c.Stride, 1)
	c.Last = sample{Order: c.Count, At: at, Y: y}
	c.Count++

	if c.Last.Order%c.Stride == 0 {
		c.Kept = append(c.Kept, c.Last)
	}
	if len(c.Kept) == MostPoints {
		c.Stride *= 2
		c.Kept = slices.DeleteFunc(c.Kept, func(s sample) bool { return s.Order%c.Stride != 0 })
	}
}

func (c *curve) axis() Axis {
	steps := c.Steps.suits(c.Last.At.Step, c.Count)
	epochs := c.Epochs.suits(c.Last.At.Epoch, c.Count)
	switch {
	case steps && (!epochs || c.Steps.Rises >= c.Epochs.Rises):
		return ByStep
	case epochs:
		return ByEpoch
	}
	return ByOrder
}

func (s sample) x(axis Axis) float64 {
	switch axis {
	case ByStep:
		return s.At.Step
	case ByEpoch:
		return s.At.Epoch
	}
	return float64(s.Order + 1)
}

// rewind keeps only the values from before the place where a new attempt begins. Without a counter, that is none.
func (c *curve) rewind(to place) {
	axis := c.axis()
	resumes := sample{At: to}.x(axis)
	earlier := slices.DeleteFunc(c.samples(), func(s sample) bool { return !(s.x(axis) < resumes) })
	if len(earlier) == 0 {
		*c = curve{}
		return
	}
	c.Last = earlier[len(earlier)-1]
	c.Count = c.Last.Order + 1
	c.Kept = slices.DeleteFunc(earlier, func(s sample) bool { return s.Order%c.Stride != 0 })
}

// samples returns those that are kept, and the last.
func (c *curve) samples() []sample {
	all := slices.Clone(c.Kept)
	if c.Last.Order%c.Stride != 0 {
		all = append(all, c.Last)
	}
	return all
}

func (c *curve) points() (Axis, []Point) {
	axis := c.axis()
	points := make([]Point, 0, len(c.Kept)+1)
	for _, s := range c.samples() {
		if x := s.x(axis); !math.IsNaN(x) && !math.IsInf(x, 0) {
			points = append(points, Point{X: x, Y: s.Y})
		}
	}
	return axis, points
}
