package queue

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/document"
)

// A Draft is the next revision of the file.
type Draft struct {
	source *source
	path   string
	parts  []string // its text
	edits  int64    // the document's count of edits when it was drafted
	merges int64    // and the count of merged saves: another one makes the draft stale
}

// Writable reports whether the file may be rewritten as things stand.
func (f *File) Writable() bool {
	atRest := !f.reader.saving && f.reader.problem == nil
	return atRest && !f.doc.Head.Keep && f.copies.current != nil
}

// Stamped reports whether the file carries the revision comment.
func (f *File) Stamped() bool { return f.doc.Head.Stamped }

// NextRewrite says when a Draft is due; zero if the file shows all that it should, or must be left alone.
func (f *File) NextRewrite() time.Time {
	if f.doc.Edits == f.reader.written || !f.Writable() {
		return time.Time{}
	}
	due := f.rewritten.Add(f.copies.rewritePause(f.size))

	// Started lines can wait. What the user has written cannot: until a revision has it, a save cannot delete it.
	if f.reader.edited <= f.reader.written {
		due = due.Add(f.copies.serverPause())
	}
	if due.Before(f.reader.leaveUntil) {
		return f.reader.leaveUntil
	}
	return due
}

// Draft starts a rewrite. The File stays usable while the draft is written.
func (f *File) Draft(now time.Time) *Draft {
	var atPath *document.Progress
	if f.copies.current != nil {
		atPath = &f.copies.current.Progress
	}
	parts := f.doc.NextRevision(atPath, f.reader.running)
	f.rewritten = now

	next := new(source)
	next.Name = f.copies.newName(ourCopy)
	next.Revision = f.doc.Head.Revision
	return &Draft{source: next, path: f.copies.path(next.Name), parts: parts, edits: f.doc.Edits, merges: f.reader.merges}
}

// Write puts the draft on disk, beside the ledger. It may run in any goroutine.
func (d *Draft) Write() (err error) {
	_ = os.Mkdir(filepath.Dir(d.path), 0o700) // in case it has been removed; the next step reports any trouble
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, file.Close())
		if err != nil {
			os.Remove(d.path)
		}
	}()
	sum := document.NewChecksum()
	w := bufio.NewWriterSize(io.MultiWriter(file, sum), 64<<10)
	for _, part := range d.parts {
		n, _ := w.WriteString(part) // Flush reports the error
		d.source.Read += int64(n)
	}
	if err := w.Flush(); err != nil {
		return err
	}
	addSpareBlocks(file)
	if err := file.Sync(); err != nil {
		return err
	}
	crash.At("rewrite-written")
	d.source.Sum = sum.Sum32()
	d.source.info, err = file.Stat()
	d.source.link = d.source.info
	return err
}

// Replace puts a written draft at the path, unless a save has overtaken it.
// Call Read just before. commit must make the Checkpoint durable: the new
// revision has to be known before anyone can append to it or edit it.
func (f *File) Replace(d *Draft, now time.Time, commit func() error) error {
	if d.merges != f.reader.merges || !f.Writable() {
		return os.Remove(d.path)
	}
	// Block counts from another host are not to be trusted.
	d.source.SpareBlocks = !f.Network && hasSpareBlocks(d.source.info)
	d.source.changed = now
	stamped := f.doc.Head.Stamped
	f.copies.sources = append(f.copies.sources, d.source)
	f.doc.Head.Stamped = true
	f.doc.HeadChanged()
	err := copyAccess(f.Path, d.path)
	if err == nil {
		err = commit()
	}
	if err == nil {
		crash.At("rewrite-committed")
		began := time.Now()
		err = f.copies.swap(d.source)
		f.copies.swapTook = time.Since(began)
	} else {
		f.copies.drop(d.source)
	}
	if err != nil {
		// If the draft did reach the path, the next Read finds it there; otherwise it is dropped like any copy.
		f.doc.Head.Stamped = stamped
		f.reader.readAgain(now)
		if _, gone := lstatNow(f.Path); wentAway(err) && gone != nil {
			return nil //nolint:nilerr // an editor has removed the file for a moment
		}
		return fmt.Errorf("replace %s: %w", f.Path, err)
	}
	f.reader.written = d.edits
	f.size = d.source.Read
	f.copies.setCurrent(d.source, now)
	f.reader.readAgain(now)
	return nil
}

// copyAccess gives the new file the old one's owner, mode and access list.
func copyAccess(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm()
	if os.Chown(to, int(stat(info).Uid), int(stat(info).Gid)) != nil {
		if now, err := os.Stat(to); err == nil && stat(now).Gid != stat(info).Gid {
			mode &^= 0o070 // what the old group was allowed, another must not be
		}
	}
	const acl = "system.posix_acl_access"
	list := make([]byte, 4096)
	if n, err := unix.Getxattr(from, acl, list); err == nil {
		_ = unix.Setxattr(to, acl, list[:n], 0) // the mode below still holds
	} else {
		_ = unix.Removexattr(to, acl) // one inherited from the directory
	}
	return os.Chmod(to, mode)
}
