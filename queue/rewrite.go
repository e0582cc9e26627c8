package queue

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
)

// A Draft is the next revision of the file.
type Draft struct {
	source *source
	path   string
	parts  []string
	edits  int64
	merges int64
}

// Writable reports whether the file may be rewritten as things stand.
func (f *File) Writable() bool {
	return !f.head.Keep && f.current != nil && !f.saving && f.problem == nil
}

// Stamped reports whether the file carries the revision comment.
func (f *File) Stamped() bool { return f.head.Stamped }

// NextRewrite says when a Draft is due; zero if the file shows all that it should, or must be left alone.
func (f *File) NextRewrite() time.Time {
	if f.edits == f.written || !f.Writable() {
		return time.Time{}
	}
	due := f.rewritten.Add(f.rewritePause())
	if due.Before(f.leaveUntil) {
		return f.leaveUntil
	}
	return due
}

// Draft starts a rewrite. The File stays usable while the draft is written.
func (f *File) Draft(now time.Time) *Draft {
	f.sweep()
	if f.head.NewlyGone >= goneKept/10 && f.current != nil {
		_ = f.forgetOldest(goneKept, f.current.Revision, f.running()) // nothing is forgotten, and a save reports the damage
	}
	f.head.Revision++
	name := f.newName(ourCopy)
	d := &Draft{
		source: &source{Name: name, progress: progress{Revision: f.head.Revision}}, path: f.copyPath(name),
		parts: append(make([]string, 0, 1+len(f.entries)), f.head.stamp()), edits: f.edits, merges: f.merges,
	}
	for _, e := range f.entries {
		d.parts = append(d.parts, e.Text)
	}
	f.rewritten = now
	return d
}

// Write puts the draft on disk, beside the ledger. It may run in any goroutine.
func (d *Draft) Write() (err error) {
	_ = os.Mkdir(filepath.Dir(d.path), 0o700) // in case it has been removed; the next step reports any trouble
	file, err := os.OpenFile(d.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, file.Close()); err != nil {
			os.Remove(d.path)
		}
	}()
	sum := crc32.New(castagnoli)
	w := bufio.NewWriterSize(io.MultiWriter(file, sum), 64<<10)
	for _, part := range d.parts {
		n, _ := w.WriteString(part) // Flush reports the error
		d.source.Read += int64(n)
	}
	if err := w.Flush(); err != nil {
		return err
	}
	reserve(file)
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
	if d.merges != f.merges || !f.Writable() {
		return os.Remove(d.path)
	}
	// Block counts from another host are not to be trusted.
	d.source.Reserved, d.source.changed = !f.Network && hasReserve(d.source.info), now
	stamped := f.head.Stamped
	f.head.Sources, f.head.Stamped, f.dirtyHead = append(f.head.Sources, d.source), true, true
	err := copyAccess(f.Path, d.path)
	if err == nil {
		err = commit()
	}
	if err == nil {
		crash.At("rewrite-committed")
		err = f.swap(d.source)
	} else {
		f.drop(d.source)
	}
	if err != nil {
		// If the draft did reach the path, the next Read finds it there; otherwise it is dropped like any copy.
		f.head.Stamped = stamped
		f.readAgain(now)
		if _, gone := lstatNow(f.Path); wentAway(err) && gone != nil {
			return nil //nolint:nilerr // an editor has removed the file for a moment
		}
		return fmt.Errorf("replace %s: %w", f.Path, err)
	}
	f.written, f.size = d.edits, d.source.Read
	f.setCurrent(d.source, now)
	f.readAgain(now)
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

// swap puts a source at the path, and keeps whatever stood there at that
// instant: it may be a save that landed after the last Read.
func (f *File) swap(next *source) error {
	if err := f.finishSwap(); err != nil {
		return err
	}
	var err error
	if !f.cannotExchange {
		err = f.exchange(next)
	}
	if f.cannotExchange {
		err = os.Rename(f.Path, f.copyPath(movedOut))
	}
	crash.At("rewrite-swapped")
	return errors.Join(err, f.finishSwap())
}

// exchange swaps the files in one step, or finds that the file system cannot.
func (f *File) exchange(next *source) error {
	if err := os.Link(f.copyPath(next.Name), f.copyPath(exchanged)); err != nil {
		return err
	}
	crash.At("rewrite-linked")
	err := unix.Renameat2(unix.AT_FDCWD, f.copyPath(exchanged), unix.AT_FDCWD, f.Path, unix.RENAME_EXCHANGE)
	f.cannotExchange = errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EOPNOTSUPP)
	return err
}

// lastRewrite returns the position of our newest source, or -1. What a swap displaces is older, and goes before it.
func (f *File) lastRewrite() int {
	i := len(f.head.Sources) - 1
	for i >= 0 && !strings.HasPrefix(f.head.Sources[i].Name, ourCopy) {
		i--
	}
	return i
}

// finishSwap completes a swap from whatever step it has reached. Only the queue's
// owner uses these two names, so what it found when it attached stays true.
func (f *File) finishSwap() error {
	if _, err := os.Lstat(f.copyPath(movedOut)); err == nil && f.lastRewrite() >= 0 {
		if err := f.linkIn(f.head.Sources[f.lastRewrite()]); err != nil {
			return err
		}
	}
	for _, name := range []string{movedOut, exchanged} {
		if _, err := os.Lstat(f.copyPath(name)); err != nil {
			continue
		}
		if err := f.keep(f.copyPath(name), usersCopy); err != nil {
			return err
		}
	}
	return nil
}

// linkIn fills the path after the old file was moved out. Meanwhile `>>` may
// have made a new file there, whose lines are appends like any others.
func (f *File) linkIn(next *source) error {
	for {
		err := os.Link(f.copyPath(next.Name), f.Path)
		if !errors.Is(err, os.ErrExist) {
			crash.At("rewrite-linked-in")
			return err
		}
		if info, err := lstatNow(f.Path); err == nil && os.SameFile(info, next.link) {
			return nil
		}
		// A save can stay, and must: it may have been made from next, before a crash.
		if data, _ := os.ReadFile(f.Path); f.head.carried(data) != 0 {
			return nil
		}
		if err := f.keep(f.Path, gapCopy); err != nil && !wentAway(err) {
			return err
		}
	}
}

// keep moves a displaced file among the copies.
func (f *File) keep(path, kind string) error {
	name := f.newName(kind)
	if err := os.Rename(path, f.copyPath(name)); err != nil {
		return err
	}
	crash.At("rewrite-kept")
	_, err := f.register(name, max(0, f.lastRewrite()), progress{})
	return err
}
