package snapshot

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuqueue/internal/git"
)

// This file asks git which files there are.

// mostFiles bounds a project's code.
const mostFiles = 50_000

// ErrTooBig means that a project's code is past a limit.
var ErrTooBig = errors.New("too much code")

// litter is what editors, Python and gpuqueue leave in a project. It counts as ignored.
var litter = []string{"__pycache__/", "*.pyc", ".*.sw?", "*~", ".#*", `\#*#`, ".nfs*", "nohup.out", "*.gq-[0-9]*"}

// Untracked returns the start of a git command that lists a project's untracked files.
func Untracked(root string) []string {
	args := []string{"ls-files", "-z", "--others", "--exclude-standard"}
	for _, pattern := range litter {
		args = append(args, "--exclude="+pattern)
	}
	// A home directory may be a repository of settings. Its caches and keys are nobody's code.
	if home, err := os.UserHomeDir(); err == nil && git.Physical(home) == root {
		args = append(args, "--exclude=/.*")
	}
	return args
}

// list returns the items of a git command, and ends it as soon as they are too many.
func list(repo git.Repository, args ...string) (items []string, err error) {
	err = repo.Stream(nil, args, func(stdout io.Reader) error {
		reader := bufio.NewReader(stdout)
		for len(items) <= mostFiles {
			item, err := reader.ReadString(0)
			if err != nil {
				return nil //nolint:nilerr // git's status tells of a fault
			}
			items = append(items, strings.TrimSuffix(item, "\x00"))
		}
		return errTooManyFiles
	})
	return items, err
}

var errTooManyFiles = fmt.Errorf("%w: over %d files", ErrTooBig, mostFiles)

// listEntries reads lines such as "MODE TYPE BLOB\tPATH", where the blob is in the given column.
func listEntries(repo git.Repository, blobColumn int, args ...string) (map[string]Entry, error) {
	items, err := list(repo, args...)
	entries := make(map[string]Entry, len(items))
	for _, item := range items {
		facts, path, _ := strings.Cut(item, "\t")
		if fields := strings.Fields(facts); len(fields) == 3 {
			entries[path] = Entry{Path: path, Mode: fields[0], Blob: fields[blobColumn]}
		}
	}
	return entries, err
}

// A listing is what git tracks in a project.
type listing struct {
	index     Stamp
	commit    string
	tracked   map[string]Entry // as the index has them
	committed map[string]Entry
	leftOut   map[string]bool // by a sparse checkout
	inLFS     map[string]bool // of the big files that have been asked about
}

// refreshed returns a listing that is up to date. It runs no git if neither the index nor the commit has changed.
func (l listing) refreshed(repo git.Repository) (listing, error) {
	index, _ := StampOf(repo.Index()) // a new repository has none
	commit := repo.Head()
	if l.tracked != nil && index == l.index && commit == l.commit {
		return l, nil
	}

	next := listing{index: index, commit: commit, inLFS: map[string]bool{}}
	var err error
	next.tracked, err = listEntries(repo, 1, "ls-files", "-z", "--stage")
	if err != nil || commit == "" {
		return next, err
	}
	if commit == l.commit {
		next.committed = l.committed
		return next, nil
	}
	next.committed, err = listEntries(repo, 2, "ls-tree", "-z", "-r", commit)
	return next, err
}

// isInLFS reports whether Git LFS keeps a tracked file.
func (l *listing) isInLFS(repo git.Repository, path string) bool {
	known, asked := l.inLFS[path]
	if !asked {
		answer, _ := repo.List("check-attr", "-z", "filter", "--", path) // without one it counts as code
		known = len(answer) == 3 && answer[2] == "lfs"
		l.inLFS[path] = known
	}
	return known
}

// isLeftOut reports whether a missing file is missing only because of a sparse checkout.
func (l *listing) isLeftOut(repo git.Repository, path string) bool {
	if l.leftOut == nil {
		l.leftOut = map[string]bool{}
		items, _ := repo.List("ls-files", "-z", "-t") // without them it counts as deleted
		for _, item := range items {
			if path, skipped := strings.CutPrefix(item, "S "); skipped {
				l.leftOut[path] = true
			}
		}
	}
	return l.leftOut[path]
}

// Own says which files are gpuqueue's own, and so never code, wherever they lie.
type Own struct {
	StateDir string
	Paths    []string // physical and absolute: the task file, and logs
	LogDir   string   // --log-dir, or ""
}

// Has takes a physical path.
func (o Own) Has(path string) bool {
	if Within(o.StateDir, path) || slices.Contains(o.Paths, path) || strings.HasSuffix(path, ".log") && filepath.Dir(path) == o.LogDir {
		return true
	}
	// Another queue's task file has its state beside it.
	dir, name := filepath.Split(path)
	if !slices.Contains([]string{".txt", ".yaml", ".yml"}, filepath.Ext(name)) {
		return false
	}
	_, err := os.Lstat(dir + "." + name + ".gpuqueue")
	return err == nil
}

// Within reports whether a path is dir, or lies below it.
func Within(dir, path string) bool {
	rest, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/"))
	return ok && (rest == "" || rest[0] == '/')
}

// IsSource guesses by its name whether a file was written by a person.
func IsSource(path string) bool {
	return slices.Contains([]string{".py", ".sh", ".sbatch", ".slurm", ".yaml", ".yml", ".toml", ".gin", ".cfg"}, filepath.Ext(path))
}
