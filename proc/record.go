package proc

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const (
	recordVersion = 1
	recordSize    = 1024
	stopOffset    = recordSize - 1 // JSON and padding come before
	stopByte      = '!'
)

// A record is what is known of an attempt, on disk and in a supervisor's messages.
type record struct {
	Version int `json:"version"`
	Status
	Supervisor identity      `json:"supervisor,omitzero"`
	Grace      time.Duration `json:"grace,omitempty"`
	Lingers    bool          `json:"lingers,omitempty"` // the supervisor stays, for leftovers or to save the result
}

var (
	errDamaged = errors.New("its record is damaged")
	errNewer   = errors.New("its record was written by a newer gpuqueue; upgrade this one")
	padding    = bytes.Repeat([]byte{' '}, recordSize)
)

// encode returns at most stopOffset bytes. A long reason loses its middle, since its cause comes last.
func (r record) encode() []byte {
	r.Version = recordVersion
	for {
		data, _ := json.Marshal(r) // every field can be marshalled
		if len(data) <= stopOffset {
			return data
		}
		keep := len(r.Reason) / 3
		r.Reason = r.Reason[:keep] + "..." + r.Reason[len(r.Reason)-keep:]
	}
}

func decodeRecord(data []byte) (record, error) {
	var r record
	err := json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return record{}, errNewer
	}
	switch r.Phase {
	case Pending, Running, Exited, Failed, Cancelled:
		if err == nil && r.Version > 0 && (r.Phase != Exited || r.ExitCode != nil) {
			return r, nil
		}
	}
	return record{}, errDamaged
}

// createRecord makes an empty record and locks it.
func createRecord(path string) (*os.File, error) {
	f, err := open(path, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW, 0o600) // see inherited
	if err != nil {
		return nil, err
	}
	if err = lock(f, unix.F_OFD_SETLK, unix.F_WRLCK); err == nil {
		err = overwrite(f, record{Status: Status{Phase: Pending}}, recordSize)
	}
	if err == nil {
		err = flush(f)
	}
	if err != nil {
		f.Close()
		os.Remove(path)
		return nil, err
	}
	return f, nil
}

// writeRecord replaces all but the request to stop.
func writeRecord(f *os.File, r record) error { return overwrite(f, r, stopOffset) }

func overwrite(f *os.File, r record, size int) error {
	data := r.encode()
	_, err := f.WriteAt(append(data, padding[len(data):size]...), 0)
	return err
}

func readRecord(f *os.File) (record, error) {
	data := make([]byte, stopOffset)
	n, err := unix.Pread(int(f.Fd()), data, 0)
	if err != nil {
		return record{}, &fs.PathError{Op: "read", Path: f.Name(), Err: err}
	}
	return decodeRecord(data[:n])
}

func stopRequested(f *os.File) bool {
	var b [1]byte
	_, err := f.ReadAt(b[:], stopOffset)
	return err == nil && b[0] == stopByte
}

// inspect tells from its record where an attempt stands.
func inspect(path string) Status {
	f, err := open(path, unix.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return Status{Phase: Lost, Reason: "its record is gone"}
	} else if err != nil {
		return judge(record{}, err, true, false)
	}
	defer f.Close()
	// The lock is tested first: once it is free, the record no longer changes.
	held, err := locked(f)
	if err != nil {
		return judge(record{}, err, true, false)
	}
	r, err := readRecord(f)
	return judge(r, err, held, stopRequested(f))
}

// judge is the table in the package's comment. What cannot be read for now counts as running.
func judge(r record, err error, held, stopped bool) Status {
	switch {
	case !held && (errors.Is(err, errDamaged) || errors.Is(err, errNewer)):
		return Status{Phase: Lost, Reason: err.Error()}
	case err != nil:
		return Status{Phase: Running, Reason: err.Error()}
	case held || r.Phase.final():
		return r.Status
	case stopped:
		return Status{Phase: Cancelled, Began: r.Began}
	case r.Phase == Pending:
		return Status{Phase: Unbegun}
	}
	return Status{Phase: Lost, Reason: "its supervisor was killed, so nobody saw how it ended", Began: r.Began}
}

// awaitUnlock blocks until nobody holds the record.
func awaitUnlock(path string) error {
	f, err := open(path, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return lock(f, unix.F_OFD_SETLKW, unix.F_RDLCK)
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
