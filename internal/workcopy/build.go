package workcopy

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/git"
	"gpuqueue/internal/snapshot"
)

// What is not code is copied, if it is small and not ignored, up to these bounds. All else is linked.
const (
	mostCopiedFiles = 2000
	mostCopiedBytes = 64 << 20
)

// mostSiblings bounds the links in each directory above the project.
const mostSiblings = 2000

// A builder fills a working copy. Unless a name says otherwise, its paths are the project's own, and absolute.
type builder struct {
	Order
	into     string // stands for /
	manifest manifest

	code      map[string]bool     // the snapshot's files and directories, from the root
	outputs   map[string]delivery // what earlier attempts wrote, and this one must see
	ignored   map[string]bool     // files and whole directories; nil if git did not say
	entered   []string            // the directories in which the task starts, which must not be links
	filesLeft int
	bytesLeft int64
}

// build makes the copy, and returns the snapshot's files and directories.
func build(o Order, entered ...string) (code map[string]bool, err error) {
	b := &builder{Order: o, into: o.tree() + ".new", entered: entered, filesLeft: mostCopiedFiles, bytesLeft: mostCopiedBytes}
	b.manifest = manifest{Files: map[string]placed{}, Dirs: map[string]bool{}}
	if err := b.makeDir(o.Root); err != nil {
		return nil, err
	}
	began, err := snapshot.StampOf(b.into)
	if err != nil {
		return nil, err
	}
	b.manifest.Began = began.Changed

	if err := b.extract(); err != nil {
		return nil, err
	}
	b.listIgnored()
	if err := errors.Join(b.placeOutputs(), b.mirror(o.Root, b.ignored == nil), b.linkSiblings()); err != nil {
		return nil, err
	}
	if err := b.makeRepository(); err != nil {
		return nil, err
	}

	// A tree under its final name may hold outputs, so its manifest must be on the disk before.
	if err := o.storeManifest(b.manifest); err != nil {
		return nil, err
	}
	crash.At("copy-built")
	if err := os.Rename(b.into, o.tree()); err != nil {
		return nil, err
	}
	return b.code, snapshot.Sync(o.Place)
}

func (b *builder) inCopy(path string) string { return filepath.Join(b.into, inTree(path)) }

func (b *builder) fromRoot(path string) string {
	rest, _ := filepath.Rel(b.Root, path) // both are absolute
	return rest
}

// makeDir makes a directory of the copy, and those above it.
func (b *builder) makeDir(path string) error {
	if b.manifest.Dirs[inTree(path)] {
		return nil
	}
	if path != "/" {
		if err := b.makeDir(filepath.Dir(path)); err != nil {
			return err
		}
	}
	b.manifest.Dirs[inTree(path)] = true
	return os.Mkdir(b.inCopy(path), 0o777)
}

// note adds to the manifest what has just been put into the copy.
func (b *builder) note(path string, p placed) (err error) {
	p.Stamp, err = snapshot.StampOf(b.inCopy(path))
	b.manifest.Files[inTree(path)] = p
	return err
}

// extract writes the snapshot's files, but for those that earlier attempts have written.
func (b *builder) extract() error {
	stored := snapshot.StoredAs(b.Own.StateDir, b.Code)
	untracked, err := stored.Untracked()
	if err != nil {
		return fmt.Errorf("read the stored code: %w", err)
	}
	entries, err := stored.Entries()
	if err != nil {
		return fmt.Errorf("read the stored code: %w", err)
	}

	b.code = map[string]bool{".": true}
	for _, e := range entries {
		for path := e.Path; !b.code[path]; path = filepath.Dir(path) {
			b.code[path] = true
		}
	}
	b.findOutputs(untracked)
	entries = slices.DeleteFunc(entries, func(e snapshot.Entry) bool {
		_, written := b.outputs[filepath.Join(b.Root, e.Path)]
		return written
	})

	// A date in the past makes any write by the task show, however coarse the clock.
	modified := b.Taken.Add(-2 * time.Second)
	return stored.Extract(entries, func(e snapshot.Entry, content io.Reader) error {
		path := filepath.Join(b.Root, e.Path)
		if err := b.makeDir(filepath.Dir(path)); err != nil {
			return err
		}
		if err := b.write(path, e.Mode, content, modified); err != nil {
			return err
		}
		return b.note(path, placed{Blob: e.Blob})
	})
}

func (b *builder) write(path, mode string, content io.Reader, modified time.Time) error {
	switch mode {
	case snapshot.ModeExecutable:
		return createFile(b.inCopy(path), content, 0o777, modified)
	case snapshot.ModeFile:
		return createFile(b.inCopy(path), content, 0o666, modified)
	}

	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	target := string(data)
	if filepath.IsAbs(target) && b.code[b.fromRoot(target)] {
		target = filepath.Join(b.copyRoot(), b.fromRoot(target))
	}
	return os.Symlink(target, b.inCopy(path))
}

// findOutputs decides which deliveries this attempt sees in place of the snapshot's files: the task's
// own, and any task's to a file that git does not track, which is then an earlier result and no code.
// A task that has waited for others needs their results even where git tracks them.
func (b *builder) findOutputs(untracked map[string]bool) {
	b.outputs = map[string]delivery{}
	for _, d := range readJournal(b.Own.StateDir) {
		path := b.fromRoot(d.path)
		isResult := untracked[path] || !b.code[path] || b.Follows && !snapshot.IsSource(path)
		isOwn := d.task == b.Task && (d.code == b.Code || !b.code[path])
		ownStands := b.outputs[d.path].task == b.Task
		if snapshot.Within(b.Root, d.path) && (isOwn || isResult && !d.wentBeside() && !ownStands) && d.stands() {
			b.outputs[d.path] = d
		}
	}
}

