package queue

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"gpuqueue/internal/nfs"
)

// The names in the directory of copies.
const (
	ourCopy   = "w" // + serial: a rewrite
	usersCopy = "u" // + serial: a file that the user put at the path
	gapCopy   = "a" // + serial: a file that `>>` created while the path was empty
	exchanged = "swap"
	movedOut  = "aside"
)

const (
	// dropAfter covers a writer that had found the old file but not yet opened it when it was replaced.
	dropAfter = 2 * time.Second
	// keepUnseenFor is how long a copy is kept unchanged where its writers cannot be seen.
	keepUnseenFor = 24 * time.Hour

	maxCopies    = 2000
	maxCopyBytes = 2 << 30
)

func (f *File) copyPath(name string) string { return filepath.Join(f.State, "copies", name) }

func (f *File) newName(kind string) string { return kind + strconv.FormatInt(f.serial(), 10) }

// serialOf returns the number in a copy's name, or 0 if the name is not ours.
func serialOf(name string) int64 {
	n, _ := strconv.ParseUint(strings.TrimLeft(name, ourCopy+usersCopy+gapCopy), 10, 63)
	return int64(n)
}

func (f *File) sourceOf(info os.FileInfo) *source {
	for _, s := range slices.Backward(f.head.Sources) {
		if s.link != nil && os.SameFile(s.link, info) {
			return s
		}
	}
	return nil
}

// lstatNow is Lstat without what an NFS client remembers. Every question of
// which file has a name goes through it: another host may have put a save there.
func lstatNow(path string) (os.FileInfo, error) {
	nfs.Refresh(path)
	return os.Lstat(path)
}

// register makes a file in the directory of copies a source, at position i.
func (f *File) register(name string, i int, p progress) (*source, error) {
	info, err := lstatNow(f.copyPath(name))
	if err != nil {
		return nil, err
	}
	if known := f.sourceOf(info); known != nil {
		return known, f.keepOneName(known, name)
	}
	if strings.HasPrefix(name, gapCopy) {
		p.Revision = onlyAppends
	}

	s := &source{Name: name, progress: p, link: info}
	f.head.Sources = slices.Insert(f.head.Sources, i, s)
	f.dirtyHead = true
	return s, nil
}

// keepOneName removes a source's second name, unless it has become the only one.
func (f *File) keepOneName(s *source, second string) error {
	_, err := lstatNow(f.copyPath(s.Name))
	if errors.Is(err, os.ErrNotExist) {
		return os.Rename(f.copyPath(second), f.copyPath(s.Name))
	}
	if err != nil {
		return err
	}
	return os.Remove(f.copyPath(second))
}

var errMissing = errors.New("nothing is at the path")

// wentAway reports whether an error means that a file was removed or replaced,
// here or by another host, while it was being used.
func wentAway(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ESTALE)
}

// adopt finds the source at the path, and links the file in if it is new.
func (f *File) adopt(now time.Time) error {
	info, err := lstatNow(f.Path)
	if wentAway(err) {
		return errMissing
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no longer a regular file; restart the runner", f.Path)
	}

	s := f.sourceOf(info)
	if s == nil {
		s, err = f.linkUsersFile(info)
		if err != nil {
			return err
		}
	}
	if f.Network && s.info != nil && !unchanged(s.info, info) {
		nfs.Refresh(f.copyPath(s.Name)) // it is read under this name, whose size may be cached apart
	}
	f.orphan = progress{}
	f.setCurrent(s, now)
	return nil
}

// linkUsersFile makes the file at the path a source.
func (f *File) linkUsersFile(info os.FileInfo) (*source, error) {
	if err := f.judge(info); err != nil {
		return nil, err
	}
	err := os.Mkdir(f.copyPath(""), 0o700) // in case it has been removed
	if wentAway(err) {
		return nil, fmt.Errorf("%s has been removed; delete from the file the lines that have run, and restart the runner", f.State)
	}

	name := f.newName(usersCopy)
	err = os.Link(f.Path, f.copyPath(name))
	if wentAway(err) {
		return nil, errMissing
	}
	if err != nil {
		return nil, err
	}
	return f.register(name, len(f.head.Sources), f.orphan)
}

func (f *File) setCurrent(current *source, now time.Time) {
	if current.Retired != 0 {
		current.Retired, current.Parked, current.nextLook, current.saved = 0, false, time.Time{}, true // the user has moved an old file back
	}
	f.current = current
	for _, s := range f.head.Sources {
		if s != current && s.Retired == 0 {
			s.Retired, s.heldSince, f.dirtyHead = now.UnixMilli(), time.Time{}, true
		}
	}
}

// findCurrent works out, at the start, whether the file at the path shows the document.
func (f *File) findCurrent(info os.FileInfo) {
	s := f.sourceOf(info)
	if f.head.Keep {
		f.leaveCopies(s)
		return
	}
	if f.head.Kept.Revision != 0 {
		f.orphan, f.head.Kept, f.dirtyHead = f.head.Kept, progress{}, true
	}
	text := f.head.stamp() + textOf(f.entries)
	if s == nil || s.Read != int64(len(text)) || s.Sum != checksum(0, []byte(text)) || slices.ContainsFunc(f.entries, (*entry).spent) {
		f.edits++
	}
}

