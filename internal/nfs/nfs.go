// Package nfs gets past what an NFS client remembers.
//
// A client answers stat from its cache, for up to a minute: which file a name
// stands for, that a name stands for none, and a file's size and times. Worse,
// when it renames a name that another host has just replaced, the server moves
// the new file and the client files the old one under the new name, and goes on
// believing that for as long as the directory does not change.
package nfs

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Refresh makes this host ask the server what stands at path, so that the next
// stat, open or listing of it is no older than this call. A final symlink is not
// followed. It changes nothing, costs one call to the server if the name is as
// the host remembers it, and is harmless on any other file system.
func Refresh(path string) {
	// Before it creates a name, the kernel checks with the server any file that
	// it remembers there. A hard link to a directory gets that far and is then
	// always refused, whereas a mkdir would succeed if the name were free.
	err := unix.Link("/", path)
	if errors.Is(err, unix.EEXIST) {
		return
	}

	// That a name is free is believed until its directory is seen to have
	// changed, and opening a directory fetches its times.
	dir, err := unix.Open(filepath.Dir(path), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(dir) // nothing was written
	}
}
