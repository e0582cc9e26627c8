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

	"gpuqueue/internal/document"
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

	// A swap holds up starts for some twenty calls to a file server, so a slow one gets fewer.
	swapsApart      = 50
	slowServerPause = 8 * time.Second

	maxCopies    = 2000
	maxCopyBytes = 2 << 30
)

// copies is the directory that has a hard link to each file that stands, or once
// stood, at the task file's path. A writer that still holds a replaced file
// appends to it, and its lines are read here.
type copies struct {
	at    *Location
	doc   *document.Document
	trust trust
	guest bool

	sources []*source // oldest first
	current *source   // the one at the path, or nil

	// unlinked is how much was read of the file at the path, if that has lost its
	// link or never had one. The next link goes on from there.
	unlinked document.Progress
	// cannotExchange is set once the file system has refused RENAME_EXCHANGE.
	cannotExchange bool
	// swapTook is how long the last swap took.
	swapTook time.Duration
}

// load takes the list of sources from the document's head.
func (c *copies) load() error {
	if c.doc.Head.Sources == nil {
		return nil
	}
	c.sources = make([]*source, len(c.doc.Head.Sources))
	for i, s := range c.doc.Head.Sources {
		if s == nil || serialOf(s.Name) == 0 || s.Read < 0 {
			return ErrDamaged
		}
		c.sources[i] = &source{Source: *s}
	}
	return nil
}

// stored returns the list of sources for the document's head.
func (c *copies) stored() []*document.Source {
	if c.sources == nil {
		return nil
	}
	stored := make([]*document.Source, len(c.sources))
	for i, s := range c.sources {
		stored[i] = &s.Source
	}
	return stored
}

func (c *copies) path(name string) string { return filepath.Join(c.at.State, "copies", name) }

func (c *copies) newName(kind string) string { return kind + strconv.FormatInt(c.doc.NextSerial(), 10) }

// serialOf returns the number in a copy's name, or 0 if the name is not ours.
func serialOf(name string) int64 {
	n, _ := strconv.ParseUint(strings.TrimLeft(name, ourCopy+usersCopy+gapCopy), 10, 63)
	return int64(n)
}

func (c *copies) sourceOf(info os.FileInfo) *source {
	for _, s := range slices.Backward(c.sources) {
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
func (c *copies) register(name string, i int, p document.Progress) (*source, error) {
	info, err := lstatNow(c.path(name))
	if err != nil {
		return nil, err
	}
	if known := c.sourceOf(info); known != nil {
		return known, c.keepOneName(known, name)
	}
	if strings.HasPrefix(name, gapCopy) {
		p.Revision = document.OnlyAppends
	}

	s := &source{Source: document.Source{Name: name, Progress: p}, link: info}
	c.sources = slices.Insert(c.sources, i, s)
	c.doc.HeadChanged()
	return s, nil
}

// keepOneName removes a source's second name, unless it has become the only one.
func (c *copies) keepOneName(s *source, second string) error {
	_, err := lstatNow(c.path(s.Name))
	if errors.Is(err, os.ErrNotExist) {
		return os.Rename(c.path(second), c.path(s.Name))
	}
	if err != nil {
		return err
	}
	return os.Remove(c.path(second))
}

var errMissing = errors.New("nothing is at the path")

// wentAway reports whether an error means that a file was removed or replaced,
// here or by another host, while it was being used.
func wentAway(err error) bool {
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ESTALE)
}

// findAtPath finds the source at the path, and links the file in if it is new.
func (c *copies) findAtPath(now time.Time) error {
	info, err := lstatNow(c.at.Path)
	if wentAway(err) {
		return errMissing
	}
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is no longer a regular file; restart the runner", c.at.Path)
	}

	s := c.sourceOf(info)
	if s == nil {
		s, err = c.linkUsersFile(info)
		if err != nil {
			return err
		}
	}
	if c.at.Network && s.info != nil && !unchanged(s.info, info) {
		nfs.Refresh(c.path(s.Name)) // it is read under this name, whose size may be cached apart
	}
	c.unlinked = document.Progress{}
	c.setCurrent(s, now)
	return nil
}

// linkUsersFile makes the file at the path a source.
func (c *copies) linkUsersFile(info os.FileInfo) (*source, error) {
	if err := c.trust.checkFile(info); err != nil {
		return nil, err
	}
	err := os.Mkdir(c.path(""), 0o700) // in case it has been removed
	if wentAway(err) {
		return nil, fmt.Errorf("%s has been removed; delete from the file the lines that have run, and restart the runner", c.at.State)
	}

	name := c.newName(usersCopy)
	err = os.Link(c.at.Path, c.path(name))
	if wentAway(err) {
		return nil, errMissing
	}
	if err != nil {
		return nil, err
	}
	return c.register(name, len(c.sources), c.unlinked)
}

// setCurrent records which source is at the path, and that all others have been replaced.
func (c *copies) setCurrent(current *source, now time.Time) {
	if current.ReplacedAt != 0 {
		// The user has moved an old file back.
		current.ReplacedAt = 0
		current.MovedAway = false
		current.nextLook = time.Time{}
		current.saved = true
	}
	c.current = current
	for _, s := range c.sources {
		if s != current && s.ReplacedAt == 0 {
			s.ReplacedAt = now.UnixMilli()
			s.heldSince = time.Time{}
			c.doc.HeadChanged()
		}
	}
}

// hasLostLink reports whether someone has removed a source's name among the copies.
func (c *copies) hasLostLink(s *source) bool {
	_, err := lstatNow(c.path(s.Name))
	return wentAway(err)
}

// moveApart puts a copy where the user can find it, and says why.
func (c *copies) moveApart(name, why string) error {
	dir := filepath.Join(c.at.State, "unread-copies")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// Names start again with a new ledger.
	kept := filepath.Join(dir, c.doc.Head.Queue+"-"+name)
	err := os.Rename(c.path(name), kept)
	if err == nil {
		c.doc.Note(0, true, "%s; it is not run, and is kept as %s", why, kept)
	}
	return err
}

// setApart stops reading a source. If it cannot be moved, the next Read tries again.
func (c *copies) setApart(s *source, why string) {
	if c.moveApart(s.Name, why) == nil {
		c.drop(s)
	}
}

// drop removes a source and its link. If the link cannot be removed, the source stays.
func (c *copies) drop(s *source) {
	err := os.Remove(c.path(s.Name))
	if err != nil && !wentAway(err) {
		return
	}
	c.sources = slices.DeleteFunc(slices.Clone(c.sources), func(other *source) bool { return other == s })
	c.doc.HeadChanged()
}

// serverPause is how long a rewrite may be put off to spare a file server.
func (c *copies) serverPause() time.Duration {
	if !c.at.Network {
		return 0
	}
	return min(swapsApart*c.swapTook, slowServerPause)
}

// rewritePause is the least time between two rewrites. It grows with the file,
// and steeply as kept copies near their bounds, which they therefore never pass.
func (c *copies) rewritePause(size int64) time.Duration {
	pause := 250*time.Millisecond + time.Duration(size)*100 // a second for each 10 MB
	if c.at.Network {
		pause += 500 * time.Millisecond
	}
	var kept int64
	for _, s := range c.sources {
		if s != c.current {
			kept += s.Read
		}
	}
	fill := min(1, max(float64(len(c.sources))/maxCopies, float64(kept)/maxCopyBytes))
	return max(pause, time.Duration(math.Pow(fill, 8)*float64(keepUnseenFor)))
}
