package snapshot

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/text"
)

// mostRead bounds the bytes that are hashed for a code's id.
const mostRead = 4 << 30

// Dir returns the folder of a state directory that holds code.
func Dir(stateDir string) string { return filepath.Join(stateDir, "code") }

// A Project is a git work tree, with what was last learned of it. One goroutine at a time may use it.
type Project struct {
	Root string // physical

	repo git.Repository
	own  Own

	// See untrackedFiles.
	through int64
	since   map[string]int64

	listing listing
	last    *Reading               // nil before the first
	clean   map[ledger.Source]bool // code that is known to be its commit's
}

// Open reads only the state directory.
func Open(root string, own Own) *Project {
	p := &Project{Root: root, repo: git.Repository{Dir: root}, own: own, since: map[string]int64{}, clean: map[ledger.Source]bool{}}
	p.loadUntracked()
	return p
}

// A file is an entry as it was found on disk.
type file struct {
	Entry
	stamp   Stamp
	settled bool      // its stamp would have changed with any write since it was hashed
	since   int64     // the first task for which it is code; 0 for a tracked file
	steady  time.Time // it has been as it is from this time on
	data    bool      // a submodule or a file of Git LFS: part of the id, but not of a snapshot
}

// A Reading is a project's code at one moment.
type Reading struct {
	project *Project
	listing listing
	at      time.Time
	files   map[string]*file
	lost    time.Time // by this time, every file that has gone had gone

	firsts []int64       // the distinct values of file.since, in order
	codes  map[int]*code // by how many of those apply
}

// A code is the files of a reading that count for some task.
type code struct {
	id     string
	files  []*file            // by path
	steady map[bool]time.Time // the last change to a source file, and to any other
}

// Read looks at every file, and hashes those that have changed since the last reading.
func (p *Project) Read() (*Reading, error) {
	r, err := p.read(p.since, p.last, mostRead)
	if err == nil {
		p.last = r
	}
	return r, err
}

// read takes the untracked files as given. last may be nil.
func (p *Project) read(untracked map[string]int64, last *Reading, mostBytes int64) (*Reading, error) {
	listed, err := p.listing.refreshed(p.repo)
	if err != nil {
		return nil, err
	}
	p.listing = listed
	r := &Reading{project: p, listing: listed, files: make(map[string]*file, len(listed.tracked)), codes: map[int]*code{}}

	wanted := maps.Clone(untracked)
	for path := range listed.tracked {
		wanted[path] = 0
	}
	if len(wanted) > mostFiles {
		return nil, errTooManyFiles
	}

	var total int64
	for path, since := range wanted {
		f, err := p.find(path, since)
		if err != nil {
			return nil, err
		}
		if f != nil {
			r.files[path] = f
		}
		if f != nil && !f.data {
			total += f.stamp.Size
		}
	}
	if total > mostBytes {
		return nil, fmt.Errorf("%w: %s, and the limit is %s", ErrTooBig, text.Size(total), text.Size(mostBytes))
	}

	firsts := map[int64]bool{}
	for path, f := range r.files {
		if err := p.hash(f, last.file(path), last); err != nil {
			return nil, fmt.Errorf("%s: %w", text.Line(path), err)
		}
		firsts[f.since] = true
	}
	r.firsts = slices.Sorted(maps.Keys(firsts))
	r.at = time.Now()
	r.lost = r.lastLoss(wanted, last)
	return r, nil
}

func (r *Reading) file(path string) *file {
	if r == nil {
		return nil
	}
	return r.files[path]
}

// find returns a file without its blob, or nil if it is missing or no code.
func (p *Project) find(path string, since int64) (*file, error) {
	full := filepath.Join(p.Root, path)
	if p.own.Has(full) {
		return nil, nil
	}
	indexed, tracked := p.listing.tracked[path]
	if indexed.Mode == modeSubmodule {
		indexed.Blob = cmp.Or(submoduleCommit(full), indexed.Blob)
		return &file{Entry: indexed, data: true}, nil
	}

	stamp, err := StampOf(full)
	switch {
	case err != nil && !Missing(err):
		return nil, err
	case err != nil || stamp.gitMode() == "" || stamp.Size >= BigFile && !tracked:
		return nil, nil //nolint:nilerr // a file may be deleted
	case stamp.Size >= BigFile && p.listing.isInLFS(p.repo, path):
		return &file{Entry: indexed, data: true}, nil
	}
	return &file{Entry: Entry{Path: path, Mode: stamp.gitMode()}, stamp: stamp, since: since}, nil
}

func submoduleCommit(dir string) string {
	if git.Root(dir) != dir {
		return ""
	}
	return git.Repository{Dir: dir}.Head()
}

