package reading

import (
	"math"
	"time"
)

// A position is how far the run has come, by its counters and bars.
type position struct {
	Epoch     count
	HasEpochs bool    // whole epochs have been counted, so a bar is likely to cover one
	FromZero  bool    // the first was number 0
	Within    float64 // the share of this epoch that is done
	Summed    bool    // a line has summed this epoch up
	SummedBy  string  // the first metric of the last line that did
	Running   string  // a metric that is printed several times in an epoch, and so sums none up
	Repeated  bool    // the epochs have begun again, so the run has several rounds of them
	Exact     bool    // Epoch has decimals

	Step count

	Bar      bar           // the outermost one
	BarEpoch float64       // in which it last moved
	Pace     time.Duration // between its moves
	Since    int           // how often the counters have moved since it did
	Reported bool          // metrics were printed while it ran
	Trained  bool          // such a bar has ended, so the next is not all of the run
}

// read takes a line's counters, and reports whether the run has moved. reports says that the line has metrics.
func (p *position) read(l *line, reports bool) (moved bool) {
	c := l.counters
	before := *p
	reports = reports && len(l.pairs) > 0
	if !c.drawn && !reports && !c.epoch.Known && !c.step.Known {
		return false // a lone fraction may count anything
	}

	if c.epoch.Known {
		p.takeEpoch(c)
	}
	if c.step.Known {
		p.Step = c.step
	}
	if c.bar.Total == 1 && c.epoch.Total == 0 && c.step.Total == 0 {
		c.bar.Side = true // a run has more than one step
	}
	if c.bar.Total > 0 {
		p.takeBar(c)
	} else if c.epoch.Known && !c.step.Known && reports {
		p.sumUp(l.pairs[0].name.text)
	}
	p.Reported = p.Reported || reports
	moved = p.Epoch != before.Epoch || p.Step != before.Step || p.Bar.N != before.Bar.N
	if moved && c.bar.Total == 0 {
		p.Since++
	}
	return moved
}

// sumUp takes a line with an epoch and metrics for the end of that epoch, unless such lines also come in its course.
func (p *position) sumUp(metric string) {
	if p.Summed && p.SummedBy == metric {
		p.Running = metric
		p.Within = 0
	}
	p.SummedBy = metric
	p.Summed = metric != p.Running
	if p.Summed {
		p.Within = 1
	}
}

func (p *position) takeEpoch(c counters) {
	epoch := c.epoch
	if epoch.Total == 0 && epoch.N <= p.Epoch.Total {
		epoch.Total = p.Epoch.Total
	}
	if !p.Epoch.Known || epoch.N != p.Epoch.N {
		p.Repeated = p.Repeated || c.epoch.Total > 0 && epoch.N <= 1 && p.Epoch.N > epoch.N+1
		p.Within = 0
		p.Summed = false
	}
	p.Epoch = epoch
	p.Exact = c.fractional
	p.HasEpochs = p.HasEpochs || !c.fractional
	p.FromZero = p.FromZero || epoch.N == 0
}

func (p *position) takeBar(c counters) {
	b := c.bar
	old := p.Bar
	if p.Epoch.Total == 1 && !b.Side && !old.Side && old.Total > 0 {
		another := b.Total != old.Total && (p.BarEpoch >= 0 || !old.finished())
		p.Repeated = p.Repeated || another || b.N < old.N/2 && old.finished() // "epoch 1/1" is a part of some larger round
	}
	switch {
	case b.Total != old.Total || b.Side != old.Side:
		if p.encloses(b) {
			return
		}
		p.Trained = p.Trained || p.Reported && old.Total > 0 && !old.Side
		p.Reported = false
		b.Partial = b.Partial || b.Side || p.HasEpochs || p.Trained
	case b.N < old.N/2 && old.N > old.Total/2: // ranks that are a little out of step have not begun again
		b.Partial = true
		if p.Summed && !c.epoch.Known && !b.Side {
			p.takeEpoch(counters{epoch: count{Known: true, N: min(p.Epoch.N+1, max(p.Epoch.Total, p.Epoch.N))}})
		}
	case b.N > old.N && old.N > 0 && p.Epoch.N > p.BarEpoch && p.BarEpoch >= 0 && !b.Side:
		b.Partial = false // it has gone on from one epoch to the next
	default:
		b.Partial = old.Partial || b.Partial && b.N <= 1
	}

	p.Bar = b
	p.Since = 0
	p.BarEpoch = -1
	if p.Epoch.Known {
		p.BarEpoch = p.Epoch.N
	}
	if !b.finished() && (b.N != old.N || b.Total != old.Total) {
		steps := 1.0
		if b.Total == old.Total {
			steps = max(b.N-old.N, 1)
		}
		p.Pace = time.Duration(float64(b.Left) * min(steps/(b.Total-b.N), 1))
	}
	if b.Partial && !b.Side {
		p.Within = max(p.Within, b.N/b.Total)
	}
	if !b.Partial && !c.step.Known {
		p.Step = count{Known: true, N: b.N}
	}
}

// encloses reports whether another bar runs within the one that is followed.
func (p *position) encloses(inner bar) bool {
	outer := p.Bar
	abandoned := outer.Left > 0 && inner.Spent > outer.Left+time.Minute && !inner.Side
	if outer.finished() || outer.Side || abandoned {
		return false
	}
	return !outer.Partial || inner.Side || p.Epoch.Known && p.Epoch.N == p.BarEpoch
}

// skip forgets where the run is, and keeps what is known of its kind.
func (p *position) skip() {
	p.Epoch = count{}
	p.Step = count{}
	p.Within = 0
	p.BarEpoch = -1
}

func (p *position) progress() Progress {
	b := p.Bar
	switch {
	case b.finished() && (b.Side || p.Since > 2) && p.Epoch.Total == 0:
		return Progress{} // the run has gone on without it
	case b.Total > 0 && !b.Partial && (!b.finished() || p.Epoch.Total == 0):
		return Progress{Known: true, Fraction: b.N / b.Total, WholeRun: true, Left: b.Left, Step: p.Pace}
	case p.Epoch.Total > 1, p.Epoch.Total == 1 && !p.Repeated:
		return Progress{Known: true, Fraction: p.shareOfEpochs(), WholeRun: !p.Repeated}
	case b.Total > 0:
		return Progress{Known: true, Fraction: b.N / b.Total}
	}
	return Progress{}
}

func (p *position) shareOfEpochs() float64 {
	done := p.Epoch.N - 1 + p.Within
	total := p.Epoch.Total
	if p.FromZero {
		done++
		// The total is then the number of epochs, or that of the last, which is seldom round.
		if math.Mod(total, 5) == 4 || p.Epoch.N == total {
			total++
		}
	}
	return min(max(done/total, 0), 1)
}

// A place is where in the run a value was printed. What is unknown is NaN.
type place struct{ Step, Epoch float64 }

func (p *position) place() place {
	at := place{Step: math.NaN(), Epoch: math.NaN()}
	if p.Step.Known {
		at.Step = p.Step.N
	}
	switch {
	case !p.Epoch.Known:
	case p.Exact || p.Within == 0 && !p.Bar.Partial:
		at.Epoch = p.Epoch.N
	default:
		at.Epoch = p.Epoch.N - 1 + p.Within
	}
	return at
}
