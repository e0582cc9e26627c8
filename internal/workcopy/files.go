package workcopy

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/snapshot"
)

func sameDevice(a, b string) bool {
	var x, y unix.Stat_t
	return unix.Stat(a, &x) == nil && unix.Stat(b, &y) == nil && x.Dev == y.Dev
}

func isSymlink(stamp snapshot.Stamp) bool { return stamp.Mode&fs.ModeSymlink != 0 }

// sameFile is true of two stamps of a file that may have been renamed or linked, but not written.
func sameFile(a, b snapshot.Stamp) bool {
	return a.Inode == b.Inode && a.Size == b.Size && a.Modified == b.Modified
}

// lock opens a path and locks it until it is closed. Where the file system has no locks, it only opens it.
func lock(path string, flags, how int) (*os.File, error) {
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); errors.Is(err, unix.EWOULDBLOCK) {
		file.Close()
		return nil, err
	}
	return file, nil
}

// createFile makes a file that does not exist yet.
func createFile(path string, content io.Reader, mode fs.FileMode, modified time.Time) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Chtimes(path, modified, modified)
}

// duplicate copies a file or a symlink to a path at which there is nothing.
func duplicate(from, to string, stamp snapshot.Stamp) error {
	if isSymlink(stamp) {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}

	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	return createFile(to, file, stamp.Mode.Perm(), time.Unix(0, stamp.Modified))
}

// move puts a file in its place at one stroke. Unless replace is set, it fails with fs.ErrExist if something is there.
func move(from, to string, replace bool) error {
	err := rename(from, to, replace)
	if !errors.Is(err, unix.EXDEV) {
		return err
	}

	// Another file system is mounted within the project. The file goes only once its copy is on that disk.
	stamp, err := snapshot.StampOf(from)
	if err != nil {
		return err
	}
	staging, err := os.MkdirTemp(filepath.Dir(to), ".gpuqueue-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)

	staged := filepath.Join(staging, "file")
	err = duplicate(from, staged, stamp)
	if err == nil && !isSymlink(stamp) {
		err = snapshot.Sync(staged)
	}
	if err == nil {
		err = rename(staged, to, replace)
	}
	if err == nil {
		err = snapshot.Sync(filepath.Dir(to))
	}
	if err != nil {
		return err
	}
	return os.Remove(from)
}

func rename(from, to string, replace bool) error {
	if replace {
		return os.Rename(from, to)
	}
	err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.EPERM) {
		return os.NewSyscallError("rename to "+to, err)
	}

	// NFS has no such rename, but its links never replace. A file system that has neither leaves only a look before.
	if err := os.Link(from, to); err == nil {
		return os.Remove(from)
	}
	if _, err := os.Lstat(to); err == nil {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}
