package reading

import (
	"bytes"
	"slices"
	"strings"
)

// A pair is a number with a name.
type pair struct {
	name  *name
	group string // tells it from others of that name, such as the task in a table; mostly ""
	value float64
	trust trust

	first, last int  // its tokens
	sign        kind // between the two: ':', '=', '|', or ' ' for none
	decimal     bool // a percentage or a ratio counts as one
	digits      int  // significant ones, as printed
	average     int  // the token of a lone number in brackets after it, or 0
	offset      int  // of its value in the text
}

// findPairs finds the line's counters and pairs.
func (l *line) findPairs() {
	free := 0 // the first token that no pair or counter has used
	for i := 0; i < len(l.tokens); i++ {
		switch l.tokens[i].kind {
		case number:
			if last, found := l.readNumber(i, free); found {
				i = last
				free = last + 1
			}
		case ':', '=':
			l.noteSetting(i)
		case '(':
			if l.at(i).gap == 0 && l.at(i-1).kind == word && l.at(i+2).kind == '=' {
				l.settings += 2 // a call with named arguments
			}
		case '#':
			if l.at(i).gap > 0 && l.at(i-1).kind == number && l.at(i+1).kind == word && l.at(i+1).gap == 1 {
				l.pairs = l.pairs[:0] // a comment in source code
				l.settings += 2
				return
			}
		case '@':
			i = l.skipConditions(i)
		}
	}
	l.takeAverages()
	l.takeSubject()
	l.tellApart()
}

// noteSetting counts a sign whose value is a text in quotes, a truth value or nothing.
func (l *line) noteSetting(sign int) {
	next := l.at(sign + 1)
	quotedWord := isQuote(next.kind) && l.at(sign+2).kind != number
	if quotedWord || l.is(sign+1, literal) || l.at(sign).kind == '=' && l.at(sign).gap == 0 && next.kind == word && !l.opensValue(sign+1) {
		l.settings++
	}
}

func isQuote(k kind) bool { return k == '\'' || k == '"' }

// opensValue reports whether a token is a word such as tensor or np.float64, with the bracket of its value.
func (l *line) opensValue(i int) bool {
	if l.at(i).kind != word || l.at(i+1).kind != '(' {
		return false
	}
	text := l.span(i, i)
	return bytes.HasSuffix(text, []byte("ensor")) || bytes.Contains(text, []byte("float")) || bytes.EqualFold(text, []byte("array"))
}

// skipConditions reads "Average Precision (AP) @[ IoU=0.50 | area=all ] = 0.6" as one pair, and returns its last token.
func (l *line) skipConditions(at int) int {
	if l.at(at+1).kind != '[' {
		return at
	}
	last := len(l.tokens) - 1
	closing := at + slices.IndexFunc(l.tokens[at:], func(t token) bool { return t.kind == ']' })
	if closing > at && l.at(closing+2).kind == '[' {
		return closing // a list of values follows
	}
	first := at
	for first > 0 && slices.Contains([]kind{word, '(', ')'}, l.at(first-1).kind) && !l.is(first-1, levels) {
		first--
	}
	if l.at(last).kind == number && l.at(last-1).kind == '=' && l.at(last-2).kind == ']' {
		if n := l.names.get(bytes.Join(bytes.Fields(l.span(first, last-2)), []byte(" "))); n != noName {
			l.addPair(&name{text: n.text, meaning: meaning{class: measureName}}, first, last, ':')
		}
	}
	return last
}

// readNumber takes a number for a counter or for a pair's value, if it is either, and returns the last token of that.
func (l *line) readNumber(i, free int) (last int, found bool) {
	end, sign := l.signBefore(i)
	if last, found := l.readCounter(i, end, free); found {
		return last, true
	}
	if sign == noToken || end < free {
		return i, false
	}
	first, end, found := l.nameEndingAt(end, free, sign)
	if !found {
		return i, false
	}
	n := l.nameOf(first, end)
	isNamePart := sign == ' ' && (l.at(i+1).kind == ':' || l.isInteger(i) && l.is(i-1, takesNumber))
	isPlace := sign == ':' && l.isInteger(i) && l.at(i).gap == 0 && n.class != measureName && (strings.Contains(n.text, ".") || l.at(first-1).kind == '(')
	// In "0.5 loss 0.9 acc", each number may belong to the word after it.
	namesLast := sign == ' ' && first > free && l.at(first-1).decimal && l.at(first-1).kind == number && l.at(first).gap == 1 && l.at(i+1).kind == word && l.endsWithWord()
	if n == noName || isNamePart || isPlace || namesLast || strings.EqualFold(n.text, "eta") {
		return i, false
	}

	p := l.addPair(n, first, i, sign)
	inBrackets := l.at(first-1).kind == '(' && l.at(first-2).kind == number && n.class != measureName
	sound := l.readValue(p)
	last = p.last
	for l.opensValue(i-2) && l.at(last).kind != ')' && last+1 < len(l.tokens) {
		last++ // past device='cuda:0' and its like
	}
	if !sound || inBrackets {
		l.pairs = l.pairs[:len(l.pairs)-1]
	}
	return last, true
}

