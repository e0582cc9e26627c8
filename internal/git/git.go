// Package git finds a task's repository and commit, and runs git there without changing it.
package git

import (
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/aside"
)

// Commit returns the commit that is checked out at or above dir. It returns "" if there is
// none, or if dir hangs. It reads git's files, since running git would cost more than a start.
func Commit(dir string) string {
	commit, _ := aside.Do(filepath.Join(dir, ".git"), func() (string, error) {
		gitDir := findGitDir(dir)
		if gitDir == "" {
			return "", nil
		}
		return head(gitDir), nil
	})
	return commit
}

// findGitDir returns the git directory of the work tree that holds dir, or "".
func findGitDir(dir string) string {
	for filepath.IsAbs(dir) {
		if unix.Access(filepath.Join(dir, ".git"), unix.F_OK) == nil {
			return gitDirOf(dir)
		}
		if dir == "/" {
			break
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

// gitDirOf returns the git directory of the work tree whose root is given.
func gitDirOf(root string) string {
	dotGit := filepath.Join(root, ".git")
	if linked, ok := strings.CutPrefix(read(dotGit), "gitdir: "); ok {
		return resolve(root, linked)
	}
	return dotGit
}

func head(gitDir string) string {
	commit := read(gitDir, "HEAD")
	if ref, ok := strings.CutPrefix(commit, "ref: "); ok {
		commit = target(resolve(gitDir, read(gitDir, "commondir")), ref)
	}
	if len(commit) < 40 || strings.Trim(commit, "0123456789abcdef") != "" {
		return ""
	}
	return commit
}

// target returns what a ref points at, from its own file or from the packed ones.
func target(gitDir, ref string) string {
	if loose := read(gitDir, ref); loose != "" {
		return loose
	}
	before, _, found := strings.Cut(read(gitDir, "packed-refs")+"\n", " "+ref+"\n")
	if !found {
		return ""
	}
	return before[strings.LastIndexByte(before, '\n')+1:]
}

func read(elem ...string) string {
	data, _ := os.ReadFile(filepath.Join(elem...)) // a missing file says nothing
	return strings.TrimSpace(string(data))
}

func resolve(base, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(base, path)
}
