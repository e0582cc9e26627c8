package reading

import (
	"bytes"
	"slices"
)

// A store holds the metrics that have been read.
type store struct {
	Series []*series // in the order of their first values

	byKey map[key]*series // made from Series when first needed
}

type key struct{ group, name string }

// A series is one metric.
type series struct {
	Group, Name string
	Trust       trust   // the most that any of its values had
	BarTotal    float64 // of the bar that had its last value, or 0
	Stale       bool    // that bar has since been cut short before it
	Outdated    bool    // an earlier attempt printed it, and the last has not
	Line        []byte
	Curve       curve
}

func (s *store) record(p *pair, line []byte, at place, barTotal float64) {
	m := s.find(key{p.group, p.name.text}, p.trust != ifKnown)
	if m == nil {
		return
	}
	if m.Outdated {
		m.Curve.rewind(at)
		m.Outdated = false
	}
	// A name that nothing vouches for is a metric once its value changes.
	m.Trust = max(m.Trust, p.trust)
	if m.Curve.Count >= 2 && (p.digits >= 3 || p.trust == tentative) && p.value != m.Curve.Last.Y {
		m.Trust = trusted
	}
	m.BarTotal = barTotal
	m.Stale = false
	m.Curve.add(at, p.value)

	// Of a long line, the part around the value is kept. Bars shift that a little, so it is found again by its name.
	if len(line) > 4*longestQuote {
		from := max(bytes.LastIndex(line[:min(p.offset, len(line))], []byte(p.name.text))-longestQuote/3, 0)
		line = line[from:min(from+longestQuote, len(line))]
	}
	m.Line = append(m.Line[:0], line...)
}

// find returns a metric's series, or nil. With add, it makes one if there is room.
func (s *store) find(k key, add bool) *series {
	if s.byKey == nil {
		s.byKey = map[key]*series{}
		for _, m := range s.Series {
			s.byKey[key{m.Group, m.Name}] = m
		}
	}
	if m := s.byKey[k]; m != nil || !add {
		return m
	}
	if len(s.Series) == MostMetrics && !s.makeRoom() {
		return nil
	}
	m := &series{Group: k.group, Name: k.name}
	s.Series = append(s.Series, m)
	s.byKey[k] = m
	return m
}

// makeRoom drops a metric that was printed only once, so that a flood of names does not shut out the final score.
// It spares the first half, which are likely to be the run's own.
func (s *store) makeRoom() bool {
	const spared = MostMetrics / 2
	i := slices.IndexFunc(s.Series[spared:], func(m *series) bool { return m.Curve.Count == 1 || m.Outdated })
	if i < 0 {
		return false
	}
	m := s.Series[spared+i]
	delete(s.byKey, key{m.Group, m.Name})
	s.Series = slices.Delete(s.Series, spared+i, spared+i+1)
	return true
}

// cutShort withholds what a bar has shown so far. It has outgrown its line, so newer values may be missing.
func (s *store) cutShort(barTotal float64) {
	for _, m := range s.Series {
		m.Stale = m.Stale || m.BarTotal > 0 && m.BarTotal == barTotal
	}
}

func (s *store) outdate() {
	for _, m := range s.Series {
		m.Outdated = true
	}
}

func (s *store) clone() (c store) {
	for _, m := range s.Series {
		own := *m
		own.Line = slices.Clone(m.Line)
		own.Curve.Kept = slices.Clone(m.Curve.Kept)
		c.Series = append(c.Series, &own)
	}
	return c
}

// summary returns the last attempt's metrics that have some trust. A name has its group before it only where another has that name.
func (s *store) summary(least trust) (metrics []Metric) {
	shown := slices.DeleteFunc(slices.Clone(s.Series), func(m *series) bool { return m.Outdated || m.Stale || m.Trust < least })
	uses := map[string]int{}
	for _, m := range shown {
		uses[m.Name]++
	}

	taken := map[string]bool{}
	for _, m := range shown {
		name := m.Name
		if uses[name] > 1 && m.Group != "" {
			name = m.Group + " " + name
		}
		name = shorten([]byte(name))
		if taken[name] {
			continue
		}
		taken[name] = true
		axis, points := m.Curve.points()
		metrics = append(metrics, Metric{Name: name, Value: m.Curve.Last.Y, Line: shorten(m.Line), Count: m.Curve.Count, Axis: axis, Curve: points})
	}
	return metrics
}
