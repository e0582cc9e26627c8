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

// noticeSave records when a save was first seen, and what it held then.
func (v *sight) noticeSave(now time.Time) {
	if v.savedAt.IsZero() || v.saveSeen.Read == 0 && len(v.data) > 0 || !v.saveSeen.leads(v.data) {
		v.saveSeen = progressOf(v.data)
		v.savedAt = now
	}
}

// ready reports whether a save has come to rest.
func (f *File) ready(v *sight, stamped bool, now time.Time) bool {
	v.noticeSave(now)
	waited := now.Sub(v.savedAt)
	whole := bytes.HasSuffix(v.data, []byte("\n")) || isUTF16(v.data)
	switch {
	case v.writers == noWriter && (whole || v.superseded), waited >= savePatience:
		return true
	case f.head.Revision == 0 && (len(v.data) == 0 || !stamped && v.writers == someWriter):
		return true // there is no list yet that half a save could harm
	case v.writers == someWriter:
		return !stamped && len(v.data) > 0 && waited >= stillFor
	}
	return v.still >= stillFor
}

// takeSave merges a source that has been saved over, once it is still.
func (f *File) takeSave(v *sight, now time.Time) error {
	if err := f.takeOverwritten(v); err != nil {
		return err
	}
	stamped := f.head.carried(v.data) != 0
	if !f.ready(v, stamped, now) {
		f.saving = true
		f.readAgain(now.Add(pollSoon))
		return f.takeEarly(v, now)
	}
	v.unmerged = nil
	v.takenUpTo = 0

	// An editor's save is whole. A list may be a program's output, which ends anywhere.
	data := v.data
	grown := v.saveSeen.Read < int64(len(data)) && !isUTF16(data)
	open := !isUTF16(data) && (v.writers == someWriter || v.writers == unknownWriters && (!stamped || grown) && !v.finished())
	if open {
		data = wholeLines(data)
	}
	s, err := f.prepareSave(data)
	if err == nil {
		if n := v.holdBack(s.entries, v.data[len(data):]); open && n > 0 && !s.endsInKnown() {
			data = dropLines(data, n)
			s, err = f.prepareSave(data)
		} else if fence := f.fenceFor(s.entries); fence != "" {
			s.text += fence
			err = f.readSave(s)
		}
	}
	if isUnreadable(err) {
		if v.source == f.current {
			f.markBroken(v, err)
		} else {
			f.setApart(v.source, "a save that could not be read has been replaced")
		}
		return nil
	} else if err != nil {
		return err
	}
	s.oneWriter = f.hadOneWriter(v)
	s.endTaken = v.EndTaken
	v.EndTaken = false
	v.progress = progressOf(data)
	if v.Revision = f.merge(s); s.revision == 0 {
		f.head.Bare = v.progress
		if i := slices.Index(f.head.Sources, v.source); i > 0 && s.newList && v.Name[:1] == usersCopy {
			f.head.Sources[i-1].Parked = f.head.Sources[i-1].hasOtherName()
		}
	}
	f.rescue(s.text)
	f.merges++
	f.change.Edited = true
	v.saved, v.savedAt = false, time.Time{}
	f.awaitRest(v, v.data[len(data):], now)
	return nil
}

// hadOneWriter reports whether it is certain that nothing was appended to a save.
func (f *File) hadOneWriter(v *sight) bool {
	if v.writers != noWriter || !f.writes.hasOneWriter() {
		return false
	}
	// The log is about the path. Asking in this order shows that it was about this file.
	atPath, err := os.Lstat(f.Path)
	return err == nil && os.SameFile(atPath, v.info)
}

// isUnreadable reports whether an error is the text's, and not the store's.
func isUnreadable(err error) bool {
	return errors.As(err, new(*taskfile.SyntaxError)) || errors.As(err, new(*Refusal))
}

func (f *File) prepareSave(data []byte) (*save, error) {
	s := f.head.unstamp(decode(data, f.parse))
	s.lostStamp = s.revision == 0 && f.head.Stamped && beginsWithHole(data)
	if err := scriptRefusal(f.given, s.text); err != nil && !f.head.Split {
		return nil, err
	}
	s.extends = s.revision == 0 && f.head.Bare.Read > 0 && f.head.Bare.leads(data) && len(bytes.TrimSpace(data[f.head.Bare.Read:])) > 0
	if err := f.findBasis(s, f.running()); err != nil {
		return nil, err
	}
	return s, f.readSave(s)
}

// A stranding is what has been appended to a file that does not parse.
type stranding struct {
	below progress // the unread text when it was first found broken
	text  string
}

// markBroken leaves the file at the path for the user to mend.
func (f *File) markBroken(v *sight, cause error) {
	v.broken = placed(f.given, cause)
	if st := &f.stranded; st.below.Read > 0 && st.below.leads(v.data) {
		st.text += string(v.data[st.below.Read:])
	}
	f.stranded.below = progressOf(v.data)
}

// rescue keeps in sight what was appended to a broken file and is missing from
// the save that mends it. It does not run, since the user may have deleted it.
func (f *File) rescue(saved string) {
	stranded := f.stranded.text
	if f.stranded = (stranding{}); stranded == "" {
		return
	}
	lost := withoutLines(terminated(stranded), linesOf(saved))
	if strings.TrimSpace(lost) == "" {
		return
	}
	const what = "lines that were appended while the file could not be read are not in the save that mended it"
	if f.head.Keep {
		f.note(0, true, "%s: %s", what, lost)
		return
	}
	f.note(f.line, true, "%s; they are kept at the end as comments", what)
	f.addComments(lost)
}
