package queue

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A writeLog counts the programs that have written the file at the path since it
// was last read.
//
// A save with a line appended looks just like a save that ends in that line. Only
// the kernel knows which it was: it reports each writer that closes the file, and
// queues those reports even while the runner is stopped. So the log exists only
// under a runner, on a local file system. A nil log knows nothing.
type writeLog struct {
	inotify *os.File // closed by the garbage collector
	name    string
	events  []uint32 // about that name, oldest first
}

// logWrites begins a log, or returns nil if the kernel will keep none.
func logWrites(path string) *writeLog {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	inotify := os.NewFile(uintptr(fd), "inotify")

	// The kernel joins equal events that follow each other. IN_MODIFY keeps two closes apart.
	const wanted = unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_MOVE | unix.IN_MODIFY | unix.IN_EXCL_UNLINK
	if _, err := unix.InotifyAddWatch(fd, filepath.Dir(path), wanted); err != nil {
		inotify.Close()
		return nil
	}
	// What happened before now is as unknown as events that were lost.
	return &writeLog{inotify: inotify, name: filepath.Base(path), events: []uint32{unix.IN_Q_OVERFLOW}}
}

// update takes in the events so far, and returns how many the log has.
func (w *writeLog) update() int {
	if w == nil {
		return 0
	}
	raw, err := w.inotify.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) { // it fails only once the file is closed
		var buffer [4096]byte
		for {
			n, err := unix.Read(int(fd), buffer[:])
			if err != nil {
				return
			}
			w.record(buffer[:n])
		}
	})
	return len(w.events)
}

// record keeps those of the kernel's events that concern the file.
func (w *writeLog) record(data []byte) {
	for len(data) > 0 {
		var event unix.InotifyEvent
		start, err := binary.Decode(data, binary.NativeEndian, &event)
		if err != nil {
			return
		}
		end := start + int(event.Len)
		name := string(bytes.TrimRight(data[start:end], "\x00"))
		data = data[end:]

		if event.Mask == unix.IN_Q_OVERFLOW || name == w.name && event.Mask != unix.IN_MODIFY {
			w.events = append(w.events, event.Mask)
		}
	}
}

// forget drops the first n events, once all that those writers wrote has been read.
func (w *writeLog) forget(n int) {
	if w != nil {
		w.events = w.events[n:]
	}
}

// hasOneWriter reports whether exactly one writer has come and gone.
func (w *writeLog) hasOneWriter() bool {
	if w.update() == 0 {
		return false
	}
	writers := 0
	for _, event := range w.events {
		switch event {
		case unix.IN_CREATE, unix.IN_MOVED_FROM: // a rewrite's exchange ends in the second
			writers = 0
		case unix.IN_MOVED_TO:
			writers = 1
		case unix.IN_CLOSE_WRITE:
			writers++
		default:
			writers += 2 // or any number
		}
	}
	return writers == 1
}
