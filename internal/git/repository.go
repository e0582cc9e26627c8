package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpuqueue/internal/text"
)

// ErrMissing means that git is not on the PATH.
var ErrMissing = errors.New("git is not installed")

// patience bounds one run of git, which may be waiting for a filter or a file server.
const patience = 10 * time.Minute

// Physical returns an absolute path with its symlinks followed. Its last parts need not exist.
func Physical(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Physical(parent), filepath.Base(path))
	}
	return path
}

// Root returns the physical path of the work tree that holds dir, or "". It runs no git.
func Root(dir string) string {
	for dir = Physical(dir); filepath.IsAbs(dir); dir = filepath.Dir(dir) {
		if read(gitDirOf(dir), "HEAD") != "" {
			return dir
		}
		if dir == "/" {
			break
		}
	}
	return ""
}

// A Repository is a directory in which git is run: the root of a work tree, or a bare repository.
type Repository struct {
	Dir string
	Env []string // variables for git, on top of this process's
}

// With returns the same repository with further variables.
func (r Repository) With(env ...string) Repository {
	return Repository{Dir: r.Dir, Env: slices.Concat(r.Env, env)}
}

// Index returns the path of a work tree's index.
func (r Repository) Index() string { return filepath.Join(gitDirOf(r.Dir), "index") }

// CommonDir returns the directory with the objects and refs of a work tree.
func (r Repository) CommonDir() string {
	gitDir := gitDirOf(r.Dir)
	return resolve(gitDir, read(gitDir, "commondir"))
}

// Head returns the commit that is checked out, or "" before the first.
func (r Repository) Head() string {
	if commit := head(gitDirOf(r.Dir)); commit != "" {
		return commit
	}
	// Refs may be kept in a table, which only git can read.
	out, _ := r.Run(nil, "rev-parse", "-q", "--verify", "HEAD") // it fails where there is no commit
	return strings.TrimSpace(string(out))
}

// Branch returns the ref that is checked out, such as refs/heads/main, or "".
func (r Repository) Branch() string {
	ref, symbolic := strings.CutPrefix(read(gitDirOf(r.Dir), "HEAD"), "ref: ")
	if !symbolic || strings.HasSuffix(ref, "/.invalid") {
		return ""
	}
	return ref
}

// Run returns what a git command prints.
func (r Repository) Run(stdin io.Reader, args ...string) (out []byte, err error) {
	err = r.Stream(stdin, args, func(stdout io.Reader) error {
		out, err = io.ReadAll(stdout)
		return err
	})
	return out, err
}

// List returns the items that a git command prints, each ended by NUL.
func (r Repository) List(args ...string) ([]string, error) {
	out, err := r.Run(nil, args...)
	return strings.FieldsFunc(string(out), func(c rune) bool { return c == 0 }), err
}

// Stream runs a git command, and has consume read what it prints. An error from consume ends git.
//
// Whatever the user's settings, it runs no hook and no monitor, and writes nothing that it was not asked to.
func (r Repository) Stream(stdin io.Reader, args []string, consume func(io.Reader) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()

	settings := []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.splitIndex=false", "-c", "core.safecrlf=false"}
	cmd := exec.CommandContext(ctx, "git", append(settings, args...)...)
	cmd.Dir = r.Dir
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), redirectsGit), []string{"GIT_OPTIONAL_LOCKS=0", "GIT_NO_LAZY_FETCH=1"}, r.Env)
	cmd.Stdin = stdin
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // Ctrl-C is for the runner, and no filter may ask the terminal
	var stderr bytes.Buffer
	cmd.Stderr = &stderr

	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if errors.Is(err, exec.ErrNotFound) {
		return ErrMissing
	}
	if err != nil {
		return err
	}

	unread := consume(stdout)
	if unread != nil {
		cancel()
	}
	err = cmd.Wait()
	if err == nil || unread != nil && stderr.Len() == 0 {
		return unread
	}
	said := strings.Join(strings.Fields(stderr.String()), " ")
	return errors.Join(fmt.Errorf("git says: %s", cmp.Or(text.Clip(text.Line(said), 500), err.Error())), unread)
}

// redirectsGit reports whether a variable could point git at another repository, index or reading of paths.
func redirectsGit(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	harmless := []string{"GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"}
	return strings.HasPrefix(name, "GIT_") && !slices.Contains(harmless, name)
}

// Paths is the input of a git command that reads paths ended by NUL.
func Paths(paths []string) io.Reader {
	var input bytes.Buffer
	for _, path := range paths {
		input.WriteString(path + "\x00")
	}
	return &input
}

// NameOf returns the path by which a directory reaches its project's root, if that is through a symlink, and else "".
func NameOf(root, dir string) string {
	for ; dir != "/" && dir != root; dir = filepath.Dir(dir) {
		if Physical(dir) == root {
			return dir
		}
	}
	return ""
}
