package queue

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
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
	if f.problem = f.checkLink(); f.problem == nil {
		if f.Keep {
			err = f.readKept(now)
		} else {
			err = f.readSources(now)
		}
	}
	if f.problem != nil {
		f.readAgain(now.Add(time.Second))
	}
	change := f.change
	f.change = Change{FirstNew: f.NextTask}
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
	if target, err := follow(f.given); err == nil && target != f.Path {
		if _, err := os.Lstat(target); err == nil {
			return fmt.Errorf("%s no longer links to %s; move its content there and restore the link, or restart the runner", f.given, f.Path)
		}
	}
	return nil
}

// readKept follows a file that is never written: every change is a save.
func (f *File) readKept(now time.Time) error {
	if f.current == nil {
		f.current = &source{progress: f.Kept}
	}
	v, err := f.look(f.current, f.Path, now, false)
	if errors.Is(err, os.ErrNotExist) {
		f.readMissing(now)
		return nil
	}
	f.missingSince = time.Time{}
	if v == nil {
		if f.problem = err; err == nil {
			f.problem = f.current.broken
		}
		return nil
	}
	if v.Revision != 0 && v.leads(v.data) {
		if v.Read == int64(len(v.data)) {
			v.saved = false
			return nil
		}
	} else {
		v.saved = true
	}
	err = f.takeSave(v, now, false)
	f.Kept, f.problem = f.current.progress, f.current.broken
	return err
}

// readMissing waits for the file to come back, then makes an empty one, which reads as an empty list.
func (f *File) readMissing(now time.Time) {
	if f.missingSince.IsZero() {
		f.missingSince = now
	}
	switch {
	case f.guest && len(f.entries) == 0:
	case f.guest || f.Keep && now.Sub(f.missingSince) >= missingFor:
		f.problem = fmt.Errorf("%s is missing; put it back", f.Path)
	default:
		if f.saving = true; now.Sub(f.missingSince) >= missingFor {
			f.problem = f.create()
		}
		f.readAgain(now.Add(pollCopies))
	}
}

func (f *File) readSources(now time.Time) error {
	if err := f.adopt(now); errors.Is(err, os.ErrNotExist) {
		f.readMissing(now)
	} else if f.problem, f.missingSince = err, (time.Time{}); err != nil {
		return nil //nolint:nilerr // Hold reports it
	}
	// The newest is read first and the oldest is taken first. A writer's second
	// line is then never seen without its first, which an older copy may hold.
	var sights []*sight
	for _, s := range slices.Backward(f.Sources) {
		if s != f.current && now.Before(s.nextLook) {
			continue
		}
		v, err := f.look(s, f.copyPath(s.Name), now, f.mayDrop(s, now))
		if s == f.current && err != nil {
			f.problem = err
		}
		if v != nil {
			v.saved = v.saved || v.Revision == 0 || !v.leads(v.data) || v.Read == 0 && f.unstamp(string(v.data)).revision != 0
			sights = append(sights, v)
		} else if s != f.current && (errors.Is(err, os.ErrNotExist) || errors.As(err, new(*Refusal))) {
			f.drop(s)
		}
	}
	for i, v := range slices.Backward(sights) {
		superseded := slices.ContainsFunc(sights[:i], func(newer *sight) bool { return newer.saved })
		if err := f.take(v, now, superseded); err != nil {
			return err
		}
	}
	if f.current != nil && f.problem == nil {
		f.problem = f.current.broken
	}
	f.scheduleCopies(now)
	return nil
}

// take brings one sight into the document. superseded means that a later save has replaced its file.
func (f *File) take(v *sight, now time.Time, superseded bool) error {
	switch {
	case v.saved && v.Revision != 0 && v.source != f.current && v.movedAway():
		f.drop(v.source)
	case v.saved:
		return f.takeSave(v, now, superseded)
	case v.Read < int64(len(v.data)):
		f.takeAppended(v, now, superseded)
	case f.mayDrop(v.source, now) && v.abandoned(now):
		f.drop(v.source)
	}
	return nil
}

// abandoned reports whether no writer can still hold a replaced file.
func (v *sight) abandoned(now time.Time) bool {
	if v.writers == unknownWriters {
		return v.movedAway() || min(v.still, now.Sub(time.UnixMilli(v.Retired))) >= keepUnseenFor
	}
	return v.writers == noWriter
}

// finished reports whether nobody is about to add to the source's last line.
func (v *sight) finished(superseded bool) bool {
	switch v.writers {
	case noWriter:
		return superseded || v.still >= stillFor
	case unknownWriters:
		return superseded || v.still >= stillUnseenFor
	}
	return false
}

// holdBack says how many lines at the end of parsed text must wait for what may follow.
func (v *sight) holdBack(entries []*entry, partial, superseded bool) int {
	e, lines := openEnd(entries)
	switch {
	case e == nil || v.finished(superseded):
		return 0
	case partial || e.fence != "" || e.open == unfinished && v.writers == someWriter:
		return lines
	case v.still < stillFor && (v.writers != noWriter || e.open == unfinished && v.Retired == 0):
		return lines
	}
	return 0
}

// dropLines cuts n lines off the end of data, which ends in a newline.
func dropLines(data []byte, n int) []byte {
	for ; n > 0 && len(data) > 0; n-- {
		data = data[:bytes.LastIndexByte(data[:len(data)-1], '\n')+1]
	}
	return data
}

// takeAppended adds the whole entries that have been appended to a source.
func (f *File) takeAppended(v *sight, now time.Time, superseded bool) {
	data := v.data[v.Read:]
	if !v.finished(superseded) {
		data = data[:bytes.LastIndexByte(data, '\n')+1]
	}
	partial := v.Read+int64(len(data)) < int64(len(v.data))
	a, err := f.readAddition(decode(data), nil)
	if err == nil {
		if n := v.holdBack(a.entries, partial, superseded); n > 0 {
			data = dropLines(data, n)
			a, err = f.readAddition(decode(data), nil)
		} else if e, _ := openEnd(a.entries); e != nil && e.fence != "" {
			a, err = f.readAddition(decode(data)+e.fence, nil)
		}
	}
	switch {
	case len(data) == 0:
	case err == nil:
		f.add(a, v.Revision, nil)
	case v.source == f.current:
		v.broken, data = f.unreadable(err), nil
	case v.finished(superseded):
		f.addUnreadable(decode(data), err)
	default:
		data = nil
	}
	if len(data) > 0 {
		v.Read, v.Sum = v.Read+int64(len(data)), checksum(v.Sum, data)
		f.change.Edited, f.dirtyHead = true, true
	}
	f.awaitRest(v, now)
}

// awaitRest arranges to come back for text that is not yet whole.
func (f *File) awaitRest(v *sight, now time.Time) {
	if v.Read == int64(len(v.data)) || v.broken != nil {
		return
	}
	f.incomplete = true
	f.readAgain(now.Add(pollCopies))
	if v.source == f.current && v.writers != someWriter && v.still < stillFor {
		f.leaveUntil = now.Add(stillFor - v.still + 2*pollCopies)
	}
	if v.writers == unknownWriters && v.still >= stillFor && v.told != len(v.data) {
		v.told = len(v.data)
		f.note(0, false, "the last line is unfinished; it runs when it has been unchanged for a minute: %s", bytes.TrimSpace(v.data[v.Read:]))
	}
}

func (f *File) unreadable(err error) error {
	if syntax := (*syntaxError)(nil); errors.As(err, &syntax) {
		return fmt.Errorf("%s:%d: %w", f.given, syntax.line, err)
	}
	return err
}
