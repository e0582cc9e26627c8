package gpustate

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/claimfile"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/text"

	"golang.org/x/sys/unix"
)

const (
	lapseAfter = 5 * time.Second
	renewAfter = 500 * time.Millisecond
)

// A place is a Waiter with its owner.
type place struct {
	Waiter
	uid int

	token   string // of the Machine that posted it
	renewed time.Time
}

// markServed marks each place whose poster has claimed GPUs since, and has yet to say whether it still waits.
func (posted listing) markServed() {
	for i := range posted.places {
		p := &posted.places[i]
		answers := func(c claim) bool {
			return c.uid == p.uid && strings.Contains(c.name, p.token) && c.Since.After(p.renewed)
		}
		if len(p.UUIDs) > 0 && p.token != "" && slices.ContainsFunc(posted.claims, answers) {
			p.UUIDs = append(p.UUIDs, gpurule.ServedMark)
		}
	}
}

func readPlace(name string, p *posting, me int) (place, bool) {
	r, understood := readRecord(p.content)
	w := Waiter{User: text.User(p.uid), Mine: p.uid == me, Foreground: r.Foreground, Since: r.Since, Need: r.Need, UUIDs: r.UUIDs}
	token, _, _ := strings.Cut(name, "-")
	return place{Waiter: w, uid: p.uid, token: token, renewed: p.modified}, understood && r.Need >= 0 && time.Since(p.modified).Abs() < lapseAfter
}

// A line is this Machine's place in line, and its watch on those ahead.
type line struct {
	file    *os.File // nil when not in line
	posted  record
	size    int
	renewed time.Time

	events *os.File // inotify; kept between waits, since closing it takes milliseconds
	fd     int      // of events, whose Fd method would make it blocking
	watch  int
}

// post posts or renews the place. While it stands, signal hears when another claim or place goes.
func (l *line) post(w *Waiter, dir *lockDir, signal func()) {
	same := w.Foreground == l.posted.Foreground && w.Need == l.posted.Need &&
		w.Since.Equal(l.posted.Since) && slices.Equal(w.UUIDs, l.posted.UUIDs)
	if l.file != nil && same && time.Since(l.renewed) < renewAfter {
		return
	}
	l.posted = record{Version: formatVersion, Foreground: w.Foreground, Since: w.Since, Need: w.Need, UUIDs: slices.Clone(w.UUIDs)}
	content, err := json.Marshal(l.posted)
	if err != nil {
		return
	}
	l.renewed = time.Now()
	if l.file != nil && l.rewrite(content) {
		return
	}
	l.leave()
	// Without a place the caller only loses its turn; Claim reports what is wrong with the directory.
	l.file, err = dir.post("", placeSuffix, content)
	if err == nil {
		l.size = len(content)
		l.listen(dir, signal)
	}
}

// rewrite overwrites the place. It pads the content and never truncates, so that no reader finds the file empty.
func (l *line) rewrite(content []byte) bool {
	var st unix.Stat_t
	if unix.Fstat(int(l.file.Fd()), &st) != nil || st.Nlink == 0 {
		return false
	}
	l.size = max(l.size, len(content))
	_, err := l.file.WriteAt(append(content, bytes.Repeat([]byte{' '}, l.size-len(content))...), 0)
	return err == nil
}

func (l *line) leave() {
	if l.file == nil {
		return
	}
	if l.events != nil {
		_, _ = unix.InotifyRmWatch(l.fd, uint32(l.watch)) // it may have gone with its directory
	}
	claimfile.Withdraw(l.file)
	l.file = nil
}

func (l *line) close() {
	l.leave()
	if l.events != nil {
		l.events.Close()
	}
}

// listen signals when another's claim or place goes. It uses inotify directly,
// to be woken by nothing else. Where that fails, the caller's next survey finds the change.
func (l *line) listen(d *lockDir, signal func()) {
	if l.events == nil {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
		if err != nil {
			return
		}
		l.fd = fd
		l.events = os.NewFile(uintptr(fd), "inotify")
		go relay(l.events, d.token, signal)
	}
	// A killed holder deletes nothing, but its file is closed.
	l.watch, _ = unix.InotifyAddWatch(l.fd, d.path, unix.IN_DELETE|unix.IN_CLOSE_WRITE|unix.IN_EXCL_UNLINK)
}

func relay(events *os.File, token string, signal func()) {
	buffer := make([]byte, 4096)
	for {
		n, err := events.Read(buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[unix.SizeofInotifyEvent-4:]))
			name := strings.TrimRight(string(rest[unix.SizeofInotifyEvent:end]), "\x00")
			if !strings.Contains(name, token) && (strings.HasSuffix(name, claimSuffix) || strings.HasSuffix(name, placeSuffix)) {
				signal()
			}
			rest = rest[end:]
		}
	}
}
