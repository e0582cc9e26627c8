package reading

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// longestLine bounds what is kept of one line.
const longestLine = 16 << 10

// A Reader takes a log's bytes in order. The zero value is ready.
type Reader struct {
	Partial []byte // the line that has not ended yet
	Torn    bool   // some of it is missing, so its numbers cannot be trusted
	Binary  bool   // the last line was no text
	Last    []byte
	Wrapped string // the name and colon with which the line above ended

	Metrics  store
	Judge    judge
	Table    table
	Position position
	Failure  failure

	plain []byte // these two only spare allocations
	line  line
}

// Write reads the next bytes of the log. It never fails.
func (r *Reader) Write(data []byte) (int, error) {
	start := 0
	for i, c := range data {
		if c > '\r' || !endsLine(c) {
			continue
		}
		r.keep(data[start:i])
		if len(r.Partial) > 0 {
			r.readLine(r.Partial, false)
			r.Partial = r.Partial[:0]
		}
		r.Torn = false
		start = i + 1
	}
	r.keep(data[start:])
	return len(data), nil
}

// endsLine includes the ways to draw a line again, and the zeros of a hole in the file.
func endsLine(c byte) bool { return c == '\n' || c == '\r' || c == '\b' || c == 0 }

func (r *Reader) keep(data []byte) {
	room := longestLine - len(r.Partial)
	r.Torn = r.Torn || len(data) > room
	r.Partial = append(r.Partial, data[:min(len(data), room)]...)
}

// Skip says that some of the log is left out before the next bytes.
func (r *Reader) Skip() {
	r.Partial = nil
	r.Torn = true
	r.Wrapped = ""
	r.Table = table{}
	r.Failure = failure{}
	r.Position.skip()
}

// Summary says what has been read, and leaves the reader as it is. growing means that the last line may be half written.
func (r *Reader) Summary(growing bool) Summary {
	if len(r.Partial) > 0 {
		r = r.clone()
		r.readLine(r.Partial, growing)
	}
	return Summary{
		Metrics:  r.Metrics.summary(r.Judge.leastTrust()),
		Progress: r.Position.progress(),
		LastLine: shorten(r.Last),
		Cause:    r.Failure.Cause,
	}
}

// clone returns a reader that shares nothing which readLine changes.
func (r *Reader) clone() *Reader {
	c := &Reader{Partial: r.Partial, Torn: r.Torn, Binary: r.Binary, Last: slices.Clone(r.Last), Wrapped: r.Wrapped, Judge: r.Judge, Table: r.Table, Position: r.Position, Failure: r.Failure}
	c.Metrics = r.Metrics.clone()
	return c
}

// readLine reads one line. Of one that is unfinished, the last word may yet grow.
func (r *Reader) readLine(text []byte, unfinished bool) {
	if bytes.IndexByte(text, escape) >= 0 {
		r.plain = appendPlain(r.plain[:0], text)
		text = r.plain
	}
	text = bytes.TrimRight(text, " \t")
	if len(text) == 0 {
		return
	}
	if bytes.HasPrefix(text, []byte(AttemptRule)) {
		r.beginAttempt()
		return
	}
	r.Last = append(r.Last[:0], text...)

	r.Binary = !utf8.Valid(text) && (r.Binary || bytes.ContainsFunc(text, func(c rune) bool { return c < '\a' || c > '\r' && c < ' ' }))
	if r.Binary {
		return
	}
	if r.Torn {
		r.Failure.read(text)
		return
	}
	if unfinished && !bytes.HasSuffix(r.Partial, []byte(" ")) {
		text = text[:bytes.LastIndexAny(text, " ]})|")+1]
	}
	text = r.unwrap(text)
	for len(text) > 0 {
		text = r.readPiece(text)
	}
}

// wrappedIndent is the least indent of a column that has been wrapped to fit a screen.
const wrappedIndent = 20

// unwrap puts a name before its value again, where a narrow column has parted them.
func (r *Reader) unwrap(text []byte) []byte {
	above := r.Wrapped
	r.Wrapped = ""
	if bytes.HasSuffix(text, []byte(":")) {
		start := bytes.LastIndexByte(text, ' ') + 1
		r.Wrapped = string(text[max(start, len(text)-longestName-2):])
	}

	if above == "" {
		return text
	}
	rest := bytes.TrimLeft(text, " ")
	if len(rest) == 0 || len(text)-len(rest) < wrappedIndent || numberEnd(rest, 0) == 0 {
		return text
	}
	return append([]byte(above+" "), rest...)
}

// readPiece reads up to the end of the first bar, and returns what is glued to that.
func (r *Reader) readPiece(text []byte) (rest []byte) {
	b, parts, isBar := findBar(text)
	if !isBar {
		if r.Failure.read(text) {
			r.Judge.Block = noBlock
			return nil
		}
		b = bar{}
		parts = barParts{label: text, whole: text}
	}

	l := &r.line
	l.scan(parts.label, parts.figures)
	isRow := r.Table.read(l)
	if !isRow {
		l.findPairs()
	}
	if isBar {
		l.takeBar(b)
	}

	kind := r.Judge.decide(l)
	moved := kind != settingsLine && r.Position.read(l, kind == reportLine)
	if parts.cut {
		r.Metrics.cutShort(b.Total)
	}
	for i := range l.pairs {
		if p := &l.pairs[i]; p.trust != distrusted {
			r.Metrics.record(p, parts.whole, r.Position.place(), b.Total)
		}
	}
	if moved || kind == reportLine && !isBar {
		r.Failure.wentOn()
	}
	return parts.rest
}

// beginAttempt forgets all but the curves, which the new attempt may go on with.
func (r *Reader) beginAttempt() {
	r.Metrics.outdate()
	r.Last = r.Last[:0]
	r.Wrapped = ""
	r.Judge = judge{}
	r.Table = table{}
	r.Position = position{}
	r.Failure = failure{}
}
