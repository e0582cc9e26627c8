package workcopy

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/snapshot"
)

// A collector moves a copy's outputs into the project. Its paths are from the top of the tree.
type collector struct {
	Order
	manifest

	// afterReboot means that files in the copy may have lost their content.
	afterReboot bool
	// wary means that no output replaces a file of the project's, after a reboot or a fault.
	wary bool
	// inUse means that processes still run in the copy, and must find each output through a link.
	inUse bool

	outputs   []string
	newDirs   []string
	places    map[string]string // where each directory is in the project
	movedAway map[string]bool   // links to directories that the task has moved away, and whose content it means to keep
	errs      []error
}

// collect moves all that it can, and returns what kept the rest.
func collect(o Order, inUse bool) error {
	if _, err := os.Lstat(o.tree()); snapshot.Missing(err) {
		return nil // the task never began, or the copy is being removed
	}
	c := &collector{Order: o, manifest: o.loadManifest(), afterReboot: o.Boot != bootID(), inUse: inUse}
	c.places = map[string]string{".": "/"}
	c.movedAway = map[string]bool{}

	// Two tasks that end together must not both find a file unchanged.
	if turn, err := lock(filepath.Join(o.Root, ".git"), os.O_RDONLY, unix.LOCK_EX); err == nil {
		defer turn.Close()
	}

	c.walk(".")
	for _, path := range c.outputs {
		c.fail(c.mendLink(path))
	}
	// A link that was not mended could lose the file that it leads to.
	c.wary = c.afterReboot || len(c.errs) > 0
	crash.At("collect-planned")

	for _, path := range c.newDirs {
		_, err := c.placeOf(path)
		c.fail(err)
	}
	for _, path := range c.outputs {
		c.fail(c.deliver(path))
		crash.At("collect-moved")
	}
	if len(c.errs) > 0 {
		return c.errs[0]
	}
	return nil
}

func (c *collector) fail(err error) {
	if err != nil {
		c.errs = append(c.errs, err)
	}
}

func (c *collector) inCopy(path string) string { return filepath.Join(c.tree(), path) }

func (c *collector) live(path string) string { return filepath.Join("/", path) }

// walk finds the outputs in a directory.
func (c *collector) walk(dir string) {
	if unix.Access(c.inCopy(dir), unix.R_OK|unix.W_OK|unix.X_OK) != nil {
		_ = os.Chmod(c.inCopy(dir), 0o755) // if it is another account's, the move will say so
	}
	entries, err := os.ReadDir(c.inCopy(dir))
	c.fail(err)

	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case entry.IsDir() && (entry.Name() == "__pycache__" || c.live(path) == filepath.Join(c.Root, ".git")):
		case entry.IsDir():
			if !c.Dirs[path] {
				c.newDirs = append(c.newDirs, path)
			}
			c.walk(path)
		case c.isOutput(path):
			c.outputs = append(c.outputs, path)
		}
	}
}

// isOutput is true in any doubt.
func (c *collector) isOutput(path string) bool {
	now, err := snapshot.StampOf(c.inCopy(path))
	before, wasPlaced := c.Files[path]
	switch {
	case err != nil:
		return !snapshot.Missing(err)
	case !now.Mode.IsRegular() && !isSymlink(now): // a socket or a pipe
		return false
	case wasPlaced && now == before.Stamp, c.leadsHome(path):
		return false
	case !wasPlaced || before.Link:
		return true
	case c.afterReboot && (now.Size == 0 || now.Modified == before.Stamp.Modified): // it never reached the disk
		return false
	case now.Size != before.Stamp.Size:
		return true
	}
	blob, err := snapshot.BlobOf(c.inCopy(path), now)
	return err != nil || blob != before.Blob
}

// leadsHome reports whether a path is a link to its own place in the project.
func (c *collector) leadsHome(path string) bool {
	target, err := os.Readlink(c.inCopy(path))
	return err == nil && (target == c.live(path) || strings.HasPrefix(target, c.besideName(c.live(path))))
}

func (c *collector) besideName(path string) string { return fmt.Sprintf("%s.gq-%d", path, c.Task) }

// mendLink readies a symlink for the project. It comes before any move.
//
// One that leads into the copy must lead into the project. And the task may have renamed one of our
// links, as in `mv last.pt best.pt`. It meant the file, which a new last.pt is about to replace.
func (c *collector) mendLink(path string) error {
	target, err := os.Readlink(c.inCopy(path))
	if err != nil || !filepath.IsAbs(target) {
		return nil //nolint:nilerr // it is no link
	}

	spare := filepath.Join(c.Place, "spare")
	_ = os.Remove(spare) // a kill may have left it
	original := inTree(target)
	info, err := os.Stat(target)
	wasMoved := err == nil && c.Files[c.placedFrom(original)].Link && !c.leadsHome(c.placedFrom(original))

	switch {
	case snapshot.Within(c.tree(), target):
		err = os.Symlink(c.live(strings.TrimPrefix(target, c.tree())), spare)
	case wasMoved && info.Mode().IsRegular():
		err = os.Link(target, spare)
		if err != nil {
			stamp, _ := snapshot.StampOf(target) // duplicate meets the same error
			err = duplicate(target, spare, stamp)
		}
	default:
		c.movedAway[original] = c.movedAway[original] || wasMoved
		return nil
	}
	if err != nil {
		return err
	}
	return os.Rename(spare, c.inCopy(path))
}

