package reading

import "time"

// A Summary is what a log says of its last attempt. All its text is safe to print on one line of a terminal.
type Summary struct {
	Metrics  []Metric // in the order in which they first appeared
	Progress Progress
	LastLine string // the last that is not blank; of a bar, its last state
	Cause    string // the line that best explains a failure, if the attempt failed; "" if there is none
}

// A Metric is a number that a task printed under a name.
type Metric struct {
	Name  string  // as printed
	Value float64 // the last one; it may be NaN or infinite
	Line  string  // where Value was read; a long line is shortened
	Count int64   // how often it was printed

	Axis  Axis
	Curve []Point // at most MostPoints, evenly thinned; the last is Value
}

// An Axis says what the X of a curve counts.
type Axis string

// The axes of a curve.
const (
	ByOrder Axis = "" // the metric's own values, from 1
	ByStep  Axis = "step"
	ByEpoch Axis = "epoch"
)

// A Point is one value of a metric. Y may be NaN or infinite.
type Point struct{ X, Y float64 }

// Progress is how far an attempt has come.
type Progress struct {
	Known    bool
	Fraction float64       // from 0 to 1
	WholeRun bool          // false where the bar may cover only a part, such as one epoch
	Left     time.Duration // when the log was last written; 0 if unknown, and always unless WholeRun
	Step     time.Duration // how long one step of the bar takes; 0 if unknown
}

// LeftAfter is the time left once the log has been silent for a while. It is 0 if that is unknown,
// or if the bar should have moved by now: the task may hang.
func (p Progress) LeftAfter(silent time.Duration) time.Duration {
	if p.Overdue(silent) {
		return 0
	}
	return max(p.Left-silent, 0)
}

// Overdue reports whether a bar that told its time left has stood still for longer than its pace explains.
func (p Progress) Overdue(silent time.Duration) bool {
	return p.Left > 0 && (silent >= p.Left || silent > max(15*time.Second, 3*p.Step))
}

// Bounds on a Summary, whatever the log holds.
const (
	MostMetrics = 200
	MostPoints  = 256
)
