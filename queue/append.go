package queue

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/document"
	"gpuqueue/internal/taskfile"
)

// This file adds appended text to the document, and decides how much of it is whole.

// applyAppended adds the whole entries that have been appended to a source.
func (r *reader) applyAppended(v *reading, now time.Time) error {
	data := v.data
	if !v.finished() {
		data = document.WholeLines(data)
	}
	if hole := bytes.IndexByte(data, 0); hole >= 0 && v.mayFillHoles(now) {
		data = document.WholeLines(data[:hole])
	}
	if len(data) == 0 {
		r.awaitRest(v, v.data, now)
		return nil
	}

	started, err := r.doc.IndexStarted()
	if err != nil {
		return err
	}
	a, err := r.doc.ParseAppended(r.doc.Decode(data), started)
	if err == nil {
		if n := v.holdBack(a.OpenEnd(), v.data[len(data):]); n > 0 {
			data = document.DropLines(data, n)
			if len(data) > 0 {
				a, err = r.doc.ParseAppended(r.doc.Decode(data), started)
			}
		} else if fence := r.fenceFor(a.OpenEnd()); fence != "" {
			a, err = r.doc.ParseAppended(r.doc.Decode(data)+fence, started)
		}
	}
	switch {
	case len(data) == 0:
	case err == nil:
		r.doc.Append(a, v.Revision, started)
		if v.source == r.copies.current {
			r.brokenFile = brokenAppends{}
		}
	case v.source == r.copies.current:
		r.markBroken(v, r.onDisk(err, v.Read))
		return nil
	case v.finished():
		r.doc.AddUnreadable(r.doc.Decode(data), err)
	default:
		data = nil
	}
	if len(data) > 0 {
		v.Read += int64(len(data))
		v.Sum = document.Checksum(v.Sum, data)
		r.noteEdit()
		r.doc.HeadChanged()
	}
	r.awaitRest(v, v.data[len(data):], now)
	return nil
}

// finished reports whether nobody is about to add to the source's last line.
func (v *reading) finished() bool {
	switch v.writers {
	case noWriter:
		return v.superseded || v.still >= stillFor
	case unknownWriters:
		return v.superseded || v.still >= stillUnseenFor
	}
	return false
}

// mayFillHoles reports whether zeros may yet turn into text: the parts of a large
// write from another host reach the server in any order.
func (v *reading) mayFillHoles(now time.Time) bool {
	patient := v.heldSince.IsZero() || now.Sub(v.heldSince) < savePatience
	return v.writers == unknownWriters && v.still < stillFor && patient
}

// holdBack says how many lines at the end of parsed text must wait for what may
// follow. piece is the start of the next line, if any has been written.
func (v *reading) holdBack(end *document.OpenEnd, piece []byte) int {
	if end == nil || v.finished() {
		return 0
	}
	if end.Open == taskfile.Extensible && (document.StartsNext(piece, end.Text) || v.inLaterSave(end.Text)) {
		return 0
	}

	unfinished := end.Open == taskfile.Unfinished
	mayHaveWriter := v.writers != noWriter
	recent := v.still < stillFor
	atPath := v.ReplacedAt == 0
	switch {
	case len(piece) > 0 || end.Fence != "":
		return end.Lines
	case mayHaveWriter && (unfinished || recent):
		return end.Lines
	case unfinished && recent && atPath: // the next `>>` may finish it
		return end.Lines
	}
	return 0
}

// inLaterSave reports whether a later save has these lines. Added after it, they would come twice.
func (v *reading) inLaterSave(lines string) bool {
	return slices.ContainsFunc(v.later, func(save *reading) bool { return strings.Contains("\n"+document.Decode(save.data, nil), "\n"+lines) })
}

// fenceFor returns what must be written below an unfinished entry, such as one that
// ends in a backslash, so that it does not swallow the next append.
func (r *reader) fenceFor(end *document.OpenEnd) string {
	if end != nil && !r.doc.Head.Keep {
		return end.Fence
	}
	return ""
}

// onDisk renumbers an error in text that was appended at an offset. The
// document may be ahead of the file, which stays as it is until it is mended.
func (r *reader) onDisk(err error, offset int64) error {
	data, _ := os.ReadFile(r.at.Path) // without it, the document's number is the best there is
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) && int64(len(data)) >= offset {
		return &taskfile.SyntaxError{Line: max(1, syntax.Line-r.doc.NextLine+1+bytes.Count(data[:offset], []byte("\n"))), Cause: syntax.Cause}
	}
	return err
}

// awaitRest arranges to come back for text that is not yet whole.
func (r *reader) awaitRest(v *reading, rest []byte, now time.Time) {
	if !bytes.Contains(rest, []byte("\n")) {
		v.heldSince = time.Time{}
	} else if v.heldSince.IsZero() {
		v.heldSince = now
	}
	if len(rest) == 0 {
		return
	}
	r.incomplete = true
	if v.still < quietAfter {
		r.readAgain(now.Add(pollCopies))
	}
	r.readAgain(now.Add(pollQuiet))
	switch {
	case v.source != r.copies.current:
	case v.writers == someWriter:
		// Make a rewrite due. The piece then stays with its writer in a replaced copy,
		// where no save or other append can spoil it.
		r.doc.Edits = max(r.doc.Edits, r.written+1)
	case v.still < stillFor:
		r.leaveUntil = now.Add(stillFor - v.still + 2*pollCopies)
	}
	if size := v.info.Size(); v.writers == unknownWriters && v.still >= stillFor && v.toldAtSize != size {
		v.toldAtSize = size
		r.doc.Note(0, false, "the last line is unfinished; it runs when it has been unchanged for a minute: %s", bytes.TrimSpace(rest))
	}
}
