package proc

import (
	"errors"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// highFD is where inherited descriptors start: clear of the numbers that
// scripts pick (3 to 9, 100, 200) and of those that bash does (10 up, 63 down, 255).
const highFD = 220

// open is os.OpenFile without the five system calls that try the file on the poller.
func open(path string, flags int, mode uint32) (*os.File, error) {
	for {
		fd, err := unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOCTTY, mode)
		if err == nil {
			return os.NewFile(uintptr(fd), path), nil
		}
		if !errors.Is(err, unix.EINTR) {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
}

// lock sets or clears an OFD lock on the whole file.
func lock(f *os.File, command int, kind int16) error {
	if err := unix.FcntlFlock(f.Fd(), command, &unix.Flock_t{Type: kind}); err != nil {
		return &fs.PathError{Op: "lock", Path: f.Name(), Err: err}
	}
	return nil
}

// unlock ends the lock for every process that shares f, which closing would not.
func unlock(f *os.File) { _ = lock(f, unix.F_OFD_SETLK, unix.F_UNLCK) }

// locked reports whether somebody else has a write lock on the file.
func locked(f *os.File) (bool, error) {
	probe := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(f.Fd(), unix.F_OFD_GETLK, &probe); err != nil {
		return false, &fs.PathError{Op: "test the lock on", Path: f.Name(), Err: err}
	}
	return probe.Type != unix.F_UNLCK, nil
}

// flush makes NFS report a full disk now. It does so only when a descriptor is closed, so a copy of f is closed.
func flush(f *os.File) error {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "write", Path: f.Name(), Err: err}
	}
	return nil
}

// passOn copies files to high descriptors that children inherit. The caller closes those, after an error too.
func passOn(files ...*os.File) ([]int, error) {
	fds := make([]int, 0, len(files))
	for _, f := range files {
		fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD, highFD)
		if err != nil { // ulimit -n is lower
			fd, err = unix.FcntlInt(f.Fd(), unix.F_DUPFD, 10)
		}
		if err != nil {
			return fds, &fs.PathError{Op: "pass on", Path: f.Name(), Err: err}
		}
		fds = append(fds, fd)
	}
	return fds, nil
}

func closeAll(fds []int) {
	for _, fd := range fds {
		unix.Close(fd)
	}
}

// closeInherited closes what the runner was itself given by its parent, such as a pipe that somebody waits on.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		fd, _ := strconv.Atoi(e.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

func fdPath(f *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(f.Fd())) }
