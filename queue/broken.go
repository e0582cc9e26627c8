package queue

import (
	"errors"
	"fmt"
	"strings"

	"gpuqueue/internal/document"
	"gpuqueue/internal/taskfile"
)

// This file is about a file that does not parse, which is left alone until the user mends it.

// isUnreadable reports whether an error is the text's, and not the store's.
func isUnreadable(err error) bool {
	return errors.As(err, new(*taskfile.SyntaxError)) || errors.As(err, new(*Refusal))
}

// withPlace adds the file and line to an error in its text.
func withPlace(path string, err error) error {
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("%s:%d: %w", path, syntax.Line, err)
	}
	return err
}

// brokenAppends is what has been appended to such a file. Those lines could not be
// read, so the save that mends the file may overwrite them without anyone knowing.
type brokenAppends struct {
	below document.Progress // the unread text when it was last found broken
	text  string
}

// notice takes in the unread text of a file that is still broken.
func (b *brokenAppends) notice(data []byte) {
	if b.below.Read > 0 && b.below.Leads(data) {
		b.text += string(data[b.below.Read:])
	}
	b.below = document.ProgressOf(data)
}

// keepMissing shows the user the appended lines that the mending save lacks. They
// do not run, since the user may have deleted them.
func (b *brokenAppends) keepMissing(doc *document.Document, saved string) {
	appended := b.text
	*b = brokenAppends{}
	if appended == "" {
		return
	}
	lost := document.WithoutLines(document.Terminated(appended), document.LinesOf(saved))
	if strings.TrimSpace(lost) == "" {
		return
	}

	const what = "lines that were appended while the file could not be read are not in the save that mended it"
	if doc.Head.Keep {
		doc.Note(0, true, "%s: %s", what, lost)
		return
	}
	doc.Note(doc.NextLine, true, "%s; they are kept at the end as comments", what)
	doc.AddComments(lost)
}
