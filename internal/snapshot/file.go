package snapshot

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// The modes of git's trees.
const (
	ModeFile       = "100644"
	ModeExecutable = "100755"
	ModeSymlink    = "120000"
	modeSubmodule  = "160000"
)

// BigFile is the size from which an untracked file is data, and not code.
const BigFile = 1 << 20

// errChanging means that a file changed while it was read.
var errChanging = errors.New("it keeps changing")

// An Entry is one file of some code.
type Entry struct {
	Path string // from the project's root
	Mode string
	Blob string // git's id of its bytes
}

// A Stamp changes when a file does.
type Stamp struct {
	Inode    uint64
	Size     int64
	Mode     fs.FileMode
	Modified int64 // in nanoseconds
	Changed  int64 // as Modified, but no program can set it, and a rename moves it on
}

// StampOf does not follow a symlink. Its Stamp is zero after an error.
func StampOf(path string) (Stamp, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Stamp{}, err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return Stamp{Inode: stat.Ino, Size: stat.Size, Mode: info.Mode(), Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}, nil
}

// Missing reports whether an error says that nothing is at a path.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// gitMode returns "" for what git cannot hold as a blob.
func (s Stamp) gitMode() string {
	switch {
	case s.Mode&fs.ModeSymlink != 0:
		return ModeSymlink
	case !s.Mode.IsRegular():
		return ""
	case s.Mode&0o100 != 0:
		return ModeExecutable
	}
	return ModeFile
}

// settled reports whether a write from now on would change the stamp. A file system's clock moves in steps, of up to two seconds.
func (s Stamp) settled(now time.Time) bool {
	step := 20 * time.Millisecond
	if s.Changed%int64(time.Second) == 0 {
		step = 2 * time.Second
	}
	return now.Sub(time.Unix(0, s.Changed)) > step
}

// BlobOf returns git's id of the bytes of a file or a symlink, which must still have its stamp afterwards.
func BlobOf(path string, stamp Stamp) (string, error) { return copyBlob(io.Discard, path, stamp) }

// copyBlob is BlobOf, and also writes the bytes.
func copyBlob(to io.Writer, path string, stamp Stamp) (string, error) {
	content, err := openContent(path, stamp)
	if err != nil {
		return "", err
	}
	defer content.Close()

	sum := newBlobHash(stamp.Size)
	_, err = io.CopyN(io.MultiWriter(sum, to), content, stamp.Size)
	if after, _ := StampOf(path); after != stamp {
		return "", errChanging
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}

func openContent(path string, stamp Stamp) (io.ReadCloser, error) {
	if stamp.gitMode() != ModeSymlink {
		return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may have become a pipe
	}
	target, err := os.Readlink(path)
	return io.NopCloser(strings.NewReader(target)), err
}

func newBlobHash(size int64) hash.Hash {
	sum := sha1.New()
	fmt.Fprintf(sum, "blob %d\x00", size)
	return sum
}

// WriteFile makes a file appear whole, with its directories, or not at all.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), draftPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())

	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Sync makes a file, or the names in a directory, outlast a power cut.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()

	if err := file.Sync(); !errors.Is(err, syscall.EINVAL) { // some file systems sync no directory
		return err
	}
	return nil
}