// placeOutputs places those deliveries that mirror would not find under their own names, or would take for new code.
func (b *builder) placeOutputs() error {
	for path, d := range b.outputs {
		if !d.wentBeside() && !b.code[b.fromRoot(filepath.Dir(path))] || b.hasFileAbove(path) {
			continue
		}
		if err := b.makeDir(filepath.Dir(path)); err != nil {
			return err
		}
		if err := b.place(path, d.as, b.ignored[path]); err != nil {
			return err
		}
	}
	return nil
}

// hasFileAbove reports whether the copy has something at a path already, or a file where that needs a directory.
func (b *builder) hasFileAbove(path string) bool {
	for above := path; above != b.Root; above = filepath.Dir(above) {
		if _, isFile := b.manifest.Files[inTree(above)]; isFile {
			return true
		}
	}
	return b.manifest.Dirs[inTree(path)]
}

func (b *builder) listIgnored() {
	paths, err := git.Repository{Dir: b.Root}.List(append(snapshot.Untracked(b.Root), "--ignored", "--directory")...)
	if err != nil {
		return
	}
	b.ignored = map[string]bool{}
	for _, path := range paths {
		b.ignored[filepath.Join(b.Root, path)] = true
	}
}

// mirror gives a directory of the copy all that the project has there beside its code.
func (b *builder) mirror(dir string, ignored bool) error {
	entries, _ := os.ReadDir(dir) // it may have gone since the snapshot
	isCodeDir := b.code[b.fromRoot(dir)]
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		ignored := ignored || b.ignored[path]
		_, isPlaced := b.manifest.Files[inTree(path)]
		var err error

		switch {
		case isPlaced || dir == b.Root && (name == ".git" || name == hiddenDir):
		case name == "__pycache__": // it holds the live code
		case isCodeDir && !ignored && filepath.Ext(name) == ".py": // it was written since, and may be found by an import
		case b.manifest.Dirs[inTree(path)] || entry.IsDir() && b.mayMirror(path, ignored):
			err = b.makeDir(path)
			if err == nil {
				err = b.mirror(path, ignored)
			}
		default:
			err = b.place(path, path, ignored)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayMirror reports whether a directory without code is one in the copy too, and not a link.
func (b *builder) mayMirror(dir string, ignored bool) bool {
	// From within a link, ../train.py would be the live code.
	if slices.ContainsFunc(b.entered, func(entered string) bool { return snapshot.Within(dir, entered) }) {
		return true
	}
	if ignored || b.Own.Has(dir) || git.Root(dir) != b.Root || !sameDevice(b.Root, dir) {
		return false
	}

	count := 0
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		count++
		switch {
		case count > b.filesLeft:
			return errors.ErrUnsupported
		case err == nil && entry.IsDir() && b.ignored[path]:
			return fs.SkipDir
		}
		return err
	})
	return err == nil
}

// place puts a file of the project into the copy, at path: itself if it is small, or else a link to it.
func (b *builder) place(path, from string, ignored bool) error {
	live, err := snapshot.StampOf(from)
	if err != nil {
		return nil //nolint:nilerr // it has gone
	}
	p := placed{From: inTree(from), Live: live}
	b.filesLeft--

	small := live.Mode.IsRegular() && live.Size < snapshot.BigFile && live.Size <= b.bytesLeft && b.filesLeft >= 0
	if isSymlink(live) || small && !ignored && !b.Own.Has(from) {
		err = duplicate(from, b.inCopy(path), live)
		if err == nil {
			b.bytesLeft -= live.Size
			return b.noteCopied(path, p)
		}
		_ = os.Remove(b.inCopy(path)) // it may be unreadable, and the link is then no worse
	}
	return b.link(path, from, p)
}

func (b *builder) noteCopied(path string, p placed) error {
	stamp, err := snapshot.StampOf(b.inCopy(path))
	if err != nil {
		return err
	}
	p.Blob, err = snapshot.BlobOf(b.inCopy(path), stamp)
	if err != nil {
		return err
	}
	return b.note(path, p)
}

func (b *builder) link(path, from string, p placed) error {
	if err := os.Symlink(from, b.inCopy(path)); err != nil {
		return err
	}
	p.Link = true
	return b.note(path, p)
}

// linkSiblings fills the directories above the project.
func (b *builder) linkSiblings() error {
	if err := b.link(filepath.Join(filepath.Dir(b.Root), plainName), filepath.Base(b.Root), placed{}); err != nil {
		return err
	}

	for below := b.Root; below != "/"; below = filepath.Dir(below) {
		dir, err := os.Open(filepath.Dir(below))
		if err != nil {
			continue
		}
		names, _ := dir.Readdirnames(mostSiblings) // as many as it could read
		dir.Close()

		for _, name := range names {
			path := filepath.Join(dir.Name(), name)
			if path == below || name == plainName {
				continue
			}
			if err := b.link(path, path, placed{From: inTree(path)}); err != nil {
				return err
			}
		}
	}
	return nil
}
