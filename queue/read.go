package queue

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"gpuqueue/internal/nfs"
	"gpuqueue/internal/taskfile"
)

// How long text must be unchanged before it is believed.
const (
	stillFor       = time.Second     // a last line without its newline, or a save whose writer cannot be seen
	stillUnseenFor = time.Minute     // such a line, where its writer cannot be seen
	savePatience   = 5 * time.Second // a save that a writer keeps open or keeps adding to
	missingFor     = 2 * time.Second // vim removes the file for a moment
)

// How often to look where no event will come.
const (
	pollSoon    = 25 * time.Millisecond
	pollCopies  = 100 * time.Millisecond
	pollNetwork = 250 * time.Millisecond
	pollQuiet   = time.Second // once nothing has happened for quietAfter
	quietAfter  = 10 * time.Second
)

// Read takes in whatever has been appended or saved since the last call. The
// error is the store's; trouble with the file itself is reported by Hold.
func (f *File) Read(now time.Time) (Change, error) {
	f.problem, f.saving, f.incomplete, f.next = nil, false, false, time.Time{}
	f.uncommitted = len(f.pending)+len(f.dirtyPages) > 0
	if f.Network {
		f.readAgain(now.Add(pollNetwork))
	}
	var err error
	if f.problem = cmp.Or(f.checkLink(), f.judgeDirs()); f.problem == nil {
		if f.head.Keep {
			err = f.readKept(now)
		} else {
			err = f.readSources(now)
		}
	}
	if f.problem != nil {
		f.readAgain(now.Add(pollQuiet))
	}
	change := f.change
	f.change = Change{FirstNew: f.head.NextTask}
	return change, err
}

// NextRead says when Read is due even if the watcher is silent; zero for never.
func (f *File) NextRead() time.Time { return f.next }

func (f *File) readAgain(at time.Time) {
	if f.next.IsZero() || at.Before(f.next) {
		f.next = at
	}
}

// checkLink notices a symlink that has been replaced, as `sed -i` does: appends would go unseen.
func (f *File) checkLink() error {
	if f.given == f.Path {
		return nil
	}
	if _, err := os.Readlink(f.given); err == nil {
		nfs.Refresh(f.given)
	}
	if target, err := follow(f.given); err == nil && target != f.Path {
		if _, err := os.Lstat(target); err == nil {
			return fmt.Errorf("%s no longer links to %s; move its content there and restore the link, or restart the runner", f.given, f.Path)
		}
	}
	return nil
}

// readKept follows a file that is never written, and so has no copies.
func (f *File) readKept(now time.Time) error {
	if f.current == nil {
		f.current = &source{progress: f.head.Kept}
	}
	nfs.Refresh(f.Path)
	v, problem := f.look(f.current, f.Path, now)
	if errors.Is(problem, syscall.ESTALE) { // another host replaced it in the middle of the look
		f.saving = true
		f.readAgain(now.Add(pollSoon))
		return nil
	}
	if errors.Is(problem, os.ErrNotExist) {
		f.readMissing(now)
		return nil
	}
	var err error
	if v != nil {
		err = f.take(v, now)
	}
	f.head.Kept, f.problem, f.missingSince = f.current.progress, cmp.Or(problem, f.current.broken), time.Time{}
	return err
}

// readMissing waits for the file to come back, then makes an empty one, which reads as an empty list.
func (f *File) readMissing(now time.Time) {
	if f.missingSince.IsZero() {
		f.missingSince = now
	}
	switch {
	case f.guest && len(f.entries) == 0:
	case f.guest || f.head.Keep && now.Sub(f.missingSince) >= missingFor:
		f.problem = fmt.Errorf("%s is missing; put it back", f.Path)
	default:
		if f.saving = true; now.Sub(f.missingSince) >= missingFor {
			f.problem = f.create()
		}
		f.readAgain(now.Add(pollCopies))
	}
}

