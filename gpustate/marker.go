package gpustate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
	"gpuqueue/internal/text"
)

// A marker is a gpuR lock file: a GPU is taken while its file exists. Ours hold
// markerPrefix and the path of a claim, so that a stale one is known even after a reboot.
const markerPrefix = "gpuqueue 1 "

func markerContent(claimPath string) string { return markerPrefix + claimPath + "\n" }

// markerPath is "" when lock files are not in use.
func markerPath(pattern string, index int) string {
	if pattern == "" {
		return ""
	}
	path, _ := filepath.Abs(strings.ReplaceAll(pattern, "{n}", strconv.Itoa(index+1))) // checkLockFiles has tried it
	return path
}

func checkLockFiles(pattern string) error {
	if pattern == "" {
		return nil
	}
	if !strings.Contains(pattern, "{n}") {
		return fmt.Errorf("--lock-files %q: it needs {n} for the GPU's number, as in /var/lock/GPU/lock{n}", pattern)
	}
	path, err := filepath.Abs(strings.ReplaceAll(pattern, "{n}", "1"))
	if err == nil {
		err = unix.Access(filepath.Dir(path), unix.W_OK|unix.X_OK)
	}
	if err != nil {
		return fmt.Errorf("--lock-files %q: %w; its directory must exist and be writable", pattern, err)
	}
	return nil
}

// markerBlocks reports whether a marker stands for something other than a live
// claim. If it stands for a dead claim of this user's, it is removed.
func (d *lockDir) markerBlocks(path string) bool {
	if path == "" {
		return false
	}
	before, err := os.Lstat(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	marker, _ := inspect(path)
	if marker == nil {
		_, err := os.Lstat(path) // its task may have just ended
		return !errors.Is(err, fs.ErrNotExist)
	}
	claimPath, ours := strings.CutPrefix(strings.TrimSuffix(string(marker.content), "\n"), markerPrefix)
	if !ours || !strings.HasSuffix(claimPath, claimSuffix) {
		return true
	}
	c, err := inspect(claimPath)
	if c != nil && c.locked {
		return false
	}
	return err != nil || marker.uid != d.uid || !removeIfSame(path, before)
}

// removeIfSame removes a marker unless it has been replaced. It locks the file first,
// since another process may be removing the same marker and putting its own there.
func removeIfSame(path string, was fs.FileInfo) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer f.Close()
	if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	now, err := os.Lstat(path)
	unchanged := err == nil && os.SameFile(was, now) && was.ModTime().Equal(now.ModTime())
	return unchanged && os.Remove(path) == nil
}

// mark makes sure that a claimed GPU has a marker, and reports whether it created one.
func (d *lockDir) mark(path, claimPath string) (created bool, err error) {
	if path == "" {
		return false, nil
	}
	if d.markerBlocks(path) {
		return false, fmt.Errorf("%w: %s exists", ErrConflict, path)
	}
	// It is written under another name: after a crash, an empty marker could not be told from gpuR's.
	f, err := os.CreateTemp(filepath.Dir(path), ".gpuqueue-")
	if err == nil {
		defer os.Remove(f.Name())
		_, err = f.WriteString(markerContent(claimPath))
		if err = errors.Join(err, f.Chmod(0o644), f.Close()); err == nil {
			err = os.Link(f.Name(), path)
		}
	}
	switch {
	case err == nil:
		return true, nil
	case !errors.Is(err, fs.ErrExist):
		return false, fmt.Errorf("--lock-files: %w; its directory must be writable", err)
	case d.markerBlocks(path):
		return false, fmt.Errorf("%w: %s exists", ErrConflict, path)
	}
	return false, nil
}

// markAside is mark for the caller's goroutine. A marker that is made late stands for a dead claim, and is swept.
func (d *lockDir) markAside(path, claimPath string) (created bool, err error) {
	if path == "" {
		return false, nil
	}
	return aside.Do(path, func() (bool, error) { return d.mark(path, claimPath) })
}

// sweepMarker removes a marker if it stands for a dead claim of this user's.
func (d *lockDir) sweepMarker(path string) {
	if path != "" {
		_ = aside.Run(path, func() { d.markerBlocks(path) }) // the next survey tries again
	}
}

// reservedByFile says which marker keeps tasks off a card, or "". It puts back
// the marker of this queue's claim, which the first of two sharers takes away when it ends.
func (d *lockDir) reservedByFile(path, queue string, claims []claim) string {
	if path == "" {
		return ""
	}
	blocks, err := aside.Do(path, func() (bool, error) {
		if d.markerBlocks(path) {
			return true, nil
		}
		for _, c := range claims {
			if c.Mine && c.Queue == queue && unix.Access(path, unix.F_OK) != nil {
				_, _ = d.mark(path, d.join(c.name)) // the next survey tries again
			}
		}
		return false, nil
	})
	switch {
	case err != nil:
		return "out of reach while " + text.Line(err.Error())
	case blocks:
		return "reserved by " + text.Line(path)
	}
	return ""
}
