package reading

import "math"

// A trust says whether a pair is a metric.
type trust byte

const (
	distrusted trust = iota
	ifKnown          // only as a new value of what is a metric already
	fallback         // only in a log that has neither a known metric nor any settings
	tentative        // only until the run begins: it may be a setting with the name of a measure
	trusted
)

// A lineKind is what a line is for.
type lineKind byte

const (
	plainLine    lineKind = iota
	reportLine            // it tells how the run is going
	settingsLine          // or it is source code
)

// A block is a run of lines that each hold one name and one value.
type block byte

const (
	noBlock block = iota
	resultsBlock
	settingsBlock
)

// A judge decides which pairs are metrics.
type judge struct {
	Block       block // that of the line above
	Settings    int   // how many lines that block has, if it is of settings
	SawMeasure  bool  // the run has begun, so settings have mostly been printed
	SawSettings bool
	SawRun      bool // a line has had both a counter and a metric
}

// decide sets the trust of each of a line's pairs.
func (j *judge) decide(l *line) lineKind {
	kind := j.kindOf(l)
	for i := range l.pairs {
		p := &l.pairs[i]
		p.trust = j.trustOf(l, p, kind)
		isWholeLine := p.first == 0 && p.last == len(l.tokens)-1 && p.name.class == measureName && kind == plainLine && p.sign == ' '
		if p.trust == distrusted && (kind == reportLine || isWholeLine) && (!p.decimal || p.isWholeSetting()) {
			p.trust = ifKnown // a value that happens to be whole
		}
		if p.trust == trusted && j.mayBeSetting(l, p) {
			p.trust = tentative
		}
		j.SawRun = j.SawRun || p.trust == trusted && (l.counters.any() || l.counters.drawn)
		j.SawMeasure = j.SawMeasure || p.trust == trusted && p.name.class == measureName
	}
	j.Block = j.blockAfter(l, kind)
	j.Settings++
	if j.Block != settingsBlock {
		j.Settings = 0
	}
	j.SawSettings = j.SawSettings || j.Block == settingsBlock
	return kind
}

// leastTrust is what a metric needs in order to be shown, given the lines so far.
func (j *judge) leastTrust() trust {
	switch {
	case !j.SawMeasure && !j.SawSettings:
		return fallback
	case !j.SawRun:
		return tentative
	}
	return trusted
}

// mayBeSetting is true of a round number on a line of its own, before any metric, such as "iou: 0.5".
func (j *judge) mayBeSetting(l *line, p *pair) bool {
	if j.SawMeasure || j.SawRun || j.Block == resultsBlock || len(l.pairs) > 1 || l.counters.any() || l.counters.drawn {
		return false
	}
	isKey := p.name.class == measureName && p.words() == 1 && (p.sign == ':' || p.sign == '=')
	return isKey && p.digits <= 2 && p.isFinite() && (p.name.any&splits == 0 || p.value == 0)
}

func (p *pair) isFinite() bool { return !math.IsNaN(p.value) && !math.IsInf(p.value, 0) }

// isWholeSetting is true of "version: 1.000".
func (p *pair) isWholeSetting() bool {
	return p.name.class == settingName && p.isFinite() && p.value == math.Trunc(p.value)
}

func (j *judge) kindOf(l *line) lineKind {
	measured := 0
	chosen := l.settings
	for i := range l.pairs {
		switch p := &l.pairs[i]; {
		case p.measures():
			measured++
		case p.name.class == settingName:
			chosen++
		}
	}

	counted := l.counters.any()
	switch {
	case l.inTable || l.counters.drawn, counted && measured > 0 && chosen <= 4+2*measured:
		return reportLine
	case chosen >= 2 && chosen > measured:
		return settingsLine
	case j.Block == settingsBlock && len(l.pairs) == 0 && l.endsWithValue() && l.counters.bar.Total+l.counters.epoch.Total == 0:
		return settingsLine // "epoch: 100"
	case j.Block == settingsBlock && !counted && len(l.pairs) == 1 && j.continuesSettings(l, &l.pairs[0]):
		return settingsLine
	case measured > 0 || counted && len(l.pairs) > 0:
		return reportLine
	}
	return plainLine
}

// continuesSettings reports whether the one pair of a line, below a setting, is likely to be another.
func (j *judge) continuesSettings(l *line, p *pair) bool {
	indented := l.at(p.first).gap == wide || isQuote(l.at(p.first-1).kind)
	if p.name.class == measureName {
		round := !p.decimal || p.value == 0 // "precision: 16"
		return (indented || round && j.Settings >= 3) && p.sign != '|' && !p.looksMeasured()
	}
	return (indented || p.words() == 1) && !p.measures()
}