// endsWithWord reports whether a word comes after a line's last number.
func (l *line) endsWithWord() bool {
	i := len(l.tokens) - 1
	for i > 0 && l.at(i).kind != word && l.at(i).kind != number {
		i--
	}
	return l.at(i).kind == word
}

func (l *line) addPair(n *name, first, value int, sign kind) *pair {
	l.pairs = append(l.pairs, pair{name: n, first: first, sign: sign})
	p := &l.pairs[len(l.pairs)-1]
	l.setValue(p, value)
	return p
}

func (l *line) setValue(p *pair, i int) {
	p.value = l.value(i)
	p.last = i
	p.decimal = l.tokens[i].decimal
	p.offset = int(l.tokens[i].start)

	p.digits = 0
	for _, c := range bytes.TrimSuffix(l.span(i, i), []byte(".0")) {
		if isLetter(c) {
			break
		}
		if isDigit(c) && (c != '0' || p.digits > 0) {
			p.digits++
		}
	}
}

// signBefore returns what joins a number to the name before it, and that name's last token.
func (l *line) signBefore(i int) (end int, sign kind) {
	end = i - 1
	switch {
	case isQuote(l.at(end).kind) && isQuote(l.at(i+1).kind), l.at(end).kind == '[' && l.at(i+1).kind == ']':
		end--
	case l.opensValue(end - 1):
		end -= 2
	}

	switch k := l.at(end).kind; {
	case k == ':' || k == '=':
		sign = k
		end--
	case end == i-1 && l.at(i).gap > 0:
		return end, ' '
	default:
		return end, noToken
	}
	if isQuote(l.at(end).kind) {
		end--
	}
	return end, sign
}

// nameEndingAt finds the words of a name, which single spaces join. It uses no token before free.
func (l *line) nameEndingAt(end, free int, sign kind) (first, last int, found bool) {
	if l.is(end, links) && l.wordAt(end-1).class == measureName && slices.Contains([]string{"is", "was", "of"}, l.wordAt(end).text) {
		end-- // "the accuracy is 0.9"
	}
	first = end
	switch k := l.at(end).kind; {
	case k == ')' || k == ']':
		first = l.beforeQualifier(end)
	case k == number && sign != ' ' && (l.is(end-1, takesNumber) || l.wordAt(end-1).class == measureName):
		first--
	case l.is(end, links) && (sign == ' ' || len(l.span(end, end)) > 1), l.is(end, levels):
		return 0, 0, false
	}
	if first < free || l.at(first).kind != word {
		return 0, 0, false
	}

	for l.at(first).gap == 1 && first > free {
		if l.at(first-1).kind == word && !l.is(first-1, levels) && !l.looksLikeSource(first-1) && !l.isGluedCounter(first-1) {
			first--
		} else if l.isInteger(first-1) && l.at(first-1).gap == 1 && first-2 >= free && l.is(first-2, takesNumber) {
			first -= 2
		} else {
			break
		}
	}
	for first < end && l.is(first, links) {
		first++
	}

	isFlag := l.at(first-1).kind == '-' && l.at(first).gap == 0
	isPath := l.at(first-1).kind == '/' && l.at(first).gap == 0 || l.looksLikeSource(end)
	return first, end, !isFlag && !isPath
}

// isGluedCounter reports whether a token is a word such as epoch3.
func (l *line) isGluedCounter(i int) bool {
	return isDigit(l.text[l.tokens[i].end-1]) && l.wordAt(i).any&(countsEpoch|countsStep|countsBatch) != 0
}

// beforeQualifier returns the word that a short bracket follows, as in "time (ms)", or -1.
func (l *line) beforeQualifier(closing int) int {
	for i := closing - 2; i >= closing-4; i-- {
		if k := l.at(i).kind; (k == '(' || k == '[') && l.at(i).gap < wide && !l.is(i+1, levels) {
			return i - 1
		}
	}
	return -1
}

// looksLikeSource reports whether a token names a file of code, as loggers do.
func (l *line) looksLikeSource(i int) bool {
	return l.wordAt(i).source
}

