package queue

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/taskfile"
)

// This file rescues what is appended to a save that has not come to rest. Appends
// keep a save from being still, and until it is merged they are in that file alone,
// where the editor's next save in place would overwrite them. So the new entries at
// its end are added as appended ones, and the merge later finds them known.

// takeEarly adds those entries once the save has waited longer than a still one
// would. They are then committed, and commands show them.
func (f *File) takeEarly(v *sight, now time.Time) error {
	if f.head.Keep || f.head.carried(v.data) == 0 || f.hadOneWriter(v) {
		return nil
	}
	v.unmerged = v.data
	if now.Sub(v.savedAt) < stillFor || v.takenUpTo == len(v.data) {
		return nil
	}
	v.takenUpTo = len(v.data)
	return f.takeEnd(v.source, v.data, false)
}

// takeEarlyInLine does the same for a save at the path that waits for an older
// save, first. waiting are the sights behind that, the newest first. An append to
// one of them must be read there before the save is, which may repeat it.
func (f *File) takeEarlyInLine(waiting []*sight, first *sight, now time.Time) error {
	appended := slices.ContainsFunc(waiting, func(v *sight) bool { return !v.saved && len(v.data) > 0 })
	if len(waiting) == 0 || appended || !first.saved {
		return nil
	}
	v := waiting[0]
	if v.source != f.current || !v.saved {
		return nil
	}
	if err := f.takeOverwritten(v); err != nil {
		return err
	}
	v.noticeSave(now)
	return f.takeEarly(v, now)
}

// takeOverwritten adds them from memory, if the next save has come first.
func (f *File) takeOverwritten(v *sight) error {
	data := v.unmerged
	if bytes.HasPrefix(v.data, data) {
		return nil
	}
	v.unmerged = nil
	v.takenUpTo = 0
	return f.takeEnd(v.source, data, true)
}

// takeEnd adds the whole new entries at the end of a save. final says that its text can grow no more.
func (f *File) takeEnd(from *source, data []byte, final bool) error {
	lines := wholeLines(data)
	piece := data[len(lines):]
	s, err := f.prepareSave(lines)
	if isUnreadable(err) || err == nil && s.revision == 0 {
		return nil // it is half a save
	}
	if err != nil {
		return err
	}
	s.match()

	var text strings.Builder
	for _, e := range s.end {
		if e.Kind != taskfile.PlainChunk && isWhole(e, piece, final) {
			text.WriteString(e.Text)
		}
	}
	if text.Len() == 0 {
		return nil
	}

	a, err := f.readAddition(text.String(), nil)
	if err == nil {
		f.add(a, s.revision, nil)
		from.EndTaken = true
		f.change.Edited = true
	} else if final {
		f.addUnreadable(text.String(), err)
	}
	return nil //nolint:nilerr // the merge reads the text in its own context
}

// isWhole reports whether an entry is complete, in text that ends in a piece of a line.
func isWhole(e *entry, piece []byte, final bool) bool {
	if e.Open == taskfile.Extensible && e.Fence == "" {
		return final && len(piece) == 0 || startsNext(piece, e.Text)
	}
	return e.Open == taskfile.Closed
}
