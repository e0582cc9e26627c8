package reading

import (
	"bytes"
	"strconv"
	"time"
)

// A bar is a count toward a total, drawn or not.
type bar struct {
	N, Total float64
	Spent    time.Duration // these two are 0 if unknown
	Left     time.Duration

	Partial bool // it is known or likely to cover less than the run
	Side    bool // it counts other work, such as loading or validation

	labelLength int
}

func (b bar) finished() bool { return b.N >= b.Total }

// barParts are the text around a bar.
type barParts struct {
	label   []byte // before it
	figures []byte // in its brackets, after the rate
	whole   []byte // from the label to the closing bracket
	rest    []byte // glued to its end
	cut     bool   // it is too long for its line, so figures are missing
}

// findBar finds the first bar as tqdm draws it: "label:  40%|██   | 80/200 [00:32<00:48, 2.50it/s, loss=0.5]".
// Others leave out the drawing, its sides, or the brackets.
func findBar(text []byte) (b bar, parts barParts, found bool) {
	percent, after := findDrawing(text)
	counts, inside, _ := bytes.Cut(bytes.TrimLeft(after, " "), []byte(" "))
	done, total, isFraction := bytes.Cut(counts, []byte("/"))
	inside, opened := bytes.CutPrefix(inside, []byte("["))
	if !isFraction || len(counts) > 40 || !isDigit(byteAt(done, 0)) {
		return b, parts, false
	}
	label := bytes.TrimRight(text[:percent], "0123456789.")
	b.N, b.Total = barCounts(done, total, text[len(label):percent])
	parts.label = bytes.TrimRight(label, ": ")
	b.labelLength = len(parts.label)

	if !opened {
		parts.whole = text
		if _, left, tellsLeft := bytes.Cut(inside, []byte("<")); tellsLeft {
			b.Left = parseClock(left)
		}
		return b, parts, bytes.Contains(inside, []byte("it/s")) || bytes.Contains(inside, []byte("s/it"))
	}
	end := closingBracket(inside)
	parts.rest = inside[min(end+1, len(inside)):]
	parts.cut = end == len(inside)
	if glued := bytes.Index(inside, []byte("{'")); parts.cut && glued >= 0 {
		end = glued
		parts.rest = inside[glued:]
	}
	parts.whole = text[:len(text)-len(parts.rest)]

	times, figures, _ := bytes.Cut(inside[:end], []byte(","))
	if spent, left, isPair := bytes.Cut(times, []byte("<")); isPair {
		b.Spent = parseClock(spent)
		b.Left = parseClock(left)
	}
	rate, figures, _ := bytes.Cut(figures, []byte(","))
	b.Side = bytes.HasSuffix(rate, []byte("B/s")) || bytes.HasSuffix(rate, []byte(" examples/s"))
	parts.figures = figures
	if parts.cut {
		parts.figures = figures[:max(bytes.LastIndex(figures, []byte(", ")), 0)]
	}
	return b, parts, true
}

// findDrawing returns where a bar's percent sign is, and the text after its drawing, which is nil if there is no bar.
func findDrawing(text []byte) (percent int, after []byte) {
	percent = bytes.Index(text, []byte("%|"))
	if percent > 0 && isDigit(text[percent-1]) {
		_, after, _ = bytes.Cut(text[percent+2:], []byte("|"))
		return percent, after
	}
	// Without sides, only a rate tells a bar from "acc 93% 186/200".
	rate := max(bytes.Index(text, []byte("it/s")), bytes.Index(text, []byte("s/it")))
	percent = bytes.LastIndex(text[:max(rate, 0)], []byte("% "))
	if percent > 0 && isDigit(text[percent-1]) {
		return percent, bytes.TrimLeftFunc(text[percent+1:], func(r rune) bool { return r == ' ' || r >= '─' && r <= '▟' })
	}
	return 0, nil
}

// barCounts goes by the percentage where the counts are rounded, as in 1.2k/3.4M.
func barCounts(done, total, percent []byte) (n, of float64) {
	a, errA := strconv.ParseUint(string(bytes.TrimSpace(done)), 10, 50)
	b, errB := strconv.ParseUint(string(total), 10, 50)
	if errA == nil && errB == nil {
		return float64(min(a, b)), float64(b)
	}
	share, _ := strconv.ParseFloat(string(percent), 64) // 0 will do for what is no number
	return min(share, 100), 100
}

// closingBracket returns the index of the ] that closes a text, or its length.
func closingBracket(text []byte) int {
	depth := 0
	for i, c := range text {
		switch {
		case c == '[':
			depth++
		case c == ']' && depth == 0:
			return i
		case c == ']':
			depth--
		}
	}
	return len(text)
}

// parseClock reads the "06:02", "1:06:02" or "2 days, 1:06:02" with which a text begins, or returns 0.
func parseClock(text []byte) time.Duration {
	var days time.Duration
	if end := digitsEnd(text, 0); end > 0 && end < 5 && bytes.HasPrefix(text[end:], []byte(" day")) {
		n, _ := strconv.Atoi(string(text[:end])) // they are digits
		days = time.Duration(n) * 24 * time.Hour
		text = bytes.TrimLeft(text[end:], " days,")
	}

	seconds := 0
	for field := 1; field <= 3; field++ {
		end := digitsEnd(text, 0)
		if end == 0 || end > 5 {
			return 0
		}
		n, _ := strconv.Atoi(string(text[:end])) // as above
		seconds = seconds*60 + n
		if byteAt(text, end) != ':' {
			if field == 1 {
				return 0
			}
			return days + time.Duration(seconds)*time.Second
		}
		text = text[end+1:]
	}
	return 0
}
