package reading

import (
	"bytes"
	"math"
	"strconv"
	"unicode"
	"unicode/utf8"
)

// A kind is a token's. Punctuation is its own kind, as an ASCII character.
type kind byte

const (
	noToken kind = iota
	word
	number
	other // begins as a number and is none, such as a time, a date, a version or 12GB; or a symbol
)

// A token is a word, a number or a sign.
type token struct {
	kind       kind
	gap        byte // the spaces before it: 0, 1, or wide for more or a tab
	decimal    bool // a number with a point or an exponent, or one that is not finite
	start, end int32
	name       *name // of a word, once it has been looked up
}

const wide = 2

// A line is the tokens of one line, and what has been found among them.
type line struct {
	text   []byte
	tokens []token
	joined []byte // holds text, if that was made of two parts

	pairs    []pair
	counters counters
	settings int  // how many signs it has of being settings or source code
	inTable  bool // its pairs were named by other cells

	names nameCache
}

// scan starts on a new line. figures are those at the end of its bar, if it has any.
func (l *line) scan(text, figures []byte) {
	if len(figures) > 0 {
		l.joined = append(append(append(l.joined[:0], text...), " , "...), figures...)
		text = l.joined
	}
	*l = line{text: text, tokens: l.tokens[:0], joined: l.joined, pairs: l.pairs[:0], names: l.names}

	var gap byte
	for i := 0; i < len(text); {
		switch text[i] {
		case ' ':
			gap = min(gap+1, wide)
			i++
		case '\t':
			gap = wide
			i++
		default:
			t := nextToken(text, i)
			t.gap = gap
			if t.kind == number && isLetter(text[i]) && l.is(len(l.tokens)-1, takesNumber) {
				t.kind = word // "number of nan steps"
			}
			l.tokens = append(l.tokens, t)
			gap = 0
			i = int(t.end)
		}
	}
}

// at returns a token, or one of no kind beyond the line's ends.
func (l *line) at(i int) *token {
	if uint(i) >= uint(len(l.tokens)) {
		return &beyond
	}
	return &l.tokens[i]
}

var beyond = token{gap: wide}

// span returns the text from one token to another.
func (l *line) span(first, last int) []byte { return l.text[l.tokens[first].start:l.tokens[last].end] }

// isInteger reports whether a token is a whole number without a sign.
func (l *line) isInteger(i int) bool {
	t := l.at(i)
	return t.kind == number && !t.decimal && isDigit(l.text[t.start])
}

// value is that of a number's token.
func (l *line) value(i int) float64 {
	digits := l.span(i, i)
	if len(digits) < 15 && digitsEnd(digits, 0) == len(digits) { // the quick way, for counters
		n := 0
		for _, c := range digits {
			n = n*10 + int(c-'0')
		}
		return float64(n)
	}
	if bytes.IndexByte(digits, ',') >= 0 {
		digits = bytes.ReplaceAll(digits, []byte(","), nil)
	}
	value, err := strconv.ParseFloat(string(digits[:numberEnd(digits, 0)]), 64)
	if err != nil && !math.IsInf(value, 0) {
		return math.NaN() // with a sign, as C prints it
	}
	return value
}

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return c|0x20-'a' < 26 || c == '_' }

// byteAt returns 0 beyond the end.
func byteAt(text []byte, i int) byte {
	if i >= len(text) {
		return 0
	}
	return text[i]
}

func nextToken(text []byte, i int) token {
	t := token{start: int32(i)}
	c := text[i]
	end := i
	if isDigit(c) || c == '-' || c == '+' || c == '.' || c|0x20 == 'n' || c|0x20 == 'i' {
		end = numberEnd(text, i)
	}

	switch {
	case end > i:
		t.decimal = digitsEnd(text, i+1) < end
		t.kind, end = finishNumber(text, i, end)
		t.decimal = t.decimal || bytes.IndexByte(text[i:end], '.') >= 0 // after groups of thousands
	case isLetter(c):
		t.kind = word
		end = wordEnd(text, i)
	case c < utf8.RuneSelf:
		t.kind = max(kind(c), other)
		end = i + 1
	default:
		t.kind, end = wideToken(text, i)
	}
	t.end = int32(end)
	return t
}

// wideToken reads a token that begins outside ASCII.
func wideToken(text []byte, i int) (k kind, end int) {
	r, size := utf8.DecodeRune(text[i:])
	switch r {
	case '│', '┃', '║':
		return '|', i + size
	case '：':
		return ':', i + size
	case '，':
		return ',', i + size
	case '±':
		return '~', i + size
	case '→':
		return '>', i + size
	}
	if unicode.IsLetter(r) {
		return word, wordEnd(text, i)
	}
	for bytes.HasPrefix(text[i+size:], text[i:i+size]) && r != utf8.RuneError {
		i += size // a rule, or a drawn bar
	}
	return other, i + size
}

