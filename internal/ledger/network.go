package ledger

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// This file is how the queue's owner writes a ledger on a shared file system.
//
// Left to itself, SQLite climbs through four levels of locks for each commit and back
// down, and opens the journal anew: fifteen calls to the server, beside five that write.
// But only the owner writes, so its cache is always right, and all that it must do is keep
// readers out while the file changes. So its SQLite takes no locks and keeps the journal
// open, and one lock around each commit covers the bytes that a reader's SQLite locks.
// The journal and its syncs are as ever.

// ownerVFS takes no locks and, unlike the option nolock, tests none either. Otherwise SQLite would
// take the owner's lock for another writer's, and not roll back a commit that a crash had cut short.
const ownerVFS = "unix-none"

// The bytes that SQLite locks, which its file format fixes.
const (
	firstLockByte = 1 << 30
	lockBytes     = 512
)

// patience is how long the owner waits for readers, and they for it.
const patience = 10 * time.Second

var errBeingRead = errors.New("another program has kept it locked for ten seconds; end that program")

// openLock opens the ledger for the owner's lock. It keeps a byte locked that is in nobody's
// way, since an NFS client makes one more call to the server whenever a file's last lock goes.
func openLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	spare := unix.Flock_t{Type: unix.F_RDLCK, Start: firstLockByte + lockBytes, Len: 1}
	_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &spare) // alone reports a lack of locks
	return file, nil
}

// alone does work while nobody else reads the ledger. Without a file to lock, SQLite sees to that.
func alone(lock *os.File, work func() error) error {
	if lock == nil {
		return work()
	}
	if err := awaitLock(lock); err != nil {
		return err
	}
	defer func() { _ = setLock(lock, unix.F_UNLCK) }() // it fails only if the lock is gone already
	return work()
}

func awaitLock(file *os.File) error {
	deadline := time.Now().Add(patience)
	for {
		err := setLock(file, unix.F_WRLCK)
		switch {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) && !errors.Is(err, unix.EINTR):
			return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
		case time.Now().After(deadline):
			return errBeingRead
		}
		time.Sleep(5 * time.Millisecond) // a wait in the kernel backs off for up to half a minute on NFS
	}
}

func setLock(file *os.File, kind int16) error {
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Start: firstLockByte, Len: lockBytes})
}
