package queue

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// This file finds out whether a file must be run as with --keep-file, and puts its
// copies to rest. Such a file is read by reader.readKept.

// irreplaceable says why a new file cannot take this one's place, or "".
func (c *copies) irreplaceable(info os.FileInfo) string {
	if info.Mode()&0o222 == 0 || unix.Access(c.at.Path, unix.W_OK) != nil {
		return "the file is read-only"
	}
	if int(stat(info).Uid) != os.Geteuid() && os.Geteuid() != 0 {
		return "the file belongs to another user"
	}
	if unix.Access(filepath.Dir(c.at.Path), unix.W_OK) != nil {
		return "the file's directory is read-only"
	}
	probe := c.path("probe")
	err := os.Link(c.at.Path, probe)
	os.Remove(probe)
	for _, lasting := range []error{syscall.EXDEV, syscall.EPERM, syscall.EOPNOTSUPP, syscall.ENOSYS} {
		if errors.Is(err, lasting) {
			return fmt.Sprintf("the file cannot be replaced (%v)", lasting)
		}
	}
	return ""
}

// stopReading is for a file that is no longer written, whose copies are then not read.
func (c *copies) stopReading(atPath *source) {
	for _, s := range c.sources {
		unread := s.link != nil && s.link.Size() != s.Read
		switch {
		case s == atPath, s.ReplacedAt == 0 && !unread:
			c.drop(s)
		case s.ReplacedAt == 0: // the file at the path may have the same lines, so they cannot wait for a later runner
			c.setApart(s, "an older copy of the file has lines that were not read")
		case unread && !c.guest:
			c.doc.Note(0, true, "lines were appended to an older copy of the file, %s; they run once the file may be rewritten again", c.path(s.Name))
		}
	}
}
