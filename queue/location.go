package queue

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/nfs"
	"gpuqueue/internal/taskfile"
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
	if at.Path, err = follow(given); err != nil {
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
		if path = target; !filepath.IsAbs(target) {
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

const risk = "whoever can write it runs code as you"

// judge refuses a file through which someone else could run code as the user.
func (f *File) judge(info os.FileInfo) error {
	if info.Size() > taskfile.MaxFileBytes {
		return tooLarge(f.given)
	}
	// A guest starts nothing, and the next runner judges for itself.
	if f.config.Trust || f.guest {
		return nil
	}
	return f.distrustFile(info)
}

// Distrust says how someone else could run code as the user through the file, or is nil.
func (at Location) Distrust() error {
	if info, err := os.Stat(at.Path); err == nil {
		return cmp.Or(at.distrustFile(info), at.distrustDirs())
	}
	return at.distrustDirs()
}

func (at Location) distrustFile(info os.FileInfo) error {
	if info.Mode()&0o002 != 0 {
		return refuse("%s is writable by everyone, and %s; run chmod o-w on it, or pass --trust-file", at.Path, risk)
	}
	if owner := int(stat(info).Uid); owner != os.Geteuid() && os.Geteuid() != 0 {
		return refuse("%s belongs to another user (uid %d), and %s; use a copy of your own, or pass --trust-file", at.Path, owner, risk)
	}
	return nil
}

// judgeDirs refuses a place where someone else could put a file of their own.
func (f *File) judgeDirs() error {
	if f.config.Trust || f.guest {
		return nil
	}
	return f.distrustDirs()
}

func (at Location) distrustDirs() error {
	for _, path := range slices.Compact([]string{at.Path, at.given}) {
		if dir, err := os.Stat(filepath.Dir(path)); err == nil && dir.Mode()&0o002 != 0 && dir.Mode()&os.ModeSticky == 0 {
			return refuse("%s is in a directory where anyone can replace it, and %s; move it, or pass --trust-file", path, risk)
		}
	}
	return nil
}

func tooLarge(path string) error {
	return refuse("%s is larger than the limit of %d MiB; split it into several files", path, taskfile.MaxFileBytes>>20)
}

// groupWarning speaks up if the file can be written by a group that is not the user's private one.
func groupWarning(info os.FileInfo) string {
	if info.Mode()&0o020 == 0 {
		return ""
	}
	name := strconv.Itoa(int(stat(info).Gid))
	if group, err := user.LookupGroupId(name); err == nil {
		name = group.Name
	}
	if me, err := user.Current(); err == nil && me.Username == name {
		return ""
	}
	return fmt.Sprintf("group %s can write this file, and so run code as you; run chmod g-w on it if that is not meant", name)
}

// irreplaceable says why a new file cannot take this one's place, or "".
func (f *File) irreplaceable(info os.FileInfo) string {
	if info.Mode()&0o222 == 0 || unix.Access(f.Path, unix.W_OK) != nil {
		return "the file is read-only"
	}
	if int(stat(info).Uid) != os.Geteuid() && os.Geteuid() != 0 {
		return "the file belongs to another user"
	}
	if unix.Access(filepath.Dir(f.Path), unix.W_OK) != nil {
		return "the file's directory is read-only"
	}
	probe := f.copyPath("probe")
	err := os.Link(f.Path, probe)
	os.Remove(probe)
	for _, lasting := range []error{syscall.EXDEV, syscall.EPERM, syscall.EOPNOTSUPP, syscall.ENOSYS} {
		if errors.Is(err, lasting) {
			return fmt.Sprintf("the file cannot be replaced (%v)", lasting)
		}
	}
	return ""
}

// readText reads a whole task file, within the limit.
func readText(path string) (string, error) {
	nfs.Refresh(path)
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var data bytes.Buffer
	if info, err := file.Stat(); err == nil && info.Size() > taskfile.MaxFileBytes {
		return "", tooLarge(path)
	} else if err == nil {
		data.Grow(int(info.Size()) + bytes.MinRead)
	}
	if _, err = data.ReadFrom(io.LimitReader(file, taskfile.MaxFileBytes+1)); data.Len() > taskfile.MaxFileBytes {
		return "", tooLarge(path)
	}
	return decode(data.Bytes(), parserFor(taskfile.IsYAML(path))), err
}

func refuseScript(path string) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	return scriptRefusal(path, text)
}

func scriptRefusal(path, text string) error {
	if taskfile.IsYAML(path) || !taskfile.IsScript(filepath.Base(path), text) {
		return nil
	}
	return refuse("%[1]s is a script, written to run in order, while the lines of a task file run side by side.\n"+
		"  To run it whole, as one task:        gpuqueue add -- bash %[1]s\n"+
		"  To run its statements side by side:  gpuqueue --file %[1]s --split", path)
}
