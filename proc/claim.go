package proc

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/claimfile"
)

// A hold is the claims and markers of one attempt.
type hold struct {
	claims   []*os.File
	markers  []string
	dirModes []fs.FileMode // of each claim's directory, in case that vanishes too
	contents []string      // of each marker, to tell it from a stranger's that has taken its place
}

func newHold(claims []*os.File, markers []string) hold {
	h := hold{slices.Clone(claims), slices.Clone(markers), make([]fs.FileMode, len(claims)), nil}
	for _, m := range markers {
		h.contents = append(h.contents, claimfile.ReadMarker(m))
	}
	for i, c := range claims {
		h.dirModes[i] = fs.ModeSticky | fs.ModePerm
		if dir, err := os.Stat(filepath.Dir(c.Name())); err == nil {
			h.dirModes[i] = dir.Mode()
		}
	}
	return h
}

// release ends the claims for all who share them. Markers go first, since the next claimant makes its own.
func (h *hold) release() {
	for i, m := range h.markers {
		claimfile.RemoveMarker(m, h.contents[i])
	}
	for _, c := range h.claims {
		claimfile.Withdraw(c)
	}
	*h = hold{}
}

// drop leaves the claims to the other processes that share them.
func (h *hold) drop() {
	for _, c := range h.claims {
		c.Close()
	}
	*h = hold{}
}

// restore puts back the claims that have vanished. What fails is tried again on the next call.
func (h *hold) restore() {
	for i, old := range h.claims {
		if _, err := os.Lstat(old.Name()); !errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if dir := filepath.Dir(old.Name()); os.Mkdir(dir, 0o700) == nil {
			_ = os.Chmod(dir, h.dirModes[i])
		}
		if fresh, err := repost(old); err == nil {
			old.Close()
			h.claims[i] = fresh
		}
	}
}

func repost(old *os.File) (*os.File, error) {
	info, err := old.Stat()
	if err != nil {
		return nil, err
	}
	data, err := os.ReadFile(fdPath(old)) // old itself may be open only for writing
	if err != nil {
		return nil, err
	}
	f, err := open(old.Name(), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	locking := lock(f, unix.F_OFD_SETLK, unix.F_WRLCK)
	_, writing := f.Write(data)
	if err := errors.Join(locking, writing, f.Chmod(info.Mode()), os.Chtimes(fdPath(f), time.Time{}, info.ModTime())); err != nil {
		os.Remove(f.Name())
		f.Close()
		return nil, err
	}
	return f, nil
}

// during runs work, and meanwhile puts back any claim that vanishes.
func (h *hold) during(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	for {
		select {
		case <-done:
			return
		case <-time.After(upkeep):
			h.restore()
		}
	}
}
