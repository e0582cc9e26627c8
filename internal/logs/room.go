package logs

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/text"
)

// The functions in this file may hang with the mount, so Places calls them through package aside.

// isFull reports whether an error means a full disk or quota.
func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// take names a task's log in a --log-dir. Several queues may share that, so the name is taken exclusively.
func take(dir string, id int64) (string, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	name := fmt.Sprintf("%d.log", id)
	for n := 2; ; n++ {
		f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return f.Name(), f.Close()
		}
		if !errors.Is(err, os.ErrExist) {
			return "", err
		}
		name = fmt.Sprintf("%d-%d.log", id, n)
	}
}

// roomFor returns an error if the disk that holds a path, or would hold it, is full.
func roomFor(path string) error {
	for ; filepath.IsAbs(path) && path != "/"; path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err != nil || info.Mode().IsRegular() {
			continue
		}
		if !info.IsDir() {
			return nil // such as /dev/null
		}
		if err := CheckRoom(path); err != nil {
			return err
		}
		return tryWriting(path)
	}
	return nil
}

// CheckRoom finds a full disk before a task does: its output would be lost.
func CheckRoom(dir string) error {
	if freeBytes(dir) < uint64(text.MiB) {
		return fmt.Errorf("%s: %w", dir, unix.ENOSPC)
	}
	return nil
}

// freeBytes takes a disk that does not tell for endless.
func freeBytes(dir string) uint64 {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		return math.MaxUint64
	}
	return fs.Bavail * uint64(fs.Bsize)
}

// tryWriting finds what a count of free blocks does not show: a quota, or no inode left.
func tryWriting(dir string) error {
	// Where it can, the file has no name, which running tasks might come across.
	f, err := os.OpenFile(dir, os.O_WRONLY|unix.O_TMPFILE, 0o600)
	if err != nil {
		f, err = os.CreateTemp(dir, ".gpuqueue-")
		if err == nil {
			defer os.Remove(f.Name())
		}
	}
	if err == nil {
		_, err = f.Write(make([]byte, 4096))
		err = errors.Join(err, f.Close())
	}
	if cause, _ := errors.AsType[unix.Errno](err); isFull(cause) {
		return fmt.Errorf("%s: %w", dir, cause)
	}
	return nil
}
