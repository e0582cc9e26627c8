package queue

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"gpuqueue/internal/appender"
	"gpuqueue/internal/document"
	"gpuqueue/internal/nfs"
)

// How long text must be unchanged before it counts as final.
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

// A reader brings what is written to the sources into the document.
type reader struct {
	at     *Location
	config Config
	trust  trust
	doc    *document.Document
	copies *copies

	// Each read works these out anew.

	problem     error     // why no task may start until the user acts, or nil
	saving      bool      // a save has not come to rest, so no task may start yet
	incomplete  bool      // some appended text is not yet whole; the tasks above it may start
	uncommitted bool      // the read began with changes that are not yet durable, so no copy may go
	next        time.Time // when to read again without an event; zero for never

	// These last from one read to the next.

	writes       *writeLog     // who has written the file; nil where that cannot be known
	brokenFile   brokenAppends // what was appended while the file did not parse
	missingSince time.Time     // since when nothing is at the path; zero if something is

	// These tell a rewrite when it is due, and when it must wait.

	written    int64     // the document's count of edits that the file at the path shows
	edited     int64     // that count after the user's last append or save
	merges     int64     // how many saves have been merged
	leaveUntil time.Time // the file ends in a line that may be about to grow
}

// noteEdit follows each change that the user has made to the document.
func (r *reader) noteEdit() {
	r.doc.MarkEdited()
	r.edited = r.doc.Edits
}

// read does the work of File.Read.
func (r *reader) read(now time.Time) error {
	r.problem = nil
	r.saving = false
	r.incomplete = false
	r.next = time.Time{}
	r.uncommitted = r.doc.Uncommitted()
	if r.at.Network {
		r.readAgain(now.Add(pollNetwork))
	}
	var err error
	r.problem = cmp.Or(r.checkLink(), r.trust.checkDirs())
	if r.problem == nil {
		if r.doc.Head.Keep {
			err = r.readKept(now)
		} else {
			err = r.readSources(now)
		}
	}
	if r.problem != nil {
		r.readAgain(now.Add(pollQuiet))
	}
	return err
}

// readAgain asks for the next read to come no later than at.
func (r *reader) readAgain(at time.Time) {
	if r.next.IsZero() || at.Before(r.next) {
		r.next = at
	}
}

// running returns the ids of the tasks that run now.
func (r *reader) running() map[int64]bool {
	if r.config.Running == nil {
		return nil
	}
	return r.config.Running()
}

// checkLink notices a symlink that has been replaced, as `sed -i` does: appends would go unseen.
func (r *reader) checkLink() error {
	if r.at.given == r.at.Path {
		return nil
	}
	if _, err := os.Readlink(r.at.given); err == nil {
		nfs.Refresh(r.at.given)
	}
	if target, err := follow(r.at.given); err == nil && target != r.at.Path {
		if _, err := os.Lstat(target); err == nil {
			return fmt.Errorf("%s no longer links to %s; move its content there and restore the link, or restart the runner", r.at.given, r.at.Path)
		}
	}
	return nil
}

// readKept follows a file that is never written, and so has no copies.
func (r *reader) readKept(now time.Time) error {
	if r.copies.current == nil {
		r.copies.current = &source{Source: document.Source{Progress: r.doc.Head.Kept}}
	}
	nfs.Refresh(r.at.Path)
	v, problem := r.look(r.copies.current, r.at.Path, now)
	if errors.Is(problem, syscall.ESTALE) { // another host replaced it in the middle of the look
		r.saving = true
		r.readAgain(now.Add(pollSoon))
		return nil
	}
	if errors.Is(problem, os.ErrNotExist) {
		r.readMissing(now)
		return nil
	}
	var err error
	if v != nil {
		err = r.apply(v, now)
	}
	r.doc.Head.Kept = r.copies.current.Progress
	r.problem = cmp.Or(problem, r.copies.current.broken)
	r.missingSince = time.Time{}
	return err
}

// readMissing waits for the file to come back, then makes an empty one, which reads as an empty list.
func (r *reader) readMissing(now time.Time) {
	if r.missingSince.IsZero() {
		r.missingSince = now
	}
	staysAway := now.Sub(r.missingSince) >= missingFor
	switch {
	case r.config.Guest && r.doc.IsEmpty():
	case r.config.Guest || r.doc.Head.Keep && staysAway:
		r.problem = fmt.Errorf("%s is missing; put it back", r.at.Path)
	default:
		r.saving = true
		if staysAway {
			r.problem = r.create()
		}
		r.readAgain(now.Add(pollCopies))
	}
}

// create makes the missing file, unless a writer gets there first.
func (r *reader) create() error {
	if err := appender.Append(r.at.Path, ""); err != nil {
		return err
	}
	r.doc.Note(0, false, "created, since it did not exist")
	return nil
}

