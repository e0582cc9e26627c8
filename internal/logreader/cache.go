package logreader

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"gpuqueue/internal/reading"
	"gpuqueue/internal/text"
)

const (
	// cacheFolder is in the state directory.
	cacheFolder = "readings"
	// cacheFormat rises with any change of a bookmark's fields.
	cacheFormat = 1

	// worthSaving is how many new bytes take longer to read again than a bookmark takes to write.
	worthSaving = 32 << 10
	// saveEvery keeps the work on a huge log, if the command is interrupted.
	saveEvery = 256 << 20
	// largestBookmark is above what the bounds of package reading allow.
	largestBookmark = 8 << 20
)

// A bookmark is how far a log has been read, and what was found up to there.
type bookmark struct {
	From, To int64
	Sample   uint32 // of the log between the two
	Modified int64  // the log's time then, in nanoseconds
	Size     int64  // and its size
	Reader   reading.Reader
}

// A cache holds the bookmarks of one task, a file for each of its logs.
type cache struct {
	stateDir string
	task     int64
}

func openCache(stateDir string, task int64) cache { return cache{stateDir: stateDir, task: task} }

func (c cache) path(stream int) string {
	return filepath.Join(c.stateDir, cacheFolder, fmt.Sprintf("%d.%d", c.task, stream))
}

// Forget drops what is kept of a task's logs.
func Forget(stateDir string, task int64) {
	for stream := range 2 {
		os.Remove(openCache(stateDir, task).path(stream))
	}
}

// readOn returns a reader that has read all of a part.
func (c cache) readOn(p part) (*reading.Reader, error) {
	info, err := p.file.Stat()
	if err != nil {
		return nil, err
	}
	b := c.load(p.stream)
	if b == nil || !b.fits(p, info) {
		b = &bookmark{From: p.from, To: p.from}
	}
	b.Modified = info.ModTime().UnixNano()
	b.Size = info.Size()

	for b.To < p.to {
		n, err := io.Copy(&b.Reader, io.NewSectionReader(p.file, b.To, min(p.to-b.To, saveEvery)))
		if err != nil {
			return nil, err
		}
		if n == 0 {
			break // it has just been cut short
		}
		b.To += n
		if n >= worthSaving {
			b.Sample = sampleOf(p.file, b.From, b.To)
			_ = c.save(p.stream, b) // the next command reads these bytes again
		}
	}
	return &b.Reader, nil
}

// fits reports whether a log has only grown since the bookmark was made.
func (b *bookmark) fits(p part, now os.FileInfo) bool {
	rewritten := now.Size() == b.Size && now.ModTime().UnixNano() != b.Modified
	return !rewritten && b.From == p.from && b.To <= p.to && b.Sample == sampleOf(p.file, b.From, b.To)
}

// sampleOf is a checksum of the first and the last few bytes of a stretch.
func sampleOf(log *os.File, from, to int64) uint32 {
	sum := crc32.NewIEEE()
	sample := make([]byte, min(to-from, 4<<10))
	for _, at := range []int64{from, to - int64(len(sample))} {
		n, _ := log.ReadAt(sample, at) // a short read gives another sum
		sum.Write(sample[:n])
	}
	return sum.Sum32()
}

// header starts a bookmark's file. The checksum of the rest follows it.
var header = fmt.Appendf(nil, "gpuqueue reading %d.%d\n", cacheFormat, reading.Version)

// load returns nil unless there is a sound bookmark of this version.
func (c cache) load(stream int) *bookmark {
	if c.stateDir == "" {
		return nil
	}
	file, size, err := text.OpenLog(c.path(stream))
	if err != nil {
		return nil
	}
	defer file.Close()

	data := make([]byte, min(size, largestBookmark))
	if _, err := io.ReadFull(file, data); err != nil {
		return nil
	}
	data, current := bytes.CutPrefix(data, header)
	if !current || len(data) < crc32.Size || binary.BigEndian.Uint32(data) != crc32.ChecksumIEEE(data[crc32.Size:]) {
		return nil
	}
	b := new(bookmark)
	if gob.NewDecoder(bytes.NewReader(data[crc32.Size:])).Decode(b) != nil {
		return nil
	}
	return b
}

// save writes nothing in another account's state directory, and makes none.
func (c cache) save(stream int, b *bookmark) error {
	info, err := os.Lstat(c.stateDir)
	if err != nil || !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return err
	}
	var body bytes.Buffer
	if err := gob.NewEncoder(&body).Encode(b); err != nil {
		return err
	}
	data := binary.BigEndian.AppendUint32(bytes.Clone(header), crc32.ChecksumIEEE(body.Bytes()))
	data = append(data, body.Bytes()...)

	folder := filepath.Dir(c.path(stream))
	if err := os.Mkdir(folder, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	draft, err := os.CreateTemp(folder, "draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())

	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), c.path(stream))
}
