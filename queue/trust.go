package queue

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"

	"gpuqueue/internal/taskfile"
)

// This file decides who may write the task file.

const risk = "whoever can write it runs code as you"

// A trust checks the file and its directories, each time that they are read.
type trust struct {
	at        *Location
	anyWriter bool // it does not matter who can write the file
}

// checkFile refuses a file that is too large, or through which someone else could run code as the user.
func (t trust) checkFile(info os.FileInfo) error {
	if info.Size() > taskfile.MaxFileBytes {
		return tooLarge(t.at.given)
	}
	if t.anyWriter {
		return nil
	}
	return t.at.distrustFile(info)
}

// checkDirs refuses a place where someone else could put a file of their own.
func (t trust) checkDirs() error {
	if t.anyWriter {
		return nil
	}
	return t.at.distrustDirs()
}

// Distrust says how someone else could run code as the user through the file, or is nil.
func (at Location) Distrust() error {
	if info, err := os.Stat(at.Path); err == nil {
		return cmp.Or(at.distrustFile(info), at.distrustDirs())
	}
	return at.distrustDirs()
}

func (at Location) distrustFile(info os.FileInfo) error {
	if info.Mode()&0o002 != 0 {
		return refuse("%s is writable by everyone, and %s; run chmod o-w on it, or pass --trust-file", at.Path, risk)
	}
	if owner := int(stat(info).Uid); owner != os.Geteuid() && os.Geteuid() != 0 {
		return refuse("%s belongs to another user (uid %d), and %s; use a copy of your own, or pass --trust-file", at.Path, owner, risk)
	}
	return nil
}

func (at Location) distrustDirs() error {
	for _, path := range slices.Compact([]string{at.Path, at.given}) {
		if dir, err := os.Stat(filepath.Dir(path)); err == nil && dir.Mode()&0o002 != 0 && dir.Mode()&os.ModeSticky == 0 {
			return refuse("%s is in a directory where anyone can replace it, and %s; move it, or pass --trust-file", path, risk)
		}
	}
	return nil
}

// groupWarning speaks up if the file can be written by a group that is not the user's private one.
func groupWarning(info os.FileInfo) string {
	if info.Mode()&0o020 == 0 {
		return ""
	}
	name := strconv.Itoa(int(stat(info).Gid))
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	if me, err := user.Current(); err == nil && me.Username == name {
		return ""
	}
	return fmt.Sprintf("group %s can write this file, and so run code as you; run chmod g-w on it if that is not meant", name)
}