// readValue looks at what follows a pair's number. It reports false if that number is not the value, and none other is.
func (l *line) readValue(p *pair) bool {
	if result := l.resultOfSum(p.last); result > 0 {
		l.setValue(p, result)
	}
	i := p.last
	next := l.at(i + 1)
	follows := l.at(i + 2)
	switch next.kind {
	case '%':
		p.decimal = true
		p.last++
		if (follows.kind == '/' || follows.kind == ',') && l.at(i+3).kind == number && l.at(i+4).kind == '%' && l.at(i+5).kind != word {
			return false // one of a list
		}
	case '/':
		return l.readRatio(p)
	case number:
		return !next.decimal // else one of a list
	case ',':
		if !p.decimal && next.gap == 0 && follows.gap == 0 && follows.kind == number {
			return false // a decimal comma, or a list
		}
		return follows.kind != number || !follows.decimal || l.at(i+3).kind == word || l.at(i+3).kind == '/'
	case '*', '>', '<':
		return follows.kind != number && follows.kind != word || follows.gap != next.gap
	case '-', '=':
		return follows.kind != '>' && l.at(i+3).kind != '>' // from one value to another
	case word:
		if next.gap == 1 && p.sign == ' ' && !p.decimal {
			return false // as in "error 404 occurred"
		}
	}

	i = p.last
	if l.at(i+1).kind == '(' && l.at(i+2).kind == number && (l.at(i+3).kind == ')' || l.at(i+3).kind == '%' && p.last > 0 && l.at(i).kind == '%') {
		p.average = i + 2
	}
	return true
}

// resultOfSum returns the token after the sign in "318 / 400 = 0.795", or 0.
func (l *line) resultOfSum(i int) int {
	for slices.Contains([]kind{'/', '+', '*'}, l.at(i+1).kind) && l.at(i+2).kind == number {
		i += 2
		if l.at(i+1).kind == '=' && l.at(i+2).kind == number {
			return i + 2
		}
	}
	return 0
}

// readRatio reads "1871/2000", which is a percentage if one follows in brackets.
func (l *line) readRatio(p *pair) bool {
	i := p.last
	if !l.isInteger(i) || !l.isInteger(i+2) || l.at(i+3).kind == '/' || p.name.class != measureName {
		return false
	}
	total := l.value(i + 2)
	p.last = i + 2
	if total == 0 || p.value > total {
		return false
	}
	if l.at(i+3).kind == '(' && l.at(i+5).kind == '%' {
		p.value *= 100
	}
	p.value /= total
	p.decimal = true
	return true
}

// takeAverages prefers the bracket in "loss 0.61 (0.93)" on a line that is printed batch by batch, or says that it
// has averages. There it is the running mean. Elsewhere it may be a spread or an error rate.
func (l *line) takeAverages() {
	for i := range l.pairs {
		p := &l.pairs[i]
		if p.average > 0 && l.at(p.average).decimal && (l.counters.bar.Total > 0 || bytes.Contains(l.text, []byte("veraged"))) {
			p.value = l.value(p.average)
		}
	}
}

// takeSubject gives a group to the pairs of a line that is about one of several things: "class 3: acc 0.5",
// "Hard    AP: 0.5" or "best epoch: 3, acc: 0.5".
func (l *line) takeSubject() {
	if len(l.pairs) == 0 || l.counters.any() {
		return
	}
	subject := ""
	switch first := l.pairs[0].first; {
	case first == 1 && l.at(0).kind == word && l.at(1).gap == wide && l.wordAt(0).any == 0:
		subject = l.wordAt(0).text
	case strings.EqualFold(l.wordAt(first-3).text, "class") && (l.at(first-1).kind == ':' || l.at(first-1).kind == ','):
		subject = l.nameOf(first-3, first-2).text
	default:
		for i := range first {
			if l.is(i+1, countsEpoch|countsStep) && strings.EqualFold(l.wordAt(i).text, "best") {
				subject = l.wordAt(i).text
			}
		}
	}
	for i := range l.pairs {
		l.pairs[i].group = subject
	}
}

// tellApart gives a group to the pairs that share a name on one line, as in "train: loss 0.3, val: loss 0.4".
// Those that no word tells apart are dropped.
func (l *line) tellApart() {
	if len(l.pairs) > MostMetrics {
		l.pairs = l.pairs[:0]
	}
	for i := range l.pairs {
		for j := range i {
			a, b := &l.pairs[j], &l.pairs[i]
			if a.name.text != b.name.text {
				continue
			}
			first := l.groupAt(a.first)
			second := l.groupAt(b.first)
			if first != second {
				a.group = first
				b.group = second
			} else if a.value != b.value {
				a.sign = noToken
				b.sign = noToken
			}
		}
	}
	l.pairs = slices.DeleteFunc(l.pairs, func(p pair) bool { return p.sign == noToken })
}

// groupAt returns the last word before a token that names a split of the data, or that a dictionary follows.
func (l *line) groupAt(i int) string {
	for j := i - 1; j >= max(i-100, 0); j-- {
		if l.is(j, splits) || l.at(j).kind == word && l.at(j+2).kind == ':' && l.at(j+3).kind == '{' {
			return l.wordAt(j).text
		}
	}
	return ""
}
