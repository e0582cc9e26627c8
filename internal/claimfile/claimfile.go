// Package claimfile ends a claim on a GPU, for gpustate, which posts claims, and
// for proc, which holds them while a task runs. gpustate describes the format.
//
// A claim's markers must be removed before it is withdrawn: once the claim has
// gone, a marker at the same path may be the next task's.
package claimfile

import (
	"os"

	"golang.org/x/sys/unix"
)

// Withdraw ends a claim or a place in line for every process that has its file open, and closes f.
// Removing and unlocking are each enough, so neither can fail in a way that matters.
func Withdraw(f *os.File) {
	mine, err1 := f.Stat()
	there, err2 := os.Lstat(f.Name())
	if err1 == nil && err2 == nil && os.SameFile(mine, there) {
		_ = unix.Unlink(f.Name())
	}
	_ = unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK})
	f.Close()
}

// ReadMarker returns how a marker starts, or "". Anyone may have made the file,
// so it follows no link and does not wait for a pipe.
func ReadMarker(path string) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)

	data := make([]byte, unix.PathMax)
	n, _ := unix.Pread(fd, data, 0)
	return string(data[:max(n, 0)])
}

// RemoveMarker removes a marker if it still has this content, and so is not a stranger's in its place.
func RemoveMarker(path, content string) {
	if ReadMarker(path) == content {
		_ = unix.Unlink(path) // one that stays is swept later
	}
}
