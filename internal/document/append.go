package document

import (
	"slices"
	"strings"

	"gpuqueue/internal/taskfile"
)

// An Addition is appended text as it would read below the document.
type Addition struct {
	at      int      // it replaces the entries from here on
	entries []*entry // which it includes, parsed again
	old     []mark   // the marks of the replaced entries
	lines   int      // of the new text
}

// OpenEnd returns the last entry if more text could join it, or nil.
func (a *Addition) OpenEnd() *OpenEnd { return openEndOf(a.entries) }

// ParseAppended parses appended text, and changes nothing. started is from IndexStarted, or nil.
func (d *Document) ParseAppended(text string, started *StartedIndex) (*Addition, error) {
	if started == nil {
		return d.readAddition(text, nil)
	}
	return d.readAddition(text, started.withFacts)
}

// Append adds what ParseAppended returned. addedTo is the revision of the file that held the text.
func (d *Document) Append(a *Addition, addedTo int64, started *StartedIndex) {
	again := started.like(a.entries)
	d.add(a, addedTo, again)
	if len(again) > 0 {
		d.startedIndex = nil // some of them are in the text again
	}
}

// readAddition parses text with only as much of the document as affects it, so
// that an append costs the same however many tasks wait.
func (d *Document) readAddition(text string, earlier []mark) (*Addition, error) {
	a := &Addition{at: len(d.entries), lines: strings.Count(text, "\n")}
	for i, e := range slices.Backward(d.entries) {
		if e.Kind != taskfile.PlainChunk {
			if e.Open != taskfile.Closed || d.parser.yaml {
				a.at = i
			}
			break
		}
	}
	context := d.context
	if n := len(context); n > 0 && a.at < len(d.entries) && context[n-1] == d.entries[a.at] {
		context = context[:n-1]
	}
	err := d.readBelow(a, context, text, earlier)
	if taskfile.IsPastLimit(err) {
		return a, err // reading the whole file would only take long
	}
	if err == nil {
		// Entries that read as before stay as they are, though the new text may have closed one.
		for len(a.entries) > 0 && a.at < len(d.entries) && sameEntry(a.entries[0], d.entries[a.at]) {
			// The parser may now give it a made-up anchor, so that it stays in the file
			// between two YAML entries that would otherwise join: see taskfile's keepApart.
			if e := d.entries[a.at]; len(a.entries[0].Defines) > len(e.Defines) {
				e.Rarities = new(*e.Rarities)
				e.Defines = a.entries[0].Defines
				d.context = append(slices.DeleteFunc(d.context, func(c *entry) bool { return c == e }), e)
			}
			a.at++
			a.old = a.old[len(a.entries[0].marks):]
			a.entries = a.entries[1:]
		}
		// New YAML structure, such as defaults, may bear on the entries above it.
		if !d.parser.yaml || !slices.ContainsFunc(a.entries, func(e *entry) bool { return e.Kind == taskfile.ContextChunk }) {
			return a, nil
		}
	}
	a.at = 0
	return a, d.readBelow(a, nil, text, earlier)
}

// readBelow fills in a from context, the entries that a replaces, and text.
func (d *Document) readBelow(a *Addition, context []*entry, text string, earlier []mark) error {
	above := textOf(context)
	reopened := textOf(d.entries[a.at:])
	a.old = marksOf(d.entries[a.at:])
	line := d.NextLine - strings.Count(above, "\n") - strings.Count(reopened, "\n")
	others := d.weight - weightOf(context) - weightOf(d.entries[a.at:])
	entries, err := d.parser.read(above+reopened+text, line, others, d.entries, marksOf(context), a.old, earlier)
	if err != nil {
		return err
	}
	skip := len(above)
	for skip > 0 && len(entries) > 0 {
		skip -= len(entries[0].Text)
		entries = entries[1:]
	}
	if skip != 0 {
		return &taskfile.SyntaxError{Line: d.NextLine, Cause: "the new text joins what stands above it"}
	}
	a.entries = entries
	return nil
}

// add makes an addition part of the document. addedTo is the revision of the file that it was appended to.
func (d *Document) add(a *Addition, addedTo int64, earlier []mark) {
	d.removeMarks(match(a.entries, a.old), false)
	unmatched := match(a.entries, earlier)
	if d.Head.Keep {
		d.notePassedOver(a.entries) // the earlier marks are among the gone ones already
	} else {
		d.removeMarks(unmatched, false)
	}
	d.splice(a.at, a.entries, addedTo)
	d.NextLine += a.lines
}

// AddUnreadable keeps text that cannot join the file as comments, and tells the user.
func (d *Document) AddUnreadable(text string, cause error) {
	d.Note(d.NextLine, true, "appended lines could not be read (%v); they are kept at the end as comments", cause)
	d.AddComments(text)
}

// AddComments adds text at the end, each line as a comment.
func (d *Document) AddComments(text string) {
	text = "# " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n# ") + "\n"
	entries := newEntries([]*taskfile.Chunk{taskfile.Comment(text)}, d.NextLine)
	d.add(&Addition{at: len(d.entries), entries: entries, lines: strings.Count(text, "\n")}, 0, nil)
}
