package queue

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/nfs"
)

// A Location is where a task file and its state are.
type Location struct {
	Path    string // absolute, with symlinks followed
	State   string // the directory for the ledger, results, logs and replaced copies
	Network bool   // other hosts may share the file system, so events and leases cannot be trusted

	given string // absolute, as the user named it
}

// Locate finds a task file's place. The file need not exist, but its directory must.
func Locate(path string) (Location, error) {
	given, err := filepath.Abs(path)
	if err != nil {
		return Location{}, err
	}
	at := Location{given: given}
	at.Path, err = follow(given)
	if err != nil {
		return at, fmt.Errorf("%s: %w; check the path given to --file", path, err)
	}
	if info, err := os.Stat(at.Path); err == nil && !info.Mode().IsRegular() {
		return at, fmt.Errorf("%s is not a regular file; give --file a text or YAML file", path)
	}
	dir, name := filepath.Split(at.Path)
	at.State = filepath.Join(dir, "."+name+".gpuqueue")
	if _, err := os.Lstat(at.State); err != nil && unix.Access(dir, unix.W_OK) != nil {
		// Nothing can be kept beside a file in someone else's directory.
		if home, err := os.UserHomeDir(); err == nil {
			at.State = filepath.Join(home, ".local/state/gpuqueue", fmt.Sprintf("%s-%.6x", name, sha256.Sum256([]byte(at.Path))))
			at.Network = !nfs.IsLocal(home)
		}
	}
	at.Network = at.Network || !nfs.IsLocal(dir)
	return at, nil
}

// follow resolves symlinks, one that points at a missing file too.
func follow(path string) (string, error) {
	for range 40 {
		dir, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", err
		}
		path = filepath.Join(dir, filepath.Base(path))
		target, err := os.Readlink(path)
		if err != nil {
			return path, nil //nolint:nilerr // not a link
		}
		path = target
		if !filepath.IsAbs(target) {
			path = filepath.Join(dir, target)
		}
	}
	return "", syscall.ELOOP
}

// MakeState creates the state directory if need be, and checks that it is the user's own.
func (at Location) MakeState() error {
	if err := os.MkdirAll(at.State, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return fmt.Errorf("create the state directory: %w", err)
	}
	info, err := os.Lstat(at.State)
	if err != nil {
		return err
	}
	if !info.IsDir() || int(stat(info).Uid) != os.Geteuid() {
		return fmt.Errorf("%s must be a directory of your own, and no link; remove it, or use a task file elsewhere", at.State)
	}
	if info.Mode().Perm() != 0o700 {
		_ = os.Chmod(at.State, 0o700) // some file systems keep no modes
	}
	ignore := filepath.Join(at.State, ".gitignore")
	if info, err := os.Stat(ignore); err != nil || info.Size() == 0 { // a full disk leaves it empty
		return os.WriteFile(ignore, []byte("*\n"), 0o600)
	}
	return nil
}

func stat(info os.FileInfo) *syscall.Stat_t { return info.Sys().(*syscall.Stat_t) }
