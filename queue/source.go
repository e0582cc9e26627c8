package queue

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/taskfile"
)

// A progress says how much of one file on disk is in the document.
type progress struct {
	Read int64  `json:"read,omitempty"`
	Sum  uint32 `json:"sum,omitempty"` // CRC-32C of those bytes: if they change, the file was saved over
	// Revision is the one that those bytes carry: 0 before they are read, and
	// onlyAppends for a file that `>>` created in the middle of a swap.
	Revision int64 `json:"revision,omitempty"`
}

const onlyAppends = -1

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(sum uint32, data []byte) uint32 { return crc32.Update(sum, castagnoli, data) }

func progressOf(data []byte) progress {
	return progress{Read: int64(len(data)), Sum: checksum(0, data)}
}

func (p progress) leads(data []byte) bool {
	return p.Read <= int64(len(data)) && checksum(0, data[:p.Read]) == p.Sum
}

// leadsFile is leads without holding the file in memory.
func (p progress) leadsFile(file *os.File) (bool, error) {
	sum := crc32.New(castagnoli)
	n, err := io.Copy(sum, io.NewSectionReader(file, 0, p.Read))
	return n == p.Read && sum.Sum32() == p.Sum, err
}

// A source is a file that stands, or once stood, at the task file's path.
type source struct {
	Name string `json:"name"` // of its link among the copies
	progress
	Retired  int64 `json:"retired,omitempty"`   // when it left the path, in Unix milliseconds
	Reserved bool  `json:"reserved,omitempty"`  // see reserve
	Parked   bool  `json:"parked,omitempty"`    // the user gave it another name and began a new list
	EndTaken bool  `json:"end_taken,omitempty"` // lines at the end of its save were taken before the merge

	link      os.FileInfo // which file it is
	info      os.FileInfo // as last seen
	changed   time.Time   // when info last differed
	settled   bool        // it was compared with Sum so long after that, that any change will show in info
	nextLook  time.Time
	saved     bool      // it has been saved over, and the save is not yet merged
	saveSeen  progress  // what the save held when it was first seen; the rest may be appended
	savedAt   time.Time // and when
	unmerged  []byte    // what it held when last seen, if lines may have been appended to it
	takenUpTo int       // how much of that takeEarly has dealt with
	heldSince time.Time // when it began to have whole lines that wait for more; zero if it has none
	told      int64     // its size when the user was told of an unfinished line
	broken    error     // its unread text does not parse
}

// unread reports whether the source had more, when last seen, than the document has.
func (s *source) unread() bool {
	return s.saved || s.Revision == 0 || s.info != nil && s.info.Size() != s.Read
}

// holdsSave reports whether the source, when last seen, had text of a save that is not yet merged.
func (s *source) holdsSave() bool { return s.info == nil || s.saved && s.info.Size() > 0 }

// hasOtherName reports whether a replaced file lives on outside the copies. That
// may be the user's doing, or NFS's, which renames a file that is removed while open.
func (s *source) hasOtherName() bool { return s.info != nil && stat(s.info).Nlink > 1 }

func (s *source) retiredFor(now time.Time) time.Duration {
	if s.Retired == 0 {
		return 0
	}
	return now.Sub(time.UnixMilli(s.Retired))
}

type writers uint8

const (
	noWriter writers = iota
	someWriter
	unknownWriters
)

// A sight is a source's content at one moment.
type sight struct {
	*source
	data       []byte // all of a saved source; of any other, what is unread
	writers    writers
	still      time.Duration // how long it has been unchanged
	later      []*sight      // the saves that have stood at the path since, the newest first
	superseded bool          // by one of them, whose author had this text
}

// timeGrain is the coarsest step in which a file system counts times.
const timeGrain = 2 * time.Second

// look reads a source. It returns nil if there is nothing to do about it.
func (f *File) look(s *source, path string, now time.Time) (*sight, error) {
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
	if err := f.judge(info); err != nil {
		return nil, err
	}
	changed := f.notice(s, info, now)
	v := &sight{source: s, writers: unknownWriters, still: now.Sub(s.changed)}
	droppable := f.mayDrop(s, now)
	if changed || !s.settled && (droppable || v.still >= timeGrain) {
		s.settled, s.broken = v.still >= timeGrain, nil
		if err := f.compare(s, file); err != nil {
			s.info = nil // so that the next look tries again
			return nil, err
		}
	}
	if !droppable && (!s.unread() || s.broken != nil && s == f.current) {
		return nil, nil
	}
	from := s.Read
	if s.saved {
		from = 0
	}
	v.data = make([]byte, max(0, info.Size()-from))
	n, err := file.ReadAt(v.data, from)
	if v.data = v.data[:n]; err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if from == 0 && f.head.carried(v.data) != 0 {
		s.saved = true // the file was empty, or new in the middle of a swap
	}
	if !f.Network {
		v.writers = writersOf(file)
	}
	// A save may have begun since the comparison, and what was read be a piece of it.
	if after, err := file.Stat(); err != nil || !unchanged(info, after) {
		if v.writers != unknownWriters {
			v.writers = someWriter
		}
		if v.still = 0; !s.saved {
			if err := f.compare(s, file); err != nil || s.saved {
				f.saving = true
				f.readAgain(now)
				return nil, err
			}
		}
	}
	return v, nil
}

func unchanged(a, b os.FileInfo) bool {
	return a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && os.SameFile(a, b)
}

// notice records how a source looks from outside, and reports whether that has changed.
func (f *File) notice(s *source, info os.FileInfo, now time.Time) bool {
	before := s.info
	if s.info = info; before != nil && unchanged(before, info) {
		return false
	}
	s.changed = now
	// Another host's clock may be off, so its times count only when they are long past.
	if age := now.Sub(info.ModTime()); age > 0 && !f.Network || age > 10*time.Minute {
		s.changed = info.ModTime()
	}
	if s.Reserved && lostReserve(info) {
		s.Reserved, f.dirtyHead = false, true
		s.saved = s.saved || info.Size() > s.Read
	}
	return true
}

// compare finds out whether a source has been saved over, as against appended to.
func (f *File) compare(s *source, file *os.File) error {
	if s.saved = s.saved || s.Revision == 0; s.saved {
		return nil
	}
	leads, err := s.leadsFile(file)
	if err != nil {
		return err
	}
	if s.saved = !leads; leads && s.Read > 0 && s.info.Size() > s.Read {
		// More UTF-16 cannot be read by itself, nor can the rest of a line that no rewrite has ended.
		var first [2]byte
		var last [1]byte
		_, _ = file.ReadAt(first[:], 0) // both have just been read
		_, _ = file.ReadAt(last[:], s.Read-1)
		s.saved = isUTF16(first[:]) || f.head.Keep && last[0] != '\n'
	}
	return nil
}

// writersOf tells by a trial lease whether anyone has the file open for writing.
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

const reserveBytes = 64 << 10

// reserve gives a new file a few blocks far past its end. A save in place that
// only adds lines at the end looks like an append, yet a later save from that
// editor must be able to change them. A save truncates, which frees the blocks.
func reserve(file *os.File) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 2*taskfile.MaxFileBytes, reserveBytes) // where it fails, such a save counts as an append
}

// slack is the space that a file takes beyond its size. Rounding explains up to usualSlack.
func slack(info os.FileInfo) int64 { return stat(info).Blocks*512 - info.Size() }

const usualSlack = 8 << 10

func hasReserve(info os.FileInfo) bool {
	return slack(info) >= reserveBytes && slack(info) < reserveBytes+usualSlack
}

func lostReserve(info os.FileInfo) bool { return slack(info) >= 0 && slack(info) < usualSlack }
