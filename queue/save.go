package queue

import (
	"bytes"
	"os"
	"slices"
	"time"

	"gpuqueue/internal/document"
)

// This file waits for an editor's save to come to rest, and has the document merge it.

// applySave merges a source that has been saved over, once it is still.
func (r *reader) applySave(v *reading, now time.Time) error {
	if err := r.addOverwrittenEnd(v); err != nil {
		return err
	}
	stamped := r.doc.Head.RevisionIn(v.data) != 0
	if !r.isAtRest(v, stamped, now) {
		r.saving = true
		r.readAgain(now.Add(v.pauseForSave()))
		return r.addEndEarly(v, now)
	}
	v.unmerged = nil
	v.endAddedAt = 0

	// An editor's save is whole. A list may be a program's output, which ends anywhere.
	data := v.data
	grown := v.saveSeen.Read < int64(len(data)) && !document.IsUTF16(data)
	mayBeOutput := !stamped || grown
	unseenWriterGoesOn := v.writers == unknownWriters && mayBeOutput && !v.finished()
	open := !document.IsUTF16(data) && (v.writers == someWriter || unseenWriterGoesOn)
	if open {
		data = document.WholeLines(data)
	}
	s, err := r.prepareSave(data)
	if err == nil {
		if n := v.holdBack(s.OpenEnd(), v.data[len(data):]); open && n > 0 && !s.EndsInKnown() {
			data = document.DropLines(data, n)
			s, err = r.prepareSave(data)
		} else if fence := r.fenceFor(s.OpenEnd()); fence != "" {
			s.Text += fence
			err = r.doc.ParseSave(s)
		}
	}
	if isUnreadable(err) {
		if v.source == r.copies.current {
			r.markBroken(v, err)
		} else {
			r.copies.setApart(v.source, "a save that could not be read has been replaced")
		}
		return nil
	}
	if err != nil {
		return err
	}

	s.OneWriter = r.hadOneWriter(v)
	s.EndAdded = v.EndAdded
	v.EndAdded = false
	v.Progress = document.ProgressOf(data)
	v.Revision = r.doc.Merge(s)
	if s.Revision == 0 {
		r.doc.Head.Bare = v.Progress
		// If the file that a new list replaced has another name, the user has moved it away.
		if i := slices.Index(r.copies.sources, v.source); i > 0 && s.NewList && v.Name[:1] == usersCopy {
			replaced := r.copies.sources[i-1]
			replaced.MovedAway = replaced.hasOtherName()
		}
	}
	r.brokenFile.keepMissing(r.doc, s.Text)
	r.merges++
	r.noteEdit()
	v.saved = false
	v.savedAt = time.Time{}
	r.awaitRest(v, v.data[len(data):], now)
	return nil
}

// pauseForSave says when to look again at a save that has not come to rest. Where only
// stillness shows that, the looks thin out as it lasts: each is several calls to a file server.
func (v *reading) pauseForSave() time.Duration {
	if v.writers != unknownWriters || v.still >= stillFor {
		return pollSoon
	}
	return min(max(pollSoon, v.still/2), stillFor-v.still)
}

// noticeSave records when a save was first seen, and what it held then.
func (v *reading) noticeSave(now time.Time) {
	wasSeenEmpty := v.saveSeen.Read == 0 && len(v.data) > 0
	if v.savedAt.IsZero() || wasSeenEmpty || !v.saveSeen.Leads(v.data) {
		v.saveSeen = document.ProgressOf(v.data)
		v.savedAt = now
	}
}

// isAtRest reports whether a save has come to rest.
func (r *reader) isAtRest(v *reading, stamped bool, now time.Time) bool {
	v.noticeSave(now)
	waited := now.Sub(v.savedAt)
	whole := bytes.HasSuffix(v.data, []byte("\n")) || document.IsUTF16(v.data)
	closed := v.writers == noWriter && (whole || v.superseded)
	listBeingWritten := !stamped && v.writers == someWriter
	switch {
	case closed || waited >= savePatience:
		return true
	case r.doc.Head.Revision == 0 && (len(v.data) == 0 || listBeingWritten):
		return true // there is no list yet that half a save could harm
	case v.writers == someWriter:
		return !stamped && len(v.data) > 0 && waited >= stillFor
	}
	return v.still >= stillFor
}

// hadOneWriter reports whether it is certain that nothing was appended to a save.
func (r *reader) hadOneWriter(v *reading) bool {
	if v.writers != noWriter || !r.writes.hasOneWriter() {
		return false
	}
	// The log counts the writers of whichever file is at the path. If this file is
	// still there after the log was asked, the answer was about this file.
	atPath, err := os.Lstat(r.at.Path)
	return err == nil && os.SameFile(atPath, v.info)
}

// prepareSave decodes and parses a save, and changes nothing.
func (r *reader) prepareSave(data []byte) (*document.Save, error) {
	s := r.doc.NewSave(data)
	if err := scriptRefusal(r.at.given, s.Text); err != nil && !r.doc.Head.Split {
		return nil, err
	}
	if err := r.doc.FindBasis(s, r.running()); err != nil {
		return nil, err
	}
	return s, r.doc.ParseSave(s)
}

// markBroken leaves the file at the path for the user to mend.
func (r *reader) markBroken(v *reading, cause error) {
	v.broken = withPlace(r.at.given, cause)
	r.brokenFile.notice(v.data)
}
