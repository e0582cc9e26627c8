package queue

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/document"
)

// A source is a file that stands, or once stood, at the task file's path.
type source struct {
	document.Source // the part that is stored

	link     os.FileInfo // which file it is
	info     os.FileInfo // as last seen
	changed  time.Time   // when info last differed
	nextLook time.Time   // an old copy is not looked at before this

	// trustInfo is set once the bytes were compared at least timeGrain after the last
	// change. Before that, a save could leave the size and the time as they were.
	trustInfo bool

	saved      bool              // it has been saved over, and the save is not yet merged
	saveSeen   document.Progress // what the save held when it was first seen; the rest may be appended
	savedAt    time.Time         // when that was
	unmerged   []byte            // what the save held when last seen, if lines may have been appended to it
	endAddedAt int               // the length of unmerged when addEndEarly last dealt with it

	heldSince  time.Time // when it began to have whole lines that wait for more; zero if it has none
	toldAtSize int64     // its size when the user was told of an unfinished line
	broken     error     // why its unread text does not parse, or nil
}

// unread reports whether the source had more, when last seen, than the document has.
func (s *source) unread() bool {
	resized := s.info != nil && s.info.Size() != s.Read
	return s.saved || s.Revision == 0 || resized
}

// holdsSave reports whether the source, when last seen, had text of a save that is not yet merged.
func (s *source) holdsSave() bool { return s.info == nil || s.saved && s.info.Size() > 0 }

// hasOtherName reports whether a replaced file lives on outside the copies. That
// may be the user's doing, or NFS's, which renames a file that is removed while open.
func (s *source) hasOtherName() bool { return s.info != nil && stat(s.info).Nlink > 1 }

// replacedFor says how long ago the source left the path, or 0 if it has not.
func (s *source) replacedFor(now time.Time) time.Duration {
	if s.ReplacedAt == 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(s.ReplacedAt))
}

// writers says whether anyone has a file open for writing.
type writers uint8

const (
	noWriter writers = iota
	someWriter
	unknownWriters
)

// writersOf tells whether anyone has the file open for writing. The kernel refuses a
// read lease on such a file, so it asks for one and gives it back at once.
func writersOf(file *os.File) writers {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return someWriter
	} else if err != nil {
		return unknownWriters
	}
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing would release it too
	return noWriter
}

// A reading is a source's content at one moment.
type reading struct {
	*source
	data       []byte // all of a saved source; of any other, what is unread
	writers    writers
	still      time.Duration // how long it has been unchanged
	later      []*reading    // the saves that have stood at the path since, the newest first
	superseded bool          // the author of one of those saves had this text
}

// hasNoWriterLeft reports whether no writer can still hold a replaced file.
func (v *reading) hasNoWriterLeft(now time.Time) bool {
	if v.writers == unknownWriters {
		return v.MovedAway || min(v.still, v.replacedFor(now)) >= keepUnseenFor
	}
	return v.writers == noWriter
}
