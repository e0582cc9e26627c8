package reading

import (
	"bytes"
	"slices"
	"time"
)

// counters are what one line says of where the run is.
type counters struct {
	epoch count
	step  count
	bar   bar // its Total is 0 if there is none

	drawn      bool // the bar is drawn, and not only counted
	fractional bool // the epoch has decimals, so it is worked out from steps
	batches    bool // step counts within an epoch
}

// A count is "3" or "3/10".
type count struct {
	Known bool
	N     float64
	Total float64 // 0 if not given
}

func (c counters) any() bool { return c.epoch.Known || c.step.Known || c.bar.Total > 0 }

// readCounter reads the number at i as a counter or a lone fraction, if it is one. end is where its name would end.
func (l *line) readCounter(i, end, free int) (last int, found bool) {
	at, senses := l.counterWord(i, end)
	if at < free || senses == 0 {
		return l.readFraction(i)
	}
	c, last := l.countAt(i)
	switch {
	case !l.isInteger(i) && (senses&countsEpoch == 0 || !l.at(i).decimal || l.at(i+1).kind == word && l.at(i+1).gap == 1 && l.is(i+1, costs)):
		return i, false
	case l.wordAt(at-1).class == measureName && l.at(at).gap == 1 && l.at(i).decimal:
		return i, false // "loss epoch: 0.3"
	case l.is(at-1, elsewhen) && l.at(at).gap == 1, l.at(at-1).kind == '-' && l.at(at).gap == 0, l.at(at-1).kind == '(' && l.at(at-2).kind == number:
		return last, true
	}

	if senses&countsEpoch != 0 {
		l.counters.epoch = c
		l.counters.fractional = l.at(i).decimal
	} else {
		l.counters.step = c
		l.counters.batches = senses&countsBatch != 0
		if c.Total > 0 {
			l.counters.bar = bar{N: c.N, Total: c.Total, Partial: l.counters.batches, Side: l.hasSidework(i), Left: l.eta(last)}
		}
	}
	return l.readValueAt(at, last, free), true
}

// readValueAt reads the pair in "loss at step 100: 0.3", given the counter's word and its last token. It returns the last token used.
func (l *line) readValueAt(counter, last, free int) int {
	if !l.is(counter-1, links) || l.at(last+1).kind != ':' || l.at(last+2).kind != number {
		return last
	}
	first, end, found := l.nameEndingAt(counter-2, free, ':')
	if !found || l.nameOf(first, end) == noName {
		return last
	}
	l.addPair(l.nameOf(first, end), first, last+2, ':')
	return last + 2
}

// countAt reads "3", "3/10" or "3 of 10".
func (l *line) countAt(i int) (c count, last int) {
	joined := l.at(i+1).kind == '/' || l.at(i+1).kind == word && string(l.span(i+1, i+1)) == "of"
	if !joined || !l.isInteger(i) || !l.isInteger(i+2) {
		return count{Known: true, N: l.value(i)}, i
	}
	c = count{Known: true, N: l.value(i), Total: l.value(i + 2)}
	if c.N > c.Total || c.Total > 1e15 {
		c.Total = 0
	}
	return c, i + 2
}

// counterWord finds the word in "epoch 3", "Epoch: [3]" or "Iter(train) [3/10]", and says what it counts.
func (l *line) counterWord(i, end int) (at int, senses sense) {
	at = end
	if k := l.at(i - 1).kind; k == '[' || k == '(' || k == '#' {
		at = i - 2
		if l.at(at).kind == ':' {
			at--
		}
	}
	if l.at(at).kind == ')' && l.at(at-2).kind == '(' && l.is(at-1, splits) {
		at -= 3
	}
	return at, l.wordAt(at).whole & (countsEpoch | countsStep | countsBatch)
}

// readFraction reads "[50/310]", or the "50/310" before a row of signs. Of two in a row, the first counts epochs.
func (l *line) readFraction(i int) (last int, found bool) {
	if l.at(i+1).kind != '/' {
		return i, false
	}
	c, last := l.countAt(i)
	after := l.at(last + 1).kind
	bracketed := (l.at(i-1).kind == '[' || l.at(i-1).kind == '(') && (after == ']' || after == ')' || after == '(')
	bracketed = bracketed || slices.Contains([]string{"batches", "steps", "iters"}, l.wordAt(last+1).text)
	leads := i == 0 && (after == '[' || after == '-' || after == other && l.text[l.at(last+1).start] >= 0x80)
	ofAValue := l.at(i-2).kind == '%' || l.at(i-2).kind == number && l.at(i-2).decimal // "93.5% (1871/2000)"
	if c.Total == 0 || !bracketed && !leads || ofAValue {
		return i, false
	}

	if earlier := l.counters.bar; earlier.Total > 0 && !l.counters.epoch.Known && !l.counters.step.Known {
		l.counters.epoch = count{Known: true, N: earlier.N, Total: earlier.Total}
	}
	if l.counters.step.Total == 0 {
		l.counters.bar = bar{N: c.N, Total: c.Total, Partial: true, Side: l.hasSidework(i)}
		l.counters.drawn = leads && after != '-'
	}
	return last, true
}

// hasSidework reports whether a word shortly before a token says that what is counted is not the run.
func (l *line) hasSidework(i int) bool {
	for j := max(i-12, 0); j < i; j++ {
		if l.wordAt(j).any&sidework != 0 && l.wordAt(j).class != measureName {
			return true
		}
	}
	return false
}

// eta reads "eta: 2 days, 3:10:44" after a token, or returns 0.
func (l *line) eta(after int) time.Duration {
	for i := after + 1; i+1 < len(l.tokens); i++ {
		if t := l.tokens[i]; t.end-t.start != 3 || !bytes.EqualFold(l.span(i, i), []byte("eta")) {
			continue
		}
		return parseClock(bytes.TrimLeft(l.text[l.tokens[i].end:], ":= "))
	}
	return 0
}

// takeBar adds a drawn bar to the line that holds its label and its figures.
func (l *line) takeBar(b bar) {
	label := 0
	for label < len(l.tokens) && int(l.tokens[label].start) < b.labelLength {
		label++
	}
	b.Side = b.Side || !l.counters.epoch.Known && l.hasSidework(label)
	b.Partial = l.counters.epoch.Total != b.Total && l.labelNumbersAPart(label, b)
	l.counters.bar = b
	l.counters.drawn = true
	if !b.Partial && l.counters.epoch.Total == b.Total {
		l.counters.epoch.Total = 0 // the bar says the same, and more
	}
}

// labelNumbersAPart reports whether a bar's label, which ends before a token, says which of several bars it is.
func (l *line) labelNumbersAPart(label int, b bar) bool {
	if step := l.counters.step; step.Total > 0 && step.Total != b.Total {
		return true
	}
	for i := range label {
		numbered := i+1 < label && l.isInteger(i+1) && l.is(i, splits|takesNumber)
		if numbered || l.is(i, countsEpoch) && l.counters.epoch.Known || l.at(i).kind == word && l.isGluedCounter(i) {
			return true
		}
	}
	return l.inTable
}