// leaveCopies is for a file that is no longer written, whose copies are then not read.
func (f *File) leaveCopies(atPath *source) {
	for _, s := range f.head.Sources {
		switch unread := s.link != nil && s.link.Size() != s.Read; {
		case s == atPath, s.Retired == 0 && !unread:
			f.drop(s)
		case s.Retired == 0: // the file at the path may have the same lines, so they cannot wait for a later runner
			f.setApart(s, "an older copy of the file has lines that were not read")
		case unread && !f.guest:
			f.note(0, true, "lines were appended to an older copy of the file, %s; they run once the file may be rewritten again", f.copyPath(s.Name))
		}
	}
}

// recoverCopies squares the checkpoint with the directory of copies, which a crash may have left ahead of it.
func (f *File) recoverCopies() error {
	if err := os.MkdirAll(f.copyPath(""), 0o700); err != nil {
		return err
	}
	known := map[string]bool{exchanged: true, movedOut: true}
	f.head.Sources = slices.DeleteFunc(f.head.Sources, func(s *source) bool {
		var err error
		s.link, err = lstatNow(f.copyPath(s.Name))
		if err != nil && s.Retired == 0 {
			f.orphan = s.progress // a power cut can lose the link and keep the file
		}
		known[s.Name] = true
		return errors.Is(err, os.ErrNotExist)
	})
	found, err := os.ReadDir(f.copyPath(""))
	if err != nil {
		return err
	}
	slices.SortFunc(found, func(a, b os.DirEntry) int { return int(serialOf(a.Name()) - serialOf(b.Name())) })
	for _, e := range found {
		name := e.Name()
		f.head.Serial = max(f.head.Serial, serialOf(name))
		switch {
		case known[name] || strings.HasPrefix(name, "."): // NFS keeps open files under such names
		case f.head.Revision == 0 || serialOf(name) == 0 || !strings.HasPrefix(name, usersCopy) && !strings.HasPrefix(name, gapCopy):
			err = errors.Join(err, f.discard(name))
		default:
			i := len(f.head.Sources)
			if strings.HasPrefix(name, gapCopy) {
				i = max(0, f.lastRewrite())
			}
			_, problem := f.register(name, i, progress{})
			err = errors.Join(err, problem)
		}
	}
	nfs.Refresh(f.copyPath(movedOut))
	nfs.Refresh(f.copyPath(exchanged))
	return errors.Join(err, f.finishSwap())
}

// discard removes a rewrite that never reached the path. If the ledger is new,
// a copy may instead be left from an earlier one, and is set aside, not run.
func (f *File) discard(name string) error {
	if f.head.Revision != 0 {
		return os.Remove(f.copyPath(name))
	}
	info, err := lstatNow(f.copyPath(name))
	if err != nil {
		return err
	}
	atPath, err := lstatNow(f.Path)
	if info.Size() == 0 || err == nil && os.SameFile(info, atPath) {
		return os.Remove(f.copyPath(name))
	}
	return f.moveApart(name, "an older copy of the file is unknown to the ledger")
}

// moveApart puts a copy where the user can find it, and says why.
func (f *File) moveApart(name, why string) error {
	dir := filepath.Join(f.State, "unread-copies")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Names start again with a new ledger.
	kept := filepath.Join(dir, f.head.Queue+"-"+name)
	err := os.Rename(f.copyPath(name), kept)
	if err == nil {
		f.note(0, true, "%s; it is not run, and is kept as %s", why, kept)
	}
	return err
}

// setApart stops reading a source. If it cannot be moved, the next Read tries again.
func (f *File) setApart(s *source, why string) {
	if f.moveApart(s.Name, why) == nil {
		f.drop(s)
	}
}

// mayDrop reports whether a replaced source is old enough to go if it has no
// writer, and all that was read from it is durable.
func (f *File) mayDrop(s *source, now time.Time) bool {
	age := s.retiredFor(now)
	return age >= dropAfter && (!f.Network || age >= keepUnseenFor || s.Parked) && !f.uncommitted
}

func (f *File) drop(s *source) {
	err := os.Remove(f.copyPath(s.Name))
	if err != nil && !wentAway(err) {
		return
	}
	f.head.Sources = slices.DeleteFunc(slices.Clone(f.head.Sources), func(other *source) bool { return other == s })
	f.dirtyHead = true
}

// scheduleCopies spaces out the looks at replaced files as they grow old.
// Young ones are read every time, which keeps one writer's lines in order.
func (f *File) scheduleCopies(now time.Time) {
	for _, s := range f.head.Sources {
		if s == f.current || s.Retired == 0 {
			continue
		}
		quiet := min(s.retiredFor(now), now.Sub(s.changed))
		switch {
		case quiet < quietAfter:
			s.nextLook = time.Time{}
			f.readAgain(now.Add(pollCopies))
		case s.unread():
			s.nextLook = time.Time{}
			f.readAgain(now.Add(pollQuiet))
		default:
			if !now.Before(s.nextLook) { // at most twenty looks a second, however many there are
				s.nextLook = now.Add(max(pollQuiet, min(quiet/20, time.Duration(len(f.head.Sources))*time.Second/20)))
			}
			f.readAgain(s.nextLook)
		}
	}
}

// rewritePause is the least time between two rewrites. It grows with the file,
// and steeply as kept copies near their bounds, which they therefore never pass.
func (f *File) rewritePause() time.Duration {
	pause := 250*time.Millisecond + time.Duration(f.size)*100 // a second for each 10 MB
	if f.Network {
		pause += 500 * time.Millisecond
	}
	var kept int64
	for _, s := range f.head.Sources {
		if s != f.current {
			kept += s.Read
		}
	}
	fill := min(1, max(float64(len(f.head.Sources))/maxCopies, float64(kept)/maxCopyBytes))
	return max(pause, time.Duration(math.Pow(fill, 8)*float64(keepUnseenFor)))
}
