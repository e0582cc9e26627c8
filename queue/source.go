package queue

import (
	"bytes"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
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

func checksum(sum uint32, data []byte) uint32 {
	return crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), data)
}

func (p progress) leads(data []byte) bool {
	return p.Read <= int64(len(data)) && checksum(0, data[:p.Read]) == p.Sum
}

// A source is a file that stands, or once stood, at the task file's path.
type source struct {
	Name string `json:"name"` // of its link among the copies
	progress
	Retired int64 `json:"retired,omitempty"` // when it left the path, in Unix milliseconds

	link     os.FileInfo // which file it is
	info     os.FileInfo // as last seen
	changed  time.Time   // when info last differed
	nextLook time.Time
	saved    bool      // it has been saved over, and the save is not yet merged
	saveSeen progress  // what the save held when it was first seen whole so far
	savedAt  time.Time // and when
	told     int       // its size when the user was told of an unfinished line
	broken   error     // its unread text does not parse
}

// unread reports whether the source had more, when last seen, than the document has.
func (s *source) unread() bool {
	return s.saved || s.Revision == 0 || s.info != nil && s.info.Size() != s.Read
}

// movedAway reports whether a replaced file lives on under a name of the user's. What they do to it there is not for the queue.
func (s *source) movedAway() bool { return s.info != nil && stat(s.info).Nlink > 1 }

type writers uint8

const (
	noWriter writers = iota
	someWriter
	unknownWriters
)

// A sight is a source's content at one moment.
type sight struct {
	*source
	data    []byte
	writers writers
	still   time.Duration // how long it has been unchanged
}

// look reads a source. It returns no data if the source is unchanged and has
// nothing unread, unless thorough is set.
func (f *File) look(s *source, path string, now time.Time, thorough bool) (*sight, error) {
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
	same := s.info != nil && info.Size() == s.info.Size() && info.ModTime().Equal(s.info.ModTime()) && os.SameFile(info, s.info)
	if !same {
		s.saved = s.saved || s.info != nil && lostReserve(s.info, info) && !f.Network
		s.changed, s.broken = now, nil
	}
	s.info = info
	if same && !thorough && (!s.unread() || s.broken != nil && s == f.current) {
		return nil, nil
	}
	buffer := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	if _, err := buffer.ReadFrom(io.LimitReader(file, maxFileBytes)); err != nil {
		return nil, err
	}
	v := &sight{source: s, data: buffer.Bytes(), writers: unknownWriters, still: now.Sub(s.changed)}
	// Another host's clock may be off, so its times count only when they are long past.
	if age := now.Sub(info.ModTime()); !f.Network || age > 10*time.Minute {
		v.still = max(v.still, age)
	}
	if !f.Network {
		v.writers = writersOf(file, int64(len(v.data)))
	}
	return v, nil
}

// writersOf tells by a trial lease whether anyone has the file open for
// writing, or has written to it since size bytes were read.
func writersOf(file *os.File, size int64) writers {
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		return someWriter
	} else if err != nil {
		return unknownWriters
	}
	info, err := file.Stat()
	_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing would release it too
	if err != nil || info.Size() != size {
		return someWriter
	}
	return noWriter
}

// A save in place that only adds lines at the end looks like an append, yet a
// later save from that editor must be able to change them. So each new file
// gets a few blocks far past its end: a save truncates, which frees them.
const reserveBytes = 64 << 10

func reserve(file *os.File) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 2*maxFileBytes, reserveBytes) // where it fails, such a save counts as an append
}

func lostReserve(before, after os.FileInfo) bool {
	slack := func(info os.FileInfo) int64 { return stat(info).Blocks*512 - info.Size() }
	const block = 8 << 10
	return os.SameFile(before, after) && slack(before) >= reserveBytes && slack(before) < reserveBytes+block &&
		slack(after) >= 0 && slack(after) < block
}
