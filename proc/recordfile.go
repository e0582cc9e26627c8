package proc

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/terms"
)

// A folder is the directory that holds the records.
//
// On NFS each host has its own cache. A read from it would miss another host's
// request to stop or its result, and a write through it may send the whole
// cached page, which wipes out what the other host wrote. So records there are
// read and written with O_DIRECT: one call to the server, for just those bytes.
type folder struct {
	dir    string
	direct bool
}

func folderAt(dir string) folder {
	var info unix.Statfs_t
	if unix.Statfs(dir, &info) != nil {
		return folder{dir: dir}
	}
	kind := uint32(info.Type)
	return folder{dir: dir, direct: kind == unix.NFS_SUPER_MAGIC || kind == unix.FUSE_SUPER_MAGIC}
}

func (d folder) path(token string) string { return filepath.Join(d.dir, token) }

func (d folder) open(token string, flags int) (*os.File, error) {
	f, err := open(d.path(token), flags, 0o600)
	if err == nil && d.direct {
		setDirect(f, true)
	}
	return f, err
}

// create makes an empty record and locks it.
//
// On NFS, O_EXCL costs two more calls to the server. A record that exists shows without it, since it is locked or has a size.
func (d folder) create(token string) (*os.File, error) {
	const flags = unix.O_RDWR | unix.O_CREAT | unix.O_NOFOLLOW // see inherited
	f, err := d.open(token, flags)
	if err != nil {
		return nil, err
	}

	// The size is asked first, while the answer to the open still holds. A lock drops it from the cache.
	info, err := f.Stat()
	if err == nil && info.Size() == 0 {
		err = lock(f, unix.F_OFD_SETLK, unix.F_WRLCK)
	} else if err == nil {
		err = &fs.PathError{Op: "open", Path: f.Name(), Err: unix.EEXIST}
	}
	if err != nil {
		f.Close()
		return nil, err
	}

	err = writeAt(f, record{Status: Status{Phase: Pending}}.padded(fileSize), 0)
	if err == nil {
		err = flush(f)
	}
	if err != nil {
		f.Close()
		os.Remove(f.Name())
		return nil, err
	}
	return f, nil
}

// inspect tells where an attempt on this host stands.
func (d folder) inspect(token string) Status {
	f, err := d.open(token, unix.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return Status{Phase: Lost, Reason: "its record is gone"}
	}
	if err != nil {
		return statusFromRecord(record{}, err, true)
	}
	defer f.Close()

	// The lock is tested first: once it is free, the record no longer changes.
	held, err := locked(f)
	if err != nil {
		return statusFromRecord(record{}, err, true)
	}
	r, err := readRecord(f)
	return statusFromRecord(r, err, held)
}

// awaitUnlock blocks until nobody holds the record.
func (d folder) awaitUnlock(token string) error {
	f, err := d.open(token, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	return lock(f, unix.F_OFD_SETLKW, unix.F_RDLCK)
}

// writeRecord replaces all but the request to stop and the terms.
func writeRecord(f *os.File, r record) error { return writeAt(f, r.padded(stopOffset), 0) }

func writeStop(f *os.File) error { return writeAt(f, []byte{stopByte}, stopOffset) }

// writeLapse is the request to stop that a supervisor makes to itself.
func writeLapse(f *os.File) error { return writeAt(f, []byte{stopByte, stopByte}, stopOffset) }

func writeAt(f *os.File, data []byte, offset int64) error {
	return useRecord(f, func(f *os.File) error {
		_, err := f.WriteAt(data, offset)
		return err
	})
}

// readRecord tells of a request to stop even if the rest cannot be understood.
func readRecord(f *os.File) (record, error) {
	data := make([]byte, fileSize)
	size := 0
	err := useRecord(f, func(f *os.File) (err error) {
		size, err = f.ReadAt(data, 0)
		if errors.Is(err, io.EOF) {
			return nil // a short record is a damaged one
		}
		return err
	})
	if err != nil {
		return record{}, err
	}

	r, err := decodeRecord(data[:min(size, stopOffset)])
	r.stopped = data[stopOffset] == stopByte
	r.lapsed = data[lapsedOffset] == stopByte
	r.terms = terms.Decode(data[termsOffset:])
	return r, err
}

func stopRequested(f *os.File) bool {
	r, _ := readRecord(f) // what cannot be read asks for nothing
	return r.stopped
}

// useRecord reads or writes a record by its descriptor or, if that fails, by a new one.
//
// After an outage an NFSv4 server drops a client's locks. From then on a
// descriptor that held one fails with EIO for good, though the file is as it
// was. The old descriptor stays open, since this host's kernel still shows its lock.
func useRecord(f *os.File, use func(*os.File) error) error {
	err := use(f)
	if errors.Is(err, unix.EINVAL) && isDirect(f) { // this file system takes only whole blocks that way
		setDirect(f, false)
		err = use(f)
	}
	if err == nil || errors.Is(err, os.ErrClosed) {
		return err
	}

	fresh, err := open(f.Name(), unix.O_RDWR, 0)
	if err != nil {
		return err
	}
	setDirect(fresh, isDirect(f))
	err = use(fresh)
	if closing := fresh.Close(); err == nil {
		return closing
	}
	return err
}

func isDirect(f *os.File) bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_DIRECT != 0
}

func setDirect(f *os.File, on bool) {
	flags := 0
	if on {
		flags = unix.O_DIRECT
	}
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags) // where that is refused, the cache must do
}

// syncRecord makes a result outlast a power cut, unless it has been forgotten.
func syncRecord(path string) {
	for _, name := range []string{path, filepath.Dir(path)} {
		f, err := open(name, unix.O_RDONLY, 0)
		if err != nil {
			return
		}
		_ = f.Sync() // nobody is left to tell
		f.Close()
	}
}
