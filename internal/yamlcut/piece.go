// Package yamlcut cuts a YAML task file into pieces by its lines, before yaml.v3 sees any of it.
//
// A file that people append to is seldom one valid document, and where it is,
// yaml.v3 would join "- a" and a deeper "- b" into one command. So [Cut] finds where each
// entry ends and which of its # start comments, and taskfile decodes one piece at a time.
// The pieces, joined, are exactly the input. Their text identifies stored
// tasks, so for a given file no cut may move.
package yamlcut

import "strings"

// A Kind says what a piece is, by its shape.
type Kind uint8

// The kinds of piece.
const (
	Gap     Kind = iota // comments and blanks
	Frame               // tasks:, defaults, brackets, markers, a key that holds anchors
	Command             // one line of bash, bare or after a dash
	Block               // an entry that starts with a dash
	Flow                // an entry between brackets, without its comma
	Faulty              // known to be invalid from its shape alone
)

// A Span is the bytes of the text from one offset to just before another.
type Span struct{ Start, End int }

// In returns the span's part of the text.
func (s Span) In(text string) string { return text[s.Start:s.End] }

// A Piece is the text of one chunk, not yet understood.
type Piece struct {
	Span
	Kind       Kind
	Unfinished bool   // it is a #gq line that ends the text
	MidLine    bool   // it starts within a line and takes the line's end with it
	Body       Span   // what there is to read, without #gq lines above, a command's dash or a comma
	Comments   []Span // each from its # to the end of its line
	Problem    string // of a faulty piece
	YAML       string // of a frame, with any entries left out

	Defines, Uses []string // made-up anchors; see keepApart
}

// Source returns the body of a Block or Flow piece as a YAML list, which should have one item.
func (p *Piece) Source(text string) string {
	source := withoutComments(text, p.Body, p.Comments)
	if p.Kind == Flow {
		return "[" + source + "]"
	}
	return source
}

// A Fault is where a text cannot be cut.
type Fault struct {
	Line    int
	Cause   string // with the next step; "" if TooMany
	TooMany bool   // there is no room for the piece on this line
}

// CheckLength is a quick way to find that a text has more than room entries, if they start with a dash. Cut finds any others.
func CheckLength(text string, room int) *Fault {
	if strings.Count(text, "\n") <= room {
		return nil
	}
	least := len(text) // a deeper dash may be part of an entry
	number := 0
	for line := range strings.Lines(text) {
		number++
		content := strings.TrimLeft(line, " ")
		if indent := len(line) - len(content); indent <= least && startsWithDash(content) {
			least = indent
			room--
		}
		if room < 0 {
			return &Fault{Line: number, TooMany: true}
		}
	}
	return nil
}
