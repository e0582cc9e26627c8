package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// onSmallDisk moves the task file and its state to a file system of 8 MiB and 100 files.
func (u user) onSmallDisk() user {
	dir := u.path("disk")
	u.must(os.Mkdir(dir, 0o755))
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,nr_inodes=100,mode=755"); err != nil {
		u.t.Skipf("a small disk needs the right to mount a tmpfs: %v", err)
	}
	u.t.Cleanup(func() { u.must(unix.Unmount(dir, unix.MNT_DETACH)) })
	return u.onFile("disk/tasks.txt")
}

// fillDisk takes every free block of the small disk, until free is called.
func (u user) fillDisk() (free func()) {
	u.t.Helper()
	filler := u.path("disk/filler")
	if err := os.WriteFile(filler, make([]byte, 9<<20), 0o644); !errors.Is(err, unix.ENOSPC) {
		u.t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { u.must(os.Remove(filler)) }
}

// useUpInodes leaves the small disk its room but lets no file be made, until free is called.
func (u user) useUpInodes() (free func()) {
	filler := u.path("disk/filler")
	u.must(os.Mkdir(filler, 0o755))
	for i := 0; os.WriteFile(fmt.Sprint(filler, "/", i), nil, 0o644) == nil; {
		i++
	}
	return func() { u.must(os.RemoveAll(filler)) }
}

// onBindfs moves the task file to a file system that, like NFS, has no RENAME_EXCHANGE and cannot show who has a file open.
func (u user) onBindfs() user {
	u.mountBindfs("nfs")
	return u.onFile("nfs/tasks.txt")
}

// mountBindfs shows the directory "export" under another name, and returns the mount's server.
func (u user) mountBindfs(name string) *process {
	if _, err := exec.LookPath("bindfs"); err != nil || os.Geteuid() != 0 {
		u.t.Skip("a file system like NFS needs bindfs and root")
	}
	under, dir := u.path("export"), u.path(name)
	u.must(errors.Join(os.Mkdir(under, 0o755), os.Mkdir(dir, 0o755)))
	u.write("export/mounted", "yes")
	server := &process{u: u, cmd: exec.Command("bindfs", "-f", under, dir), ended: make(chan struct{})}
	server.cmd.Stderr, server.cmd.SysProcAttr = &server.stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	server.start()
	u.Until("bindfs to mount", func() bool { return server.over() || u.read(name+"/mounted") != "" })
	if server.over() {
		u.t.Skipf("bindfs cannot mount here: %s", &server.stderr)
	}
	u.t.Cleanup(func() {
		u.must(unix.Unmount(dir, unix.MNT_DETACH))
		server.kill()
	})
	return server
}
