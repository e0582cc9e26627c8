package queue

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/taskfile"
)

// This file decides how much of the text at a source's end is whole.

// finished reports whether nobody is about to add to the source's last line.
func (v *sight) finished() bool {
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
func (v *sight) mayFillHoles(now time.Time) bool {
	patient := v.heldSince.IsZero() || now.Sub(v.heldSince) < savePatience
	return v.writers == unknownWriters && v.still < stillFor && patient
}

// holdBack says how many lines at the end of parsed text must wait for what may
// follow. piece is the start of the next line, if any has been written.
func (v *sight) holdBack(entries []*entry, piece []byte) int {
	e, lines := openEnd(entries)
	switch {
	case e == nil || v.finished():
		return 0
	case e.Open == taskfile.Extensible && (startsNext(piece, e.Text) || v.inLaterSave(e.Text)):
		return 0
	case len(piece) > 0 || e.Fence != "" || e.Open == taskfile.Unfinished && v.writers != noWriter:
		return lines
	case v.still < stillFor && (v.writers != noWriter || e.Open == taskfile.Unfinished && v.Retired == 0):
		return lines
	}
	return 0
}

// startsNext reports whether a piece begins a YAML entry or a comment that is no deeper than the entry above it.
func startsNext(piece []byte, above string) bool {
	content := bytes.TrimLeft(piece, " ")
	return len(content) > 0 && (content[0] == '-' || content[0] == '#') &&
		len(piece)-len(content) <= len(above)-len(strings.TrimLeft(above, " "))
}

// inLaterSave reports whether a later save has these lines. Taken after it, they would come twice.
func (v *sight) inLaterSave(lines string) bool {
	return slices.ContainsFunc(v.later, func(save *sight) bool { return strings.Contains("\n"+decode(save.data, nil), "\n"+lines) })
}

func wholeLines(data []byte) []byte { return data[:bytes.LastIndexByte(data, '\n')+1] }

// dropLines cuts n lines off the end of data, which ends in a newline.
func dropLines(data []byte, n int) []byte {
	for ; n > 0 && len(data) > 0; n-- {
		data = wholeLines(data[:len(data)-1])
	}
	return data
}

// fenceFor returns what must be written below entries so that the next append starts anew.
func (f *File) fenceFor(entries []*entry) string {
	if e, _ := openEnd(entries); e != nil && !f.head.Keep {
		return e.Fence
	}
	return ""
}

// takeAppended adds the whole entries that have been appended to a source.
func (f *File) takeAppended(v *sight, now time.Time) error {
	data := v.data
	if !v.finished() {
		data = wholeLines(data)
	}
	if hole := bytes.IndexByte(data, 0); hole >= 0 && v.mayFillHoles(now) {
		data = wholeLines(data[:hole])
	}
	if len(data) == 0 {
		f.awaitRest(v, v.data, now)
		return nil
	}
	started := new(markIndex) // in a file that is never written, lines that were deleted after they ran
	if f.head.Keep {
		var err error
		if started, err = f.indexStarted(); err != nil {
			return err
		}
	}
	a, err := f.readAddition(decode(data, f.parse), started.withFacts)
	if err == nil {
		if n := v.holdBack(a.entries, v.data[len(data):]); n > 0 {
			if data = dropLines(data, n); len(data) > 0 {
				a, err = f.readAddition(decode(data, f.parse), started.withFacts)
			}
		} else if fence := f.fenceFor(a.entries); fence != "" {
			a, err = f.readAddition(decode(data, f.parse)+fence, started.withFacts)
		}
	}
	switch {
	case len(data) == 0:
	case err == nil:
		again := started.like(a.entries)
		f.add(a, v.Revision, again)
		if len(again) > 0 {
			f.startedElsewhere = nil // some of them are in the text again
		}
		if v.source == f.current {
			f.stranded = stranding{}
		}
	case v.source == f.current:
		f.markBroken(v, f.onDisk(err, v.Read))
		return nil
	case v.finished():
		f.addUnreadable(decode(data, f.parse), err)
	default:
		data = nil
	}
	if len(data) > 0 {
		v.Read, v.Sum = v.Read+int64(len(data)), checksum(v.Sum, data)
		f.change.Edited, f.dirtyHead = true, true
	}
	f.awaitRest(v, v.data[len(data):], now)
	return nil
}

// onDisk renumbers an error in text that was appended at an offset. The
// document may be ahead of the file, which stays as it is until it is mended.
func (f *File) onDisk(err error, offset int64) error {
	data, _ := os.ReadFile(f.Path) // without it, the document's number is the best there is
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) && int64(len(data)) >= offset {
		return &taskfile.SyntaxError{Line: max(1, syntax.Line-f.line+1+bytes.Count(data[:offset], []byte("\n"))), Cause: syntax.Cause}
	}
	return err
}

// awaitRest arranges to come back for text that is not yet whole.
func (f *File) awaitRest(v *sight, rest []byte, now time.Time) {
	if !bytes.Contains(rest, []byte("\n")) {
		v.heldSince = time.Time{}
	} else if v.heldSince.IsZero() {
		v.heldSince = now
	}
	if len(rest) == 0 {
		return
	}
	if f.incomplete = true; v.still < quietAfter {
		f.readAgain(now.Add(pollCopies))
	}
	f.readAgain(now.Add(pollQuiet))
	switch {
	case v.source != f.current:
	case v.writers == someWriter:
		// A rewrite leaves the piece to its writer, where no save or other append can spoil it.
		f.edits = max(f.edits, f.written+1)
	case v.still < stillFor:
		f.leaveUntil = now.Add(stillFor - v.still + 2*pollCopies)
	}
	if size := v.info.Size(); v.writers == unknownWriters && v.still >= stillFor && v.told != size {
		v.told = size
		f.note(0, false, "the last line is unfinished; it runs when it has been unchanged for a minute: %s", bytes.TrimSpace(rest))
	}
}