// measures reports whether a pair's name and the form of its value both fit a measure.
func (p *pair) measures() bool {
	return p.decimal && (p.name.class == measureName || p.name.class == splitName && p.digits >= 3)
}

// looksMeasured reports whether a pair is a measure even among settings, whose values are round.
func (p *pair) looksMeasured() bool {
	if p.name.class != measureName || !p.decimal || p.value == 0 {
		return false
	}
	return p.digits >= 3 || p.name.any&splits != 0 && p.digits == 2 || math.IsNaN(p.value)
}

func (j *judge) trustOf(l *line, p *pair, kind lineKind) trust {
	class := p.name.class
	counted := l.counters.any() || l.counters.drawn
	alone := len(l.pairs) == 1 && l.endsWithValue()
	listed := alone && j.Block == resultsBlock && l.isAligned(p)

	switch {
	case l.inTable:
		return trustIf(p.decimal || class == measureName)
	case p.isWholeSetting():
		return distrusted
	case !p.isFinite() && class != measureName && kind != reportLine && !listed:
		return ifKnown // "best gain: -inf" in a warning is no run that has diverged
	case kind == settingsLine:
		return trustIf(p.looksMeasured())
	case p.sign == '=' && alone && !counted && !listed && l.at(p.last).gap > 0 && (p.value == 0 || p.digits == 1 && math.Abs(p.value) >= 100):
		return distrusted // "best_loss = 1e9" in source code
	case alone && !counted && !listed && !j.SawMeasure && p.sign != '|' && l.at(p.first).gap == wide && p.digits == 1 && p.decimal:
		return fallback // "    min_iou=0.3,"
	case class == measureName && p.decimal:
		return trustIf(p.sign != ' ' || p.words() <= 4)
	case class == measureName:
		isCode := p.name.whole&measures != 0 && p.name.text[0]|0x20 == 'e' // "error: 2"
		return trustIf(listed || p.sign == '|' || counted && !isCode || p.sign != ' ' && p.words() <= 3 && !isCode)
	case !p.decimal && (class == settingName || class == splitName && p.name.whole&splits != 0):
		return distrusted
	case listed:
		return trustIf(class != settingName || p.sign != ':' && p.digits >= 3)
	case p.sign == ' ':
		return trustIf(p.decimal && p.words() <= 3 && kind == reportLine && (len(l.pairs) > 1 || class != settingName && p.words() == 1))
	case kind == reportLine:
		return trustIf(p.words() <= 5 && (counted || class != settingName && p.decimal))
	case class == settingName || class == costName || !p.decimal || p.words() > 4:
		return distrusted
	case j.SawMeasure || class == splitName && p.digits >= 2:
		return trusted
	}
	return fallback
}

func trustIf(sure bool) trust {
	if sure {
		return trusted
	}
	return distrusted
}

// words counts the words of a pair's name.
func (p *pair) words() int {
	n := 1
	for i := range len(p.name.text) {
		if p.name.text[i] == ' ' {
			n++
		}
	}
	return n
}

// endsWithValue reports whether a line ends with a number, or with one and the punctuation of a list.
func (l *line) endsWithValue() bool {
	i := len(l.tokens) - 1
	for k := l.at(i).kind; k == ',' || k == '|' || k == '%' || isQuote(k); k = l.at(i).kind {
		i--
	}
	return l.at(i).kind == number
}

// isAligned reports whether a pair looks like one of a list: it has one word, or stands apart from what is before it.
func (l *line) isAligned(p *pair) bool { return p.words() == 1 || l.at(p.first).gap == wide }

// blockAfter says which block the next line would belong to.
func (j *judge) blockAfter(l *line, kind lineKind) block {
	if kind == settingsLine {
		return settingsBlock
	}
	if len(l.pairs) == 1 && !l.counters.any() {
		switch p := &l.pairs[0]; {
		case j.Block == resultsBlock:
			return resultsBlock
		case p.name.class == settingName && p.sign != ' ' && p.words() == 1:
			return settingsBlock
		case p.trust == trusted && p.name.class == measureName && (p.sign == '|' || l.at(p.first).gap == wide):
			return resultsBlock
		case p.trust >= tentative:
			return noBlock
		}
		return j.Block
	}
	if len(l.pairs) > 1 || l.counters.bar.Total > 0 {
		return noBlock
	}

	words := 0
	for i, t := range l.tokens {
		if t.kind != word {
			continue
		}
		words++
		if words > 6 {
			return noBlock
		}
		if l.is(i, heads) && l.settings == 0 && (j.Block != settingsBlock || l.at(i+1).kind != ':') && l.at(i+2).kind != word {
			return resultsBlock
		}
	}
	if l.settings > 0 && j.Block != resultsBlock {
		return settingsBlock
	}
	if words <= 3 {
		return j.Block // a rule, a section, or a value that is no number
	}
	return noBlock
}
