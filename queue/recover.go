package queue

import (
	"errors"
	"os"
	"slices"
	"strings"

	"gpuqueue/internal/document"
	"gpuqueue/internal/nfs"
)

// This file brings the copies in line with the checkpoint when a File is attached.

// recover reconciles the checkpoint with the directory of copies, which a crash may
// have left ahead of it.
func (c *copies) recover() error {
	if err := os.MkdirAll(c.path(""), 0o700); err != nil {
		return err
	}
	known := map[string]bool{exchanged: true, movedOut: true}
	c.sources = slices.DeleteFunc(c.sources, func(s *source) bool {
		var err error
		s.link, err = lstatNow(c.path(s.Name))
		if err != nil && s.ReplacedAt == 0 {
			c.unlinked = s.Progress // a power cut can lose the link and keep the file
		}
		known[s.Name] = true
		return errors.Is(err, os.ErrNotExist)
	})
	found, err := os.ReadDir(c.path(""))
	if err != nil {
		return err
	}
	slices.SortFunc(found, func(a, b os.DirEntry) int { return int(serialOf(a.Name()) - serialOf(b.Name())) })
	for _, e := range found {
		name := e.Name()
		c.doc.Head.Serial = max(c.doc.Head.Serial, serialOf(name))
		holdsUsersText := serialOf(name) != 0 && (strings.HasPrefix(name, usersCopy) || strings.HasPrefix(name, gapCopy))
		switch {
		case known[name] || strings.HasPrefix(name, "."): // NFS keeps open files under such names
		case c.doc.Head.Revision == 0 || !holdsUsersText:
			err = errors.Join(err, c.discard(name))
		default:
			i := len(c.sources)
			if strings.HasPrefix(name, gapCopy) {
				i = max(0, c.lastRewrite())
			}
			_, problem := c.register(name, i, document.Progress{})
			err = errors.Join(err, problem)
		}
	}
	nfs.Refresh(c.path(movedOut))
	nfs.Refresh(c.path(exchanged))
	return errors.Join(err, c.finishSwap())
}

// discard removes a rewrite that never reached the path. If the ledger is new,
// a copy may instead be left from an earlier one, and is set aside, not run.
func (c *copies) discard(name string) error {
	if c.doc.Head.Revision != 0 {
		return os.Remove(c.path(name))
	}
	info, err := lstatNow(c.path(name))
	if err != nil {
		return err
	}
	atPath, err := lstatNow(c.at.Path)
	if info.Size() == 0 || err == nil && os.SameFile(info, atPath) {
		return os.Remove(c.path(name))
	}
	return c.moveApart(name, "an older copy of the file is unknown to the ledger")
}

// resume goes on with the file that is at the path at the start, and makes a rewrite
// due unless that file shows the document.
func (c *copies) resume(info os.FileInfo) {
	s := c.sourceOf(info)
	if c.doc.Head.Keep {
		c.stopReading(s)
		return
	}
	if c.doc.Head.Kept.Revision != 0 {
		c.unlinked = c.doc.Head.Kept
		c.doc.Head.Kept = document.Progress{}
		c.doc.HeadChanged()
	}
	showsDocument := s != nil && c.doc.ShownBy(s.Progress)
	if !showsDocument || c.doc.HasTakenEntries() {
		c.doc.Edits++
	}
}
