package gpustate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/claimfile"
)

const (
	formatVersion = 1
	maxRecord     = 64 << 10

	claimSuffix = ".claim"
	placeSuffix = ".wait"
	stampSuffix = ".last"
)

// A lockDir is the directory where users meet. It is always reached by its
// path, since it may be removed and made again.
type lockDir struct {
	path   string
	uid    int
	token  string // in the name of every file that this Machine posts
	posted int
}

// A listing is the lock directory at one moment.
type listing struct {
	claims []claim
	places []place  // everyone's but this Machine's
	stamps []string // the names of the .last files
}

func (posted listing) on(uuid string) (claims []claim) {
	for _, c := range posted.claims {
		if c.uuid == uuid {
			claims = append(claims, c)
		}
	}
	return claims
}

func openLockDir(path string) (*lockDir, error) {
	if path == "" {
		return nil, errors.New("--lock-dir is empty; name a directory that all users can write")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("lock directory: %w", err)
	}
	d := &lockDir{path: path, uid: os.Geteuid(), token: rand.Text()[:16]}
	if _, err := d.scan(); err != nil {
		return nil, err
	}
	if err := unix.Access(path, unix.W_OK|unix.X_OK); err != nil {
		return nil, d.unusable(err)
	}
	return d, nil
}

func (d *lockDir) unusable(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		return fmt.Errorf("no file descriptor to spare for the lock directory (%w); see ulimit -n", err)
	}
	return fmt.Errorf("lock directory %s: %w; it must be a directory of mode 1777 with room for files, or have all users set another --lock-dir", d.path, err)
}

func (d *lockDir) create() error {
	if err := os.MkdirAll(filepath.Dir(d.path), 0o755); err != nil {
		return err
	}
	switch err := os.Mkdir(d.path, 0o777|fs.ModeSticky); {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return os.Chmod(d.path, 0o777|fs.ModeSticky) // whatever the umask
}

func (d *lockDir) join(name string) string { return d.path + "/" + name }

// post creates a locked file. It is private until locked, or a reader's lock could keep ours off.
func (d *lockDir) post(prefix, suffix string, content []byte) (*os.File, error) {
	d.posted++
	path := d.join(prefix + d.token + "-" + strconv.Itoa(d.posted) + suffix)
	const flags = unix.O_RDWR | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Open(path, flags, 0o600)
	if errors.Is(err, unix.ENOENT) && d.create() == nil {
		fd, err = unix.Open(path, flags, 0o600)
	}
	if err != nil {
		return nil, d.unusable(err)
	}
	f := os.NewFile(uintptr(fd), path)
	err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK})
	if err == nil {
		_, err = f.Write(content)
	}
	if err == nil {
		err = f.Chmod(0o644)
	}
	if err != nil {
		claimfile.Withdraw(f)
		return nil, d.unusable(err)
	}
	return f, nil
}

// A posting is a file that anyone may have made.
type posting struct {
	uid      int
	modified time.Time
	content  []byte
	locked   bool
}

// inspect returns nil for all but a readable, regular file. It follows no link and never blocks.
func inspect(path string) (*posting, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if slices.Contains([]error{unix.ENOENT, unix.EACCES, unix.EPERM, unix.ELOOP, unix.ENXIO, unix.EAGAIN}, err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, err
	}
	p := &posting{uid: int(st.Uid), modified: time.Unix(st.Mtim.Unix()), content: make([]byte, min(st.Size, maxRecord))}
	n, err := unix.Read(fd, p.content)
	if err != nil {
		return nil, err
	}
	p.content = p.content[:n]
	// A file is locked before it is written. So with the lock tested last, content without a lock is dead.
	lock := unix.Flock_t{Type: unix.F_RDLCK}
	if err := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock); err != nil {
		return nil, err
	}
	p.locked = lock.Type != unix.F_UNLCK
	return p, nil
}

// scan reads the directory, and removes this user's dead files on the way.
func (d *lockDir) scan() (posted listing, err error) {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = d.create(); err == nil {
			entries, err = os.ReadDir(d.path)
		}
	}
	if err != nil {
		return posted, d.unusable(err)
	}
	for _, entry := range entries {
		name := entry.Name()
		kind := filepath.Ext(entry.Name())
		switch {
		case !entry.Type().IsRegular():
		case kind == stampSuffix:
			posted.stamps = append(posted.stamps, name)
		case kind == claimSuffix, kind == placeSuffix && !strings.HasPrefix(name, d.token):
			p, err := inspect(d.join(name))
			if err != nil {
				return posted, d.unusable(err)
			}
			d.addPosting(&posted, name, p)
		}
	}
	return posted, nil
}

// addPosting adds a live claim or place to the listing, and sweeps a dead one.
func (d *lockDir) addPosting(posted *listing, name string, p *posting) {
	switch {
	case p == nil:
	case !p.locked:
		d.sweep(name, p)
	case len(p.content) == 0: // its poster has yet to look for rivals
	case strings.HasSuffix(name, claimSuffix):
		if c, ok := readClaim(name, p, d.uid); ok {
			posted.claims = append(posted.claims, c)
		}
	default:
		if w, ok := readPlace(name, p, d.uid); ok {
			posted.places = append(posted.places, w)
		}
	}
}

// sweep removes an unlocked file if it is one of this user's claims or places.
func (d *lockDir) sweep(name string, p *posting) {
	if p.uid != d.uid {
		return
	}
	record, understood := readRecord(p.content)
	if understood || len(p.content) == 0 && time.Since(p.modified) > time.Minute {
		d.sweepMarker(record.Marker)
		_ = os.Remove(d.join(name)) // a dead file that stays does no harm
	}
}

// fileName is a UUID as it starts a file's name. Early MIG UUIDs have slashes.
func fileName(uuid string) string { return strings.ReplaceAll(url.PathEscape(uuid), ".", "%2E") + "." }

// stamp gives a claim a second name, a hard link that outlasts it. Removing the claim
// lowers the link count to one and sets the change time, so the stamp tells when the claim
// ended. If the link cannot be made, only those who saw the claim know that it ended.
func (d *lockDir) stamp(uuid string, claim *os.File) {
	path := d.join(fileName(uuid) + strconv.Itoa(d.uid) + stampSuffix)
	_ = unix.Unlink(path)
	_ = unix.Link(claim.Name(), path)
}

// endings reads from the stamps when each user's last claim on a GPU ended.
func (d *lockDir) endings(posted listing, uuid string) (all []ending) {
	prefix := fileName(uuid)
	for _, name := range posted.stamps {
		var st unix.Stat_t
		if strings.HasPrefix(name, prefix) && unix.Lstat(d.join(name), &st) == nil && st.Nlink == 1 {
			all = append(all, ending{int(st.Uid), time.Unix(st.Ctim.Unix())})
		}
	}
	return all
}

// sweepStamps removes this user's stamps that no longer tell anything.
func (d *lockDir) sweepStamps(posted listing) {
	for _, name := range posted.stamps {
		var st unix.Stat_t
		if !strings.HasSuffix(name, "."+strconv.Itoa(d.uid)+stampSuffix) || unix.Lstat(d.join(name), &st) != nil {
			continue
		}
		endedLongAgo := st.Nlink == 1 && time.Since(time.Unix(st.Ctim.Unix())) > memoryLasts
		if int(st.Uid) == d.uid && endedLongAgo {
			_ = unix.Unlink(d.join(name))
		}
	}
}
