package queue

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/document"
	"gpuqueue/internal/taskfile"
)

// This file protects what is appended to a save that has not come to rest. Appends
// keep a save from being still, and until it is merged they are in that file alone,
// where the editor's next save in place would overwrite them. So the new entries at
// its end are added as appended ones, and the merge later finds them known.

// addEndEarly adds those entries once the save has waited longer than a still one
// would. They are then committed, and commands show them.
func (r *reader) addEndEarly(v *reading, now time.Time) error {
	if r.doc.Head.Keep || r.doc.Head.RevisionIn(v.data) == 0 || r.hadOneWriter(v) {
		return nil
	}
	v.unmerged = v.data
	if now.Sub(v.savedAt) < stillFor || v.endAddedAt == len(v.data) {
		return nil
	}
	v.endAddedAt = len(v.data)
	return r.addEnd(v.source, v.data, false)
}

// addEndOfWaitingSave does the same for a save at the path that waits for an older
// save, first. waiting are the readings behind that one, the newest first. It does
// nothing while one of them has an append, since the save may repeat that text.
func (r *reader) addEndOfWaitingSave(waiting []*reading, first *reading, now time.Time) error {
	appended := slices.ContainsFunc(waiting, func(v *reading) bool { return !v.saved && len(v.data) > 0 })
	if len(waiting) == 0 || appended || !first.saved {
		return nil
	}
	v := waiting[0]
	if v.source != r.copies.current || !v.saved {
		return nil
	}
	if err := r.addOverwrittenEnd(v); err != nil {
		return err
	}
	v.noticeSave(now)
	return r.addEndEarly(v, now)
}

// addOverwrittenEnd adds those entries from memory, if the next save has already overwritten them.
func (r *reader) addOverwrittenEnd(v *reading) error {
	data := v.unmerged
	if bytes.HasPrefix(v.data, data) {
		return nil
	}
	v.unmerged = nil
	v.endAddedAt = 0
	return r.addEnd(v.source, data, true)
}

// addEnd adds the whole new entries at the end of a save. final says that its text can grow no more.
func (r *reader) addEnd(from *source, data []byte, final bool) error {
	lines := document.WholeLines(data)
	piece := data[len(lines):]
	s, err := r.prepareSave(lines)
	if isUnreadable(err) || err == nil && s.Revision == 0 {
		return nil // it is half a save
	}
	if err != nil {
		return err
	}

	var text strings.Builder
	for _, e := range s.MaybeAppended() {
		if e.Kind != taskfile.PlainChunk && isWhole(e, piece, final) {
			text.WriteString(e.Text)
		}
	}
	if text.Len() == 0 {
		return nil
	}

	a, err := r.doc.ParseAppended(text.String(), nil)
	if err == nil {
		r.doc.Append(a, s.Revision, nil)
		from.EndAdded = true
		r.noteEdit()
	} else if final {
		r.doc.AddUnreadable(text.String(), err)
	}
	return nil //nolint:nilerr // the merge reads the text in its own context
}

// isWhole reports whether an entry is complete, in text that ends in a piece of a line.
func isWhole(e *taskfile.Chunk, piece []byte, final bool) bool {
	if e.Open == taskfile.Extensible && e.Fence == "" {
		return final && len(piece) == 0 || document.StartsNext(piece, e.Text)
	}
	return e.Open == taskfile.Closed
}