// readSources reads the file at the path, and the replaced copies that are due.
func (r *reader) readSources(now time.Time) error {
	earlierWrites := r.writes.update()

	r.problem = r.copies.findAtPath(now)
	missing := errors.Is(r.problem, errMissing)
	if missing {
		r.problem = nil
		r.readMissing(now)
	} else {
		r.missingSince = time.Time{}
	}
	if !missing && r.problem != nil {
		return nil //nolint:nilerr // Hold reports it
	}

	// The newest is read first and the oldest is applied first. A writer's second
	// line is then never seen without its first, which an older copy may hold.
	var readings, saves []*reading
	for _, s := range slices.Backward(r.copies.sources) {
		if s != r.copies.current && now.Before(s.nextLook) {
			continue
		}
		v, err := r.look(s, r.copies.path(s.Name), now)
		if err != nil {
			r.cannotLook(s, err, now)
		} else if v != nil {
			v.later = saves
			v.superseded = r.isSuperseded(v)
			readings = append(readings, v)
			if v.saved {
				saves = append(saves, v)
			}
		}
	}
	for i, v := range slices.Backward(readings) {
		if err := r.apply(v, now); err != nil {
			return err
		}
		if !r.blocksNewer(v, now) {
			continue
		}
		r.saving = r.saving || slices.ContainsFunc(saves, func(save *reading) bool { return save.saved && save != v })
		if err := r.addEndOfWaitingSave(readings[:i], v, now); err != nil {
			return err
		}
		break
	}
	if r.copies.current != nil && r.problem == nil {
		r.problem = r.copies.current.broken
	}
	caughtUp := r.copies.current != nil && !r.copies.current.holdsSave()
	if caughtUp && !missing && r.problem == nil {
		r.writes.forget(earlierWrites)
	}
	r.scheduleCopies(now)
	return nil
}

// blocksNewer reports whether newer sources must wait for a replaced one. They wait
// for its unmerged save, which would otherwise undo them. They also wait a moment for
// an entry that is not yet whole, so that its writer's lines keep their order.
func (r *reader) blocksNewer(v *reading, now time.Time) bool {
	if v.source == r.copies.current || !slices.Contains(r.copies.sources, v.source) {
		return false
	}
	return v.saved || v.still < stillFor && now.Sub(v.heldSince) < 2*stillFor
}

// cannotLook deals with a source that could not be read.
func (r *reader) cannotLook(s *source, err error, now time.Time) {
	switch {
	case wentAway(err) && r.copies.hasLostLink(s):
		r.copies.drop(s)
		if s == r.copies.current { // it needs a new link
			r.copies.current = nil
			r.copies.unlinked = s.Progress
			r.saving = true
			r.readAgain(now.Add(pollSoon))
		}
	case s == r.copies.current:
		r.problem = err
	case errors.As(err, new(*Refusal)):
		r.copies.setApart(s, "an older copy of the file is too large, or open to others")
	}
}

// isSuperseded reports whether the author of a later save can have had a reading's
// text. A save says nothing about a line that a writer is adding to some other copy.
func (r *reader) isSuperseded(v *reading) bool {
	if len(v.later) == 0 || v.saved {
		return len(v.later) > 0
	}
	next := v.later[len(v.later)-1]
	adjacent := slices.Index(r.copies.sources, next.source) == slices.Index(r.copies.sources, v.source)+1
	replaced := adjacent && next.Name[:1] == usersCopy
	return replaced || len(v.data) > 0 && v.inLaterSave(document.Decode(v.data, nil))
}

// apply brings one reading into the document.
func (r *reader) apply(v *reading, now time.Time) error {
	changedUnderOtherName := v.hasOtherName() && v.replacedFor(v.changed) >= dropAfter
	switch {
	case v.saved && v.Revision != 0 && changedUnderOtherName:
		r.copies.drop(v.source) // the user has moved it away, and edits it as another file
	case v.saved:
		return r.applySave(v, now)
	case len(v.data) > 0:
		return r.applyAppended(v, now)
	case r.mayDrop(v.source, now) && v.hasNoWriterLeft(now):
		r.copies.drop(v.source)
	}
	return nil
}

// mayDrop reports whether a replaced source is old enough to go if it has no
// writer, and all that was read from it is durable.
func (r *reader) mayDrop(s *source, now time.Time) bool {
	age := s.replacedFor(now)
	mayHaveUnseenWriter := r.at.Network && age < keepUnseenFor && !s.MovedAway
	return age >= dropAfter && !mayHaveUnseenWriter && !r.uncommitted
}

// scheduleCopies spaces out the looks at replaced files as they grow old.
// Young ones are read every time, which keeps one writer's lines in order.
func (r *reader) scheduleCopies(now time.Time) {
	for _, s := range r.copies.sources {
		if s == r.copies.current || s.ReplacedAt == 0 {
			continue
		}
		quiet := min(s.replacedFor(now), now.Sub(s.changed))
		switch {
		case quiet < quietAfter:
			s.nextLook = time.Time{}
			if !r.at.Network { // which is polled anyway
				r.readAgain(now.Add(pollCopies))
			}
		case s.unread():
			s.nextLook = time.Time{}
			r.readAgain(now.Add(pollQuiet))
		default:
			if !now.Before(s.nextLook) { // at most twenty looks a second, however many there are
				s.nextLook = now.Add(max(pollQuiet, min(quiet/20, time.Duration(len(r.copies.sources))*time.Second/20)))
			}
			r.readAgain(s.nextLook)
		}
	}
}
