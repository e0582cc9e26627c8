package queue

import (
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/document"
)

// This file puts a rewrite at the path without losing the file that stood there.
//
// Where the file system can, the two files are exchanged in one step. Elsewhere the
// old one is moved out and the new one linked in, and the path is empty in between.
// Either way the displaced file lands under a fixed name among the copies, so the
// next owner can finish a swap that a crash cut short.

// swap puts a source at the path, and keeps whatever stood there at that
// instant: it may be a save that landed after the last Read.
func (c *copies) swap(next *source) error {
	if err := c.finishSwap(); err != nil {
		return err
	}
	var err error
	if !c.cannotExchange {
		err = c.exchange(next)
	}
	if c.cannotExchange {
		err = os.Rename(c.at.Path, c.path(movedOut))
	}
	crash.At("rewrite-swapped")
	return errors.Join(err, c.finishSwap())
}

// exchange swaps the files in one step, or finds that the file system cannot.
func (c *copies) exchange(next *source) error {
	if err := os.Link(c.path(next.Name), c.path(exchanged)); err != nil {
		return err
	}
	crash.At("rewrite-linked")
	err := unix.Renameat2(unix.AT_FDCWD, c.path(exchanged), unix.AT_FDCWD, c.at.Path, unix.RENAME_EXCHANGE)
	c.cannotExchange = errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP)
	return err
}

// lastRewrite returns the position of our newest source, or -1. What a swap displaces is older, and goes before it.
func (c *copies) lastRewrite() int {
	i := len(c.sources) - 1
	for i >= 0 && !strings.HasPrefix(c.sources[i].Name, ourCopy) {
		i--
	}
	return i
}

// finishSwap completes a swap from whatever step it has reached. Only the queue's
// owner uses these two names, so what it found when it attached stays true.
func (c *copies) finishSwap() error {
	if _, err := os.Lstat(c.path(movedOut)); err == nil && c.lastRewrite() >= 0 {
		if err := c.linkIn(c.sources[c.lastRewrite()]); err != nil {
			return err
		}
	}
	for _, name := range []string{movedOut, exchanged} {
		if _, err := os.Lstat(c.path(name)); err != nil {
			continue
		}
		if err := c.moveIn(c.path(name), usersCopy); err != nil {
			return err
		}
	}
	return nil
}

// linkIn fills the path after the old file was moved out. Meanwhile `>>` may
// have made a new file there, whose lines are appends like any others.
func (c *copies) linkIn(next *source) error {
	for {
		err := os.Link(c.path(next.Name), c.at.Path)
		if !errors.Is(err, os.ErrExist) {
			crash.At("rewrite-linked-in")
			return err
		}
		if info, err := lstatNow(c.at.Path); err == nil && os.SameFile(info, next.link) {
			return nil
		}
		// A save can stay, and must: it may have been made from next, before a crash.
		if data, _ := os.ReadFile(c.at.Path); c.doc.Head.RevisionIn(data) != 0 {
			return nil
		}
		if err := c.moveIn(c.at.Path, gapCopy); err != nil && !wentAway(err) {
			return err
		}
	}
}

// moveIn moves a displaced file among the copies.
func (c *copies) moveIn(path, kind string) error {
	name := c.newName(kind)
	if err := os.Rename(path, c.path(name)); err != nil {
		return err
	}
	crash.At("rewrite-kept")
	_, err := c.register(name, max(0, c.lastRewrite()), document.Progress{})
	return err
}
