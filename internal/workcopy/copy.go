package workcopy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/crash"
	"gpuqueue/internal/git"
	"gpuqueue/internal/snapshot"
)

// A Copy is a working copy that this process has made, and holds.
type Copy struct {
	order Order
	held  *os.File
}

// A Start is what a supervisor starts a task with.
type Start struct {
	Dir    string
	Env    []string
	Script string
}

// Make carries out the order in an attempt's environment, and returns the start that runs it in the copy.
// After an error nothing is left of the copy.
func Make(s Start) (*Copy, Start, error) {
	o, env, err := cutOrder(s.Env)
	if err != nil {
		return nil, s, err
	}
	s.Env = env
	o.Boot = bootID()
	o.Place = filepath.Join(copiesDir(o.Root), o.Token)

	c := &Copy{order: o}
	s, err = c.make(s)
	if err != nil {
		c.Close()
		return nil, s, fmt.Errorf("cannot make a working copy of its snapshot: %w", err)
	}
	return c, s, nil
}

func (c *Copy) make(s Start) (Start, error) {
	o := c.order
	if _, err := os.Stat(o.Root); err != nil {
		return s, err
	}
	// The order comes first: a crash then leaves an order without a copy, and never a copy that nobody knows of.
	if err := o.store(); err != nil {
		return s, err
	}
	crash.At("copy-ordered")
	if err := o.makePlace(); err != nil {
		return s, err
	}
	var err error
	c.held, err = o.hold()
	if err != nil {
		return s, err
	}

	code, err := build(o, git.Physical(s.Dir), git.Physical(o.WorkDir))
	if err != nil {
		return s, err
	}
	return o.redirect(s, code)
}

// makePlace tries again if another attempt has just removed the empty directory of copies.
func (o Order) makePlace() (err error) {
	copies := filepath.Dir(o.Place)
	for range 10 {
		if err := os.Mkdir(copies, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		err = os.Mkdir(o.Place, 0o700)
		if !snapshot.Missing(err) {
			break
		}
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(o.Place, ".gitignore"), []byte("*\n"), 0o600)
}

// hold fails with EWOULDBLOCK while another process holds the copy.
func (o Order) hold() (*os.File, error) {
	return lock(filepath.Join(o.Place, "lock"), os.O_RDWR|os.O_CREATE, unix.LOCK_EX|unix.LOCK_NB)
}

// Deliver moves the outputs so far into the project, while processes of the task go on. Close follows when they have ended.
func (c *Copy) Deliver() {
	_ = collect(c.order, true) // Close tries again
}

// Close moves the outputs into the project and removes the copy. If that fails, the queue's owner tries again and tells the user.
func (c *Copy) Close() {
	if place := c.place(); place != c.order.Place {
		c.order.Place = place
		_ = c.order.store() // so that the user is told where the outputs are
		c.held.Close()
		return
	}
	_ = c.order.finish(c.held)
}

// place returns where the copy is now, which changes if the project is renamed.
func (c *Copy) place() string {
	if _, err := os.Stat(c.order.Place); c.held == nil || !snapshot.Missing(err) {
		return c.order.Place
	}
	path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", c.held.Fd())) // it ends in (deleted) if the copy is gone
	if filepath.Base(path) != "lock" {
		return c.order.Place
	}
	return filepath.Dir(path)
}

// checkPlace finds what a task has written above the tree, by more ../ than its directory is deep.
func (o Order) checkPlace() error {
	own := []string{"tree", "tree.new", "tree.old", "manifest", "lock", "spare", "python", "parent", ".gitignore"}
	entries, _ := os.ReadDir(o.Place) // it may be gone
	for _, entry := range entries {
		name := entry.Name()
		isPassing := strings.HasPrefix(name, ".draft-") || strings.HasPrefix(name, ".nfs")
		if !isPassing && !slices.Contains(own, name) {
			return fmt.Errorf("it wrote above /, and that is in %s, for you to move", filepath.Join(o.Place, name))
		}
	}
	return nil
}

// finish closes held, which may be nil.
func (o Order) finish(held *os.File) error {
	defer held.Close()
	if err := collect(o, false); err != nil {
		return fmt.Errorf("some of its outputs are still in %s: %w", o.copyRoot(), err)
	}
	if err := o.checkPlace(); err != nil {
		return err
	}
	crash.At("collect-done")

	// The tree loses its name first. Half of one, without its manifest, would pass for outputs.
	if err := os.Rename(o.tree(), o.tree()+".old"); err != nil && !snapshot.Missing(err) {
		return nil //nolint:nilerr // the outputs are safe, and the order stays for another try
	}
	crash.At("copy-retired")
	held.Close() // NFS keeps the name of an open file
	if os.RemoveAll(o.Place) == nil {
		_ = os.Remove(filepath.Dir(o.Place)) // unless it holds another
		_ = os.Remove(o.path())              // the next Finish finds nothing else to do
	}
	return nil
}

// A Beside is an output whose name was taken by a file that had changed meanwhile.
type Beside struct {
	Path, As string // absolute
}

// Finish does what an attempt's supervisor has left undone, and returns the outputs that did not get their own names.
// The attempt must have ended. A copy whose supervisor still waits for processes is left to it.
func Finish(stateDir, token string) ([]Beside, error) {
	err := finishStored(stateDir, token)
	return besides(stateDir, token), err
}

func finishStored(stateDir, token string) error {
	o, err := loadOrder(stateDir, token)
	if snapshot.Missing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if _, err := os.Stat(o.Root); err != nil {
		return fmt.Errorf("its outputs may still be in %s: %w", o.copyRoot(), err)
	}

	held, err := o.hold()
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil
	case err != nil && !snapshot.Missing(err):
		return fmt.Errorf("its outputs may still be in %s: %w", o.copyRoot(), err)
	}
	return o.finish(held)
}
