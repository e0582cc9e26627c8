package queue

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"time"
)

// ready reports whether a save has come to rest.
func (f *File) ready(v *sight, stamped bool, now time.Time, superseded bool) bool {
	if v.savedAt.IsZero() || v.saveSeen.Read == 0 && len(v.data) > 0 || !v.saveSeen.leads(v.data) {
		v.saveSeen, v.savedAt = progress{Read: int64(len(v.data)), Sum: checksum(0, v.data)}, now
	}
	waited := now.Sub(v.savedAt)
	whole := bytes.HasSuffix(v.data, []byte("\n")) || isUTF16(v.data)
	switch {
	case v.writers == noWriter && (whole || superseded), waited >= savePatience:
		return true
	case f.Revision == 0 && (len(v.data) == 0 || !stamped && v.writers == someWriter):
		return true // there is no list yet that half a save could harm
	case v.writers == someWriter:
		return !stamped && len(v.data) > 0 && waited >= stillFor
	}
	return v.still >= stillFor
}

// takeSave merges a source that has been saved over, once it is still.
func (f *File) takeSave(v *sight, now time.Time, superseded bool) error {
	s := f.unstamp(decode(v.data))
	grown := f.Keep && !v.saved
	if !grown && !f.ready(v, s.revision != 0, now, superseded) {
		f.saving = true
		f.readAgain(now.Add(pollSoon))
		return nil
	}
	// An editor's save is whole. A list may be a program's output, which ends anywhere.
	data := v.data
	open := !isUTF16(data) && (s.revision == 0 || grown || v.writers == someWriter) && !v.finished(superseded) && (grown || v.writers != noWriter)
	if open {
		data = data[:bytes.LastIndexByte(data, '\n')+1]
	}
	entries, s, b, err := f.prepareSave(data)
	if err == nil {
		if n := v.holdBack(entries, len(data) < len(v.data), superseded); open && n > 0 {
			data = dropLines(data, n)
			entries, s, b, err = f.prepareSave(data)
		} else if e, _ := openEnd(entries); e != nil && e.fence != "" && !f.Keep {
			s.text += e.fence
			entries, err = f.readSave(s, b)
		}
	}
	if errors.As(err, new(*syntaxError)) || errors.As(err, new(*Refusal)) {
		f.setAside(v, f.unreadable(err))
		return nil
	} else if err != nil {
		return err
	}
	if !grown || int64(len(data)) > v.Read {
		v.progress = progress{Read: int64(len(data)), Sum: checksum(0, data), Revision: f.merge(s, b, entries)}
		if s.revision == 0 {
			f.Bare = v.progress
		}
		f.merges++
		f.change.Edited = true
	}
	v.saved, v.savedAt = false, time.Time{}
	f.awaitRest(v, now)
	return nil
}

func (f *File) prepareSave(data []byte) ([]*entry, save, basis, error) {
	text := decode(data)
	s := f.unstamp(text)
	if err := scriptRefusal(f.given, s.text); err != nil && !f.Split {
		return nil, s, basis{}, err
	}
	s.extends = s.revision == 0 && f.Bare.Read > 0 && f.Bare.leads(data) && strings.TrimSpace(string(data[f.Bare.Read:])) != ""
	var running map[int64]bool
	if f.config.Running != nil {
		running = f.config.Running()
	}
	b, err := f.basisOf(s, running)
	if err != nil {
		return nil, s, b, err
	}
	entries, err := f.readSave(s, b)
	return entries, s, b, err
}

// setAside deals with a save that does not parse. At the path it is left for
// the user to mend; if it has been replaced since, it is kept out of the way.
func (f *File) setAside(v *sight, cause error) {
	if v.source == f.current {
		v.broken = cause
		return
	}
	kept := f.State + "/unreadable-save"
	if os.Rename(f.copyPath(v.Name), kept) == nil {
		f.note(0, false, "a save that could not be read has been replaced; it is kept as %s", kept)
		f.drop(v.source)
	}
}