func (f *File) readSources(now time.Time) error {
	earlierWrites := f.writes.update()

	f.problem = f.adopt(now)
	missing := errors.Is(f.problem, errMissing)
	if missing {
		f.problem = nil
		f.readMissing(now)
	} else {
		f.missingSince = time.Time{}
	}
	if !missing && f.problem != nil {
		return nil //nolint:nilerr // Hold reports it
	}

	// The newest is read first and the oldest is taken first. A writer's second
	// line is then never seen without its first, which an older copy may hold.
	var sights, saves []*sight
	for _, s := range slices.Backward(f.head.Sources) {
		if s != f.current && now.Before(s.nextLook) {
			continue
		}
		v, err := f.look(s, f.copyPath(s.Name), now)
		if err != nil {
			f.cannotLook(s, err, now)
		} else if v != nil {
			v.later = saves
			v.superseded = f.isSuperseded(v)
			if sights = append(sights, v); v.saved {
				saves = append(saves, v)
			}
		}
	}
	for i, v := range slices.Backward(sights) {
		if err := f.take(v, now); err != nil {
			return err
		}
		if !f.goesFirst(v, now) {
			continue
		}
		f.saving = f.saving || slices.ContainsFunc(saves, func(save *sight) bool { return save.saved && save != v })
		if err := f.takeEarlyInLine(sights[:i], v, now); err != nil {
			return err
		}
		break
	}
	if f.current != nil && f.problem == nil {
		f.problem = f.current.broken
	}
	if !missing && f.problem == nil && f.current != nil && !f.current.holdsSave() {
		f.writes.forget(earlierWrites)
	}
	f.scheduleCopies(now)
	return nil
}

// goesFirst reports whether newer sources must wait for what is left of one: a
// save, which would undo them, or an entry that is held for a moment only.
func (f *File) goesFirst(v *sight, now time.Time) bool {
	if v.source == f.current || !slices.Contains(f.head.Sources, v.source) {
		return false
	}
	return v.saved || v.still < stillFor && now.Sub(v.heldSince) < 2*stillFor
}

// cannotLook deals with a source that could not be read.
func (f *File) cannotLook(s *source, err error, now time.Time) {
	switch {
	case wentAway(err) && f.hasLostLink(s):
		f.drop(s)
		if s == f.current { // it needs a new link
			f.current = nil
			f.orphan = s.progress
			f.saving = true
			f.readAgain(now.Add(pollSoon))
		}
	case s == f.current:
		f.problem = err
	case errors.As(err, new(*Refusal)):
		f.setApart(s, "an older copy of the file is too large, or open to others")
	}
}

// hasLostLink reports whether someone has removed a source's name among the copies.
func (f *File) hasLostLink(s *source) bool {
	_, err := lstatNow(f.copyPath(s.Name))
	return wentAway(err)
}

// isSuperseded reports whether the author of a later save can have had a sight's
// text. A save says nothing about a line that a writer is adding to some other copy.
func (f *File) isSuperseded(v *sight) bool {
	if len(v.later) == 0 || v.saved {
		return len(v.later) > 0
	}
	next := v.later[len(v.later)-1]
	replaced := next.Name[:1] == usersCopy && slices.Index(f.head.Sources, next.source) == slices.Index(f.head.Sources, v.source)+1
	return replaced || len(v.data) > 0 && v.inLaterSave(decode(v.data, nil))
}

// take brings one sight into the document.
func (f *File) take(v *sight, now time.Time) error {
	switch {
	case v.saved && v.Revision != 0 && v.hasOtherName() && v.retiredFor(v.changed) >= dropAfter:
		f.drop(v.source) // what the user does to it under that name is not for the queue
	case v.saved:
		return f.takeSave(v, now)
	case len(v.data) > 0:
		return f.takeAppended(v, now)
	case f.mayDrop(v.source, now) && v.abandoned(now):
		f.drop(v.source)
	}
	return nil
}

// abandoned reports whether no writer can still hold a replaced file.
func (v *sight) abandoned(now time.Time) bool {
	if v.writers == unknownWriters {
		return v.Parked || min(v.still, v.retiredFor(now)) >= keepUnseenFor
	}
	return v.writers == noWriter
}

// placed adds the file and line to an error in its text.
func placed(path string, err error) error {
	if syntax := (*taskfile.SyntaxError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("%s:%d: %w", path, syntax.Line, err)
	}
	return err
}
