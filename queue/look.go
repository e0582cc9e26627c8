package queue

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/document"
)

// This file reads one source, and tells a save from an append.

// timeGrain is the coarsest step in which a file system counts times.
const timeGrain = 2 * time.Second

// look reads a source. It returns nil if there is nothing to do about it.
func (r *reader) look(s *source, path string, now time.Time) (*reading, error) {
	// Opening, unlike stat, makes an NFS client ask the server.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if err := r.trust.checkFile(info); err != nil {
		return nil, err
	}
	changed := r.noticeChange(s, info, now)
	v := &reading{source: s, writers: unknownWriters, still: now.Sub(s.changed)}
	droppable := r.mayDrop(s, now)
	lastComparisonDue := !s.trustInfo && (droppable || v.still >= timeGrain)
	if changed || lastComparisonDue {
		s.trustInfo = v.still >= timeGrain
		s.broken = nil
		if err := r.detectSave(s, file); err != nil {
			s.info = nil // so that the next look tries again
			return nil, err
		}
	}
	awaitsMending := s.broken != nil && s == r.copies.current
	if !droppable && (!s.unread() || awaitsMending) {
		return nil, nil
	}
	from := s.Read
	if s.saved {
		from = 0
	}
	v.data = make([]byte, max(0, info.Size()-from))
	n, err := file.ReadAt(v.data, from)
	v.data = v.data[:n]
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if from == 0 && r.doc.Head.RevisionIn(v.data) != 0 {
		s.saved = true // the file was empty, or new in the middle of a swap
	}
	if !r.at.Network {
		v.writers = writersOf(file)
	}
	// A save may have begun since the comparison, and what was read be a piece of it.
	if after, err := file.Stat(); err != nil || !unchanged(info, after) {
		if v.writers != unknownWriters {
			v.writers = someWriter
		}
		v.still = 0
		if !s.saved {
			if err := r.detectSave(s, file); err != nil || s.saved {
				r.saving = true
				r.readAgain(now)
				return nil, err
			}
		}
	}
	return v, nil
}

func unchanged(a, b os.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && os.SameFile(a, b)
}

// noticeChange records how a source looks from outside, and reports whether that has changed.
func (r *reader) noticeChange(s *source, info os.FileInfo, now time.Time) bool {
	before := s.info
	s.info = info
	if before != nil && unchanged(before, info) {
		return false
	}
	s.changed = now
	// Another host's clock may be off, so its times count only when they are long past.
	if age := now.Sub(info.ModTime()); age > 0 && !r.at.Network || age > 10*time.Minute {
		s.changed = info.ModTime()
	}
	if s.SpareBlocks && lostSpareBlocks(info) {
		s.SpareBlocks = false
		r.doc.HeadChanged()
		s.saved = s.saved || info.Size() > s.Read
	}
	return true
}

// detectSave finds out whether a source has been saved over, as against appended to.
func (r *reader) detectSave(s *source, file *os.File) error {
	if s.saved || s.Revision == 0 {
		s.saved = true
		return nil
	}
	leads, err := s.LeadsFile(file)
	if err != nil {
		return err
	}
	s.saved = !leads
	if leads && s.Read > 0 && s.info.Size() > s.Read {
		// More UTF-16 cannot be read by itself, nor can the rest of a line that no rewrite has ended.
		var first [2]byte
		var last [1]byte
		_, _ = file.ReadAt(first[:], 0) // both have just been read
		_, _ = file.ReadAt(last[:], s.Read-1)
		s.saved = document.IsUTF16(first[:]) || r.doc.Head.Keep && last[0] != '\n'
	}
	return nil
}
