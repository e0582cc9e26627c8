package queue

import (
	"slices"
	"strings"

	"gpuqueue/internal/taskfile"
)

// An addition is appended text as it would read below the document.
type addition struct {
	at      int      // it replaces the entries from here on
	entries []*entry // which it includes, parsed again
	old     []mark   // the marks of the replaced entries
	lines   int      // of the new text
}

// readAddition parses text with only as much of the document as shapes it, so
// that an append costs the same however many tasks wait.
func (d *document) readAddition(text string, earlier []mark) (*addition, error) {
	a := &addition{at: len(d.entries), lines: strings.Count(text, "\n")}
	for i, e := range slices.Backward(d.entries) {
		if e.Kind != taskfile.PlainChunk {
			if e.Open != taskfile.Closed || d.yaml {
				a.at = i
			}
			break
		}
	}
	context := d.context
	if n := len(context); n > 0 && a.at < len(d.entries) && context[n-1] == d.entries[a.at] {
		context = context[:n-1]
	}
	if d.readBelow(a, context, text, earlier) == nil {
		// Entries that read as before stay as they are, though the new text may have closed one.
		for len(a.entries) > 0 && a.at < len(d.entries) && sameEntry(a.entries[0], d.entries[a.at]) {
			if e := d.entries[a.at]; len(a.entries[0].Defines) > len(e.Defines) { // it now keeps two others apart
				e.Defines = a.entries[0].Defines
				d.context = append(slices.DeleteFunc(d.context, func(c *entry) bool { return c == e }), e)
			}
			a.at, a.old, a.entries = a.at+1, a.old[len(a.entries[0].marks):], a.entries[1:]
		}
		// New YAML structure, such as defaults, may bear on the entries above it.
		if !d.yaml || !slices.ContainsFunc(a.entries, func(e *entry) bool { return e.Kind == taskfile.ContextChunk }) {
			return a, nil
		}
	}
	a.at = 0
	return a, d.readBelow(a, nil, text, earlier)
}

// readBelow fills in a from context, the entries that a replaces, and text.
func (d *document) readBelow(a *addition, context []*entry, text string, earlier []mark) error {
	above, reopened := textOf(context), textOf(d.entries[a.at:])
	a.old = marksOf(d.entries[a.at:])
	line := d.line - strings.Count(above, "\n") - strings.Count(reopened, "\n")
	entries, err := d.read(above+reopened+text, line, marksOf(context), a.old, earlier)
	if err != nil {
		return err
	}
	skip := len(above)
	for skip > 0 && len(entries) > 0 {
		skip, entries = skip-len(entries[0].Text), entries[1:]
	}
	if skip != 0 {
		return &taskfile.SyntaxError{Line: d.line, Cause: "the new text joins what stands above it"}
	}
	a.entries = entries
	return nil
}

// openEnd returns the last entry if more text could join it, and how many lines it and the plain ones below it have.
func openEnd(entries []*entry) (*entry, int) {
	lines := 0
	for _, e := range slices.Backward(entries) {
		lines += e.lines
		if e.Kind != taskfile.PlainChunk {
			if e.Open != taskfile.Closed {
				return e, lines
			}
			break
		}
	}
	return nil, 0
}

// add makes an addition part of the document. tail is the revision of the file that it was appended to.
func (d *document) add(a *addition, tail int64, earlier []mark) {
	d.bury(match(a.entries, a.old), false)
	if left := match(a.entries, earlier); !d.head.Keep { // in a kept file they are buried already
		d.bury(left, false)
	} else {
		d.notePassedOver(a.entries)
	}
	d.splice(a.at, a.entries, tail)
	d.line += a.lines
}