// hash gives a file its blob, and works out since when it has been as it is. before and last may be nil.
func (p *Project) hash(f, before *file, last *Reading) (err error) {
	now := time.Now()
	f.settled = f.stamp.settled(now)
	switch {
	case f.data:
	case before != nil && before.settled && before.stamp == f.stamp:
		f.Blob = before.Blob
	default:
		f.Blob, err = BlobOf(filepath.Join(p.Root, f.Path), f.stamp)
	}

	changed := time.Unix(0, f.stamp.Changed)
	switch {
	case Changing(err): // it may be no code of the tasks that are asked about
		f.Blob = ""
		f.settled = false
		f.steady = time.Now()
		return nil
	case before != nil && before.Entry == f.Entry && before.stamp == f.stamp:
		f.steady = before.steady
	case before != nil && before.Entry != f.Entry && changed.Before(last.at.Add(-2*time.Second)):
		f.steady = p.lastChangeAbove(f.Path) // it came with a directory that was renamed, which leaves its stamp alone
	case changed.After(now):
		f.steady = now // a file server's clock is ahead
	default:
		f.steady = changed
	}
	return err
}

// lastLoss returns a time by which every file that has gone had gone. Such a file
// leaves no stamp of its own, so the last change to its directories must stand in.
func (r *Reading) lastLoss(wanted map[string]int64, last *Reading) time.Time {
	p := r.project
	var lost time.Time
	var suspects []string
	if last != nil {
		lost = last.lost
		suspects = slices.Collect(maps.Keys(last.files))
	} else {
		lost = time.Unix(0, r.listing.index.Changed) // `git rm` and a checkout take a file off the list too
		suspects = slices.Collect(maps.Keys(wanted))
	}

	for _, path := range suspects {
		if r.files[path] != nil {
			continue
		}
		if _, err := StampOf(filepath.Join(p.Root, path)); Missing(err) {
			lost = latest(lost, p.lastChangeAbove(path))
		}
	}
	if lost.After(r.at) {
		return r.at
	}
	return lost
}

// lastChangeAbove returns the last change to the nearest directory above a path that still exists,
// or to one above that short of the root. A directory's own stamp changes when it is renamed.
func (p *Project) lastChangeAbove(path string) (changed time.Time) {
	for dir := filepath.Dir(path); dir != "." || changed.IsZero(); dir = filepath.Dir(dir) {
		stamp, err := StampOf(filepath.Join(p.Root, dir))
		if err == nil {
			changed = latest(changed, time.Unix(0, stamp.Changed))
		} else if dir == "." {
			return time.Now()
		}
	}
	return changed
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// codeOf returns the files that count for a task.
func (r *Reading) codeOf(task int64) *code {
	applying, _ := slices.BinarySearch(r.firsts, task+1)
	if c := r.codes[applying]; c != nil {
		return c
	}

	c := &code{steady: map[bool]time.Time{true: r.lost}}
	sum := sha256.New()
	for _, path := range slices.Sorted(maps.Keys(r.files)) {
		if f := r.files[path]; f.since <= task {
			c.files = append(c.files, f)
			source := IsSource(path)
			c.steady[source] = latest(c.steady[source], f.steady)
			fmt.Fprintf(sum, "%s %s %s\x00", f.Mode, f.Blob, f.Path)
		}
	}
	c.id = fmt.Sprintf("%.6x", sum.Sum(nil))
	r.codes[applying] = c
	return c
}

// SourceOf says which code an attempt ran that started before the reading, and keeps the difference
// from the commit. Its Code is "" if a file has changed since the start, so that nobody can tell.
func (r *Reading) SourceOf(task int64, started Moment) (ledger.Source, error) {
	c := r.codeOf(task)
	unchanged := started.follows(c.steady[true], true) && started.follows(c.steady[false], false)
	if !unchanged || task > r.project.through {
		return ledger.Source{}, nil
	}
	source, err := r.describe(c)
	if Changing(err) {
		return ledger.Source{}, nil
	}
	return source, err
}

// Changing reports whether an error came of files that changed while they were read, so that another try may succeed.
func Changing(err error) bool { return errors.Is(err, errChanging) || errors.Is(err, fs.ErrNotExist) }

// describe keeps the difference of some code from the commit, unless that has been done.
func (r *Reading) describe(c *code) (ledger.Source, error) {
	p := r.project
	source := ledger.Source{Commit: r.listing.commit, Code: c.id}
	if p.clean[source] {
		return source, nil
	}

	path := diffPath(p.own.StateDir, source)
	if _, err := StampOf(path); err == nil {
		source.Dirty = true
		return source, nil
	}
	patch, err := p.diff(c)
	if err != nil {
		return ledger.Source{}, err
	}
	if len(patch) == 0 {
		p.clean[source] = true
		return source, nil
	}

	if err := saveDiff(path, patch); err != nil {
		return ledger.Source{}, err
	}
	source.Dirty = true
	return source, nil
}
