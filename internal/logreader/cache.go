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
	"strconv"
	"strings"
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

func (c cache) path(stream int) string {
	return filepath.Join(c.stateDir, cacheFolder, fmt.Sprintf("%d.%d", c.task, stream))
}

// Forget drops what is kept of some tasks' logs, and the drafts of commands that were killed.
// A command that is writing one now only loses its bookmark.
func Forget(stateDir string, tasks map[int64]bool) {
	folder := filepath.Join(stateDir, cacheFolder)
	entries, _ := os.ReadDir(folder) // there may be none yet
	for _, entry := range entries {
		id, _, _ := strings.Cut(entry.Name(), ".")
		task, err := strconv.ParseInt(id, 10, 64)
		if err != nil || tasks[task] {
			os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
}

// readOn moves a part's bookmark on by at most so many bytes, and returns it.
func (c cache) readOn(p part, most int64) (*bookmark, error) {
	b := &bookmark{From: p.from, To: p.from}
	if saved := c.load(p.stream); saved != nil && saved.fits(p) {
		b = saved
	}
	b.Modified = p.info.ModTime().UnixNano()
	b.Size = p.info.Size()

	for end := min(p.to, b.To+most); b.To < end; {
		n, err := io.Copy(&b.Reader, io.NewSectionReader(p.file, b.To, min(end-b.To, saveEvery)))
		if err != nil || n == 0 { // the second if it has just been cut short
			return b, err
		}
		b.To += n
		if n >= worthSaving {
			b.Sample = sampleOf(p.file, b.From, b.To)
			_ = c.save(p.stream, b) // the next command reads these bytes again
		}
	}
	return b, nil
}

// fits reports whether a log has only grown since the bookmark was made.
func (b *bookmark) fits(p part) bool {
	rewritten := p.info.Size() == b.Size && p.info.ModTime().UnixNano() != b.Modified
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
