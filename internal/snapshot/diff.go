package snapshot

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/git"
	"gpuqueue/internal/ledger"
)

// Diff returns how the code of an attempt differed from its commit, as a patch for `git apply`.
// It is empty for code that was not dirty. It only reads the state directory, and needs no git.
func Diff(stateDir string, source ledger.Source) ([]byte, error) {
	if source.Code == "" {
		return nil, errors.New("its code is not recorded: it has not started, it ran outside a git repository, or the code changed just as it started")
	}
	if !source.Dirty {
		return nil, nil
	}

	file, err := os.Open(diffPath(stateDir, source))
	if err != nil {
		return nil, fmt.Errorf("the difference from its commit is gone: %w", err)
	}
	defer file.Close()

	patch, err := gzip.NewReader(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return io.ReadAll(patch)
}

func diffPath(stateDir string, source ledger.Source) string {
	return filepath.Join(Dir(stateDir), "diffs", fmt.Sprintf("%.12s-%s.patch.gz", source.Commit, source.Code))
}

func saveDiff(path string, patch []byte) error {
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	_, _ = packer.Write(patch)                                // a buffer takes all
	_ = packer.Close()
	return WriteFile(path, packed.Bytes())
}

// mostDiffed is the size of all changed files from which a patch only names the binary and the long ones.
const mostDiffed = 32 << 20

// A difference is the paths at which some code may differ from its commit.
// Only git can tell for sure, since its filters may turn a file into the commit's.
type difference struct {
	changed []*file
	removed []string
}

func (p *Project) differenceOf(c *code) (d difference) {
	present := make(map[string]bool, len(c.files))
	for _, f := range c.files {
		present[f.Path] = true
		if f.Entry != p.listing.committed[f.Path] {
			d.changed = append(d.changed, f)
		}
	}
	for path := range p.listing.committed {
		if !present[path] && !p.own.Has(filepath.Join(p.Root, path)) && !p.listing.isLeftOut(p.repo, path) {
			d.removed = append(d.removed, path)
		}
	}
	return d
}

// diff returns the patch from the commit to some code, which must still be on disk.
func (p *Project) diff(c *code) ([]byte, error) {
	d := p.differenceOf(c)
	if len(d.changed)+len(d.removed) == 0 {
		return nil, nil
	}

	patch, err := p.patchOf(d, nil)
	if err != nil {
		// A filter may be broken, or not installed. Git then judges by the stamps in the user's index.
		patch, err = p.patchOf(p.withoutUntouched(d), p.withoutFilters())
	}
	for _, f := range d.changed {
		if now, _ := StampOf(filepath.Join(p.Root, f.Path)); !f.data && now != f.stamp {
			return nil, errChanging
		}
	}
	return patch, err
}

// withoutFilters returns the arguments by which git passes over a filter that fails.
func (p *Project) withoutFilters() (args []string) {
	settings, _ := p.repo.List("config", "-z", "--get-regexp", `^filter\..*\.required$`) // it fails if there are none
	for _, setting := range settings {
		name, _, _ := strings.Cut(setting, "\n")
		args = append(args, "-c", name+"=false")
	}
	return args
}

// withoutUntouched leaves out the files that git has checked out and nobody has written since.
func (p *Project) withoutUntouched(d difference) difference {
	touched, err := p.repo.List(append(p.withoutFilters(), "diff-files", "-z", "--name-only")...)
	if err != nil {
		return d
	}
	slices.Sort(touched)
	d.changed = slices.DeleteFunc(slices.Clone(d.changed), func(f *file) bool {
		_, isTouched := slices.BinarySearch(touched, f.Path)
		committed, known := p.listing.committed[f.Path]
		return known && !isTouched && committed == p.listing.tracked[f.Path]
	})
	return d
}

// patchOf has git stage a difference and print it. The index and the new objects
// are in a directory of their own, so that the user's repository is only read.
func (p *Project) patchOf(d difference, settings []string) ([]byte, error) {
	scratch, err := draftDir(p.own.StateDir)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)

	// Git takes a list of paths here, and so one with a colon must be quoted.
	objects := filepath.Join(p.repo.CommonDir(), "objects")
	if strings.Contains(objects, ":") {
		objects = strconv.Quote(objects)
	}
	repo := p.repo.With("GIT_INDEX_FILE="+filepath.Join(scratch, "index"), "GIT_OBJECT_DIRECTORY="+scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+objects)
	base := p.listing.commit
	if base == "" {
		empty, err := repo.Run(nil, "mktree")
		if err != nil {
			return nil, err
		}
		base = strings.TrimSpace(string(empty))
	}

	var staged, data []string
	var total int64
	for _, f := range d.changed {
		total += f.stamp.Size
		if f.data {
			data = append(data, f.Mode+" "+f.Blob+"\t"+f.Path)
		} else {
			staged = append(staged, f.Path)
		}
	}
	settings = append(settings, "-c", "core.sparseCheckout=false", "-c", "core.ignoreStat=false", "-c", "core.compression=1")
	if _, err := repo.Run(nil, append(settings, "read-tree", base)...); err != nil {
		return nil, err
	}
	for _, step := range []struct {
		paths []string
		args  []string
	}{
		{d.removed, []string{"--force-remove", "-z", "--stdin"}},
		{staged, []string{"--add", "--replace", "-z", "--stdin"}},
		{data, []string{"--add", "--replace", "-z", "--index-info"}},
	} {
		if len(step.paths) == 0 {
			continue
		}
		if _, err := repo.Run(git.Paths(step.paths), slices.Concat(settings, []string{"update-index"}, step.args)...); err != nil {
			return nil, err
		}
	}

	content := []string{"--patch", "--binary"}
	if total > mostDiffed {
		// Git takes what is over this size for binary, and then only names it.
		settings = append(settings, "-c", "core.bigFileThreshold=256k")
		content = content[:1]
	}
	return repo.Run(nil, slices.Concat(settings, []string{"diff-index", "--cached", "--no-ext-diff", "--no-textconv"}, content, []string{base, "--"})...)
}