// placedFrom returns the path in the copy at which a file of the project was placed.
func (c *collector) placedFrom(from string) string {
	if path, _, beside := strings.Cut(from, c.besideName("")); beside && c.Files[path].From == from {
		return path
	}
	return from
}

// placeOf returns the project's directory for one of the copy's, and makes it if need be.
func (c *collector) placeOf(dir string) (string, error) {
	if place, known := c.places[dir]; known {
		return place, nil
	}
	parent, err := c.placeOf(filepath.Dir(dir))
	if err != nil {
		return "", err
	}
	stamp, err := snapshot.StampOf(c.inCopy(dir))
	if err != nil {
		return "", err
	}

	// A file may have the name, and the directory then goes beside it.
	wanted := filepath.Join(parent, filepath.Base(dir))
	for try := 0; ; try++ {
		place := c.nameAt(wanted, try)
		err := os.Mkdir(place, stamp.Mode.Perm()|0o700)
		if info, missing := os.Stat(place); missing == nil && info.IsDir() {
			c.places[dir] = place
			return place, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return "", cmp.Or(err, fs.ErrNotExist)
		}
	}
}

// nameAt returns NAME, NAME.gq-ID, NAME.gq-ID.2 and so on.
func (c *collector) nameAt(path string, try int) string {
	switch try {
	case 0:
		return path
	case 1:
		return c.besideName(path)
	}
	return fmt.Sprintf("%s.%d", c.besideName(path), try)
}

// deliver moves one output to the first of its names that is free, or that holds what the task had before it.
func (c *collector) deliver(path string) error {
	dir, err := c.placeOf(filepath.Dir(path))
	if err != nil {
		return err
	}
	stamp, err := snapshot.StampOf(c.inCopy(path))
	if err != nil {
		return err
	}

	wanted := filepath.Join(dir, filepath.Base(path))
	for try := 0; ; try++ {
		to := c.nameAt(wanted, try)
		there, err := snapshot.StampOf(to)
		taken := err == nil
		switch {
		case err != nil && !snapshot.Missing(err):
			return err
		case taken && c.mayReplace(path, to, there):
		case taken && sameContent(c.inCopy(path), stamp, to, there):
			return c.drop(path, to)
		case taken:
			continue
		}

		err = c.moveTo(path, to, stamp, taken)
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// mayReplace reports whether a file of the project is as it was when the task was given it.
func (c *collector) mayReplace(path, to string, there snapshot.Stamp) bool {
	before, wasPlaced := c.Files[path]
	switch {
	case c.wary || there.Mode.IsDir():
		return false
	case wasPlaced && before.From == "":
		blob, err := blobOf(to, there, before.Stamp.Size)
		return to == c.live(path) && err == nil && blob == before.Blob
	case wasPlaced && before.Live != snapshot.Stamp{}:
		return to == c.live(before.From) && sameFile(there, before.Live)
	}

	// The task has put something in the place of a link, as `rm -rf out; mkdir out` does.
	for above := path; above != "."; above = filepath.Dir(above) {
		if c.Files[above].Link {
			return to == c.live(path) && !c.movedAway[above] && there.Changed < c.Began
		}
	}
	return false
}

// blobOf hashes a file or a symlink, but only if it has the size that is looked for.
func blobOf(path string, stamp snapshot.Stamp, size int64) (string, error) {
	if stamp.Size != size || !stamp.Mode.IsRegular() && !isSymlink(stamp) {
		return "", errors.ErrUnsupported
	}
	return snapshot.BlobOf(path, stamp)
}

func sameContent(a string, x snapshot.Stamp, b string, y snapshot.Stamp) bool {
	first, err := blobOf(a, x, y.Size)
	if err != nil || x.Mode.Type() != y.Mode.Type() {
		return false
	}
	second, err := blobOf(b, y, x.Size)
	return err == nil && first == second
}

// drop is for an output that the project has already.
func (c *collector) drop(path, to string) error {
	if c.inUse {
		return nil // it may be open for more
	}
	if to != c.live(path) {
		stamp, _ := snapshot.StampOf(to) // the name is what counts
		return c.recordMove(path, to, stamp)
	}
	return nil
}

func (c *collector) recordMove(path, to string, stamp snapshot.Stamp) error {
	return record(c.Own.StateDir, delivery{token: c.Token, task: c.Task, code: c.Code, path: c.live(path), as: to, stamp: stamp})
}

func (c *collector) moveTo(path, to string, stamp snapshot.Stamp, replace bool) error {
	// The old content must not go before the new is on the disk.
	if replace && !isSymlink(stamp) {
		if err := snapshot.Sync(c.inCopy(path)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}

	// The record comes first: a crash then leaves a line without a file, which is passed over. The other order would hide a file.
	before, wasPlaced := c.Files[path]
	couldBeCode := wasPlaced && !before.Link || filepath.Ext(path) == ".py"
	if couldBeCode || to != c.live(path) {
		if err := c.recordMove(path, to, stamp); err != nil {
			return err
		}
		crash.At("collect-recorded")
	}

	if err := move(c.inCopy(path), to, replace); err != nil {
		return err
	}
	if c.inUse {
		_ = os.Symlink(to, c.inCopy(path)) // if the name has been written again, that is collected later
	}
	return nil
}

// besides returns the outputs of an attempt that did not get their own names.
func besides(stateDir, token string) (outputs []Beside) {
	for _, d := range readJournal(stateDir) {
		b := Beside{Path: d.path, As: d.as}
		if d.token == token && d.wentBeside() && d.stands() && !slices.Contains(outputs, b) {
			outputs = append(outputs, b)
		}
	}
	return outputs
}