func digitsEnd(text []byte, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

// numberEnd returns the end of the number at start, or start if there is none.
func numberEnd(text []byte, start int) int {
	i := start
	if c := text[i]; c == '-' || c == '+' {
		if i > 0 && (isDigit(text[i-1]) || text[i-1] == '-' || text[i-1] == '/') { // a range, a rule, or +/-
			return start
		}
		i++
	}
	if end := notFiniteEnd(text, i); end > i {
		return end
	}

	end := digitsEnd(text, i)
	if byteAt(text, end) == '.' && isDigit(byteAt(text, end+1)) && (end > i || i == 0 || text[i-1] != '.') {
		end = digitsEnd(text, end+1)
	}
	if end == i {
		return start
	}
	if rest := text[end:]; bytes.HasPrefix(rest, []byte(".e-")) || bytes.HasPrefix(rest, []byte(".e+")) || bytes.HasPrefix(rest, []byte(".]")) {
		end++ // as NumPy prints a whole number
	}
	if byteAt(text, end)|0x20 == 'e' {
		exponent := end + 1
		if c := byteAt(text, exponent); c == '-' || c == '+' {
			exponent++
		}
		if isDigit(byteAt(text, exponent)) {
			end = digitsEnd(text, exponent)
		}
	}
	return end
}

// notFiniteEnd returns the end of a word such as NaN at start, or start.
func notFiniteEnd(text []byte, start int) int {
	if c := byteAt(text, start) | 0x20; c != 'n' && c != 'i' {
		return start
	}
	if c := byteAt(text, start+2) | 0x20; c != 'n' && c != 'f' {
		return start
	}
	end := wordEnd(text, start)
	for _, name := range [...]string{"nan", "inf", "infinity"} {
		if end-start == len(name) && bytes.EqualFold(text[start:end], []byte(name)) {
			return end
		}
	}
	return start
}

// finishNumber looks at what is glued to a number: groups of thousands, a unit, or what makes it no number.
func finishNumber(text []byte, start, end int) (kind, int) {
	if digitsEnd(text, start) == end && end-start <= 3 && text[start] != '0' {
		for byteAt(text, end) == ',' && digitsEnd(text, end+1) == end+4 {
			end = numberEnd(text, end+1)
		}
	}

	next := byteAt(text, end)
	switch {
	case isLetter(next):
		unit := end
		end = wordEnd(text, end)
		switch string(text[unit:end]) {
		case "s", "ms", "dB": // a value under one name keeps these, unlike a k or an M
			return number, end
		}
		return other, end
	case next == '.' && byteAt(text, end+1)-'a' < 26: // the name of a file
		return other, wordEnd(text, end)
	case next == '^' || bytes.HasPrefix(bytes.TrimLeft(text[end:], " "), []byte("×")):
		return other, end
	case (next == ':' || next == '.' || next == '-') && isDigit(byteAt(text, end+1)):
		for isDigit(byteAt(text, end)) || isDigit(byteAt(text, end+1)) && bytes.IndexByte([]byte(":.-,"), text[end]) >= 0 {
			end++
		}
		return other, end
	}
	return number, end
}

// wordEnd returns the end of a word such as val/top-1 or mAP@0.5:0.95.
func wordEnd(text []byte, i int) int {
	for i < len(text) {
		c := text[i]
		switch {
		case isLetter(c) || isDigit(c):
			i++
		case c == '/' || c == '.' || c == '-' || c == '@':
			next := byteAt(text, i+1)
			if !isLetter(next) && !isDigit(next) && (c != '@' || next != '.') {
				return i
			}
			i++
		case c == ':' && isRangeOfOverlap(text, i), c == '\'' && byteAt(text, i+1) == 's' && byteAt(text, i+2) == ' ':
			i++
		case c < utf8.RuneSelf:
			return i
		default:
			r, size := utf8.DecodeRune(text[i:])
			if !unicode.IsLetter(r) {
				return i
			}
			i += size
		}
	}
	return i
}

// isRangeOfOverlap reports whether a colon is the one in .5:.95, with which detectors name their main score.
func isRangeOfOverlap(text []byte, colon int) bool {
	if c := text[colon-1]; c != '5' && c != '0' {
		return false
	}
	upper, isRange := bytes.CutPrefix(bytes.TrimPrefix(text[colon+1:], []byte("0")), []byte(".95"))
	return isRange && !isDigit(byteAt(upper, 0)) && bytes.HasSuffix(bytes.TrimSuffix(text[:colon], []byte("0")), []byte(".5"))
}
