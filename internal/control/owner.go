package control

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/nfs"
)

// The ways in which an owner finds that it is one no longer.
var (
	ErrLost    = errors.New("the lock on the queue was lost")
	ErrRemoved = errors.New("the state directory was removed")
)

// An Owner is the one process that has a queue open. It starts out writing.
type Owner struct {
	queue  Queue
	lock   *os.File
	state  os.FileInfo // the state directory, to tell it from a new one in its place
	permit permit

	checked time.Time // when the server last confirmed the lock
	lost    error     // once set, it stays
	onClose func()    // may be nil
}

// An Occupied is the error for a queue that has a runner already.
type Occupied struct {
	queue  Queue
	runner Card
}

func (o *Occupied) Error() string {
	message := fmt.Sprintf("%s already has a runner (%s); append to the file to queue more, or end that runner first", o.queue.Shown, o.runner)
	if o.runner.Remote() {
		message += ". " + o.queue.takeOverAdvice(o.runner.Host)
	}
	return message
}

// BecomeRunner makes this process the queue's runner, waiting out a guest.
func (q Queue) BecomeRunner(card Card) (*Owner, error) {
	lock, err := q.openLock(os.O_RDWR | os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := q.lockAsRunner(lock, card); err != nil {
		lock.Close()
		return nil, err
	}
	return q.newOwner(lock, false)
}

func (q Queue) lockAsRunner(lock *os.File, card Card) error {
	// A runner that was just killed may take a moment to let go.
	got, err := awaitLock(lock, runnerByte, 300*time.Millisecond)
	if err != nil {
		return err
	}
	if !got {
		other, _ := q.Runner()
		return &Occupied{queue: q, runner: other}
	}

	if err := writeCard(lock, card); err != nil {
		return err
	}
	if q.Network {
		if err := lock.Sync(); err != nil { // other hosts must see the card
			return err
		}
	}

	got, err = awaitLock(lock, ownerByte, 2*time.Minute)
	if err == nil && !got {
		return fmt.Errorf("another gpuqueue command has had %s open for two minutes; end it, or if its host is gone for good, start this runner with --take-over", q.Shown)
	}
	return err
}

// TakeOver makes this process the runner on the user's word that the owner's host
// is gone. NFS 3 keeps such a host's locks for ever, so the lock file is replaced.
func (q Queue) TakeOver(card Card, ping Call) (*Owner, error) {
	guest, err := q.Reach(ping)
	if guest != nil {
		guest.Close()
		return q.BecomeRunner(card)
	}
	if refusal := q.refuseTakeOver(err); refusal != nil {
		return nil, refusal
	}

	lock, err := os.CreateTemp(q.State, lockName)
	if err != nil {
		return nil, err
	}
	err = q.lockAsRunner(lock, card)
	if err == nil {
		err = os.Rename(lock.Name(), q.path(lockName))
	}
	if err != nil {
		lock.Close()
		os.Remove(lock.Name())
		return nil, err
	}
	return q.newOwner(lock, true)
}

// refuseTakeOver judges what came of a ping. It returns nil only if the owner may
// be gone: one that answers, is on this host or could not be asked is left alone.
func (q Queue) refuseTakeOver(pingErr error) error {
	unreached, silent := errors.AsType[*Unreached](pingErr)
	switch {
	case !silent && pingErr != nil:
		return pingErr
	case !silent, unreached.Runner != nil && !unreached.Runner.Remote():
		alive, _ := q.Runner()
		return fmt.Errorf("%s has a runner that is alive (%s), so there is nothing to take over; end that runner first", q.Shown, alive)
	case unreached.Runner != nil && unreached.cause != nil:
		return unreached // the ping could not be sent
	case unreached.Runner == nil && !permitIsElsewhere(q):
		return unreached // a guest on this host, which may only be stopped
	}
	return nil
}

// tryGuest makes this process the owner if there is none. Otherwise it returns nil.
func (q Queue) tryGuest() (*Owner, error) {
	lock, err := q.openLock(os.O_RDWR | os.O_CREATE)
	if err != nil {
		return nil, err
	}
	got, err := tryLock(lock, ownerByte)
	if !got {
		lock.Close()
		return nil, err
	}
	if !q.Network {
		return q.newOwner(lock, false)
	}

	// Ctrl-C in the middle of a visit would leave the permit marked as writing, which holds up other hosts.
	release := holdSignals()
	owner, err := q.newOwner(lock, false)
	if err != nil {
		release()
		return nil, err
	}
	owner.onClose = release
	return owner, nil
}

// newOwner takes the permit. It closes the lock if it fails.
func (q Queue) newOwner(lock *os.File, takeOver bool) (*Owner, error) {
	owner := &Owner{queue: q, lock: lock, checked: time.Now()}
	var err error
	owner.state, err = os.Stat(q.State)
	if err == nil {
		owner.permit, err = takePermit(q, takeOver)
	}
	if err != nil {
		lock.Close()
		return nil, err
	}
	return owner, nil
}

// checkEvery spaces the questions to a server. A lock cannot lapse and be given away in less.
const checkEvery = time.Second

// Check returns ErrLost or ErrRemoved if this process no longer owns the queue.
func (o *Owner) Check() error {
	if o.lost != nil || o.queue.Network && time.Since(o.checked) < checkEvery {
		return o.lost
	}
	asked := time.Now() // not the answer's time, which may come minutes later
	if !o.lockInPlace() || o.queue.Network && !o.lockHolds() {
		return o.lose()
	}
	o.checked = asked
	return nil
}

// lockInPlace reports whether the lock file still has its name. One that `git clean`
// has removed, or a take-over has replaced, keeps nobody out.
func (o *Owner) lockInPlace() bool {
	path := o.queue.path(lockName)
	if o.queue.Network {
		nfs.Refresh(path)
	}
	there, err := os.Stat(path)
	if err != nil {
		return !isGone(err)
	}
	held, err := o.lock.Stat()
	return err == nil && os.SameFile(held, there)
}

// lockHolds asks whether the server still honours the lock. Testing the lock would
// not tell, since the client answers that by itself. But it refuses to read from
// the server under a lock that is lost, so the cached page is dropped and read again.
func (o *Owner) lockHolds() bool {
	_ = unix.Fadvise(int(o.lock.Fd()), 0, 0, unix.FADV_DONTNEED) // without it, the permit still guards each write
	_, err := unix.Pread(int(o.lock.Fd()), make([]byte, 1), 0)
	return err == nil || errors.Is(err, unix.EINTR)
}

func isGone(err error) bool { return errors.Is(err, os.ErrNotExist) || errors.Is(err, unix.ESTALE) }

func (o *Owner) lose() error {
	o.lost = ErrLost
	state, err := os.Stat(o.queue.State)
	if isGone(err) || err == nil && !os.SameFile(state, o.state) {
		o.lost = ErrRemoved
	}
	return o.lost
}

// BeginWrite must succeed before the ledger or the task file is changed. Until
// EndWrite, no other host takes the queue, even if this one loses its lock.
func (o *Owner) BeginWrite() error {
	if o.lost != nil {
		return o.lost
	}
	return o.setWriting(true)
}

// EndWrite says that the state is whole. If that fails, the next Check tells.
func (o *Owner) EndWrite() { _ = o.setWriting(false) }

func (o *Owner) setWriting(writing bool) error {
	if !o.queue.Network || o.permit.writing == writing {
		return nil
	}
	next := o.permit
	next.writing = writing
	// os.Rename would first look the new name up, which is one more call to the server.
	err := unix.Rename(o.queue.path(o.permit.name()), o.queue.path(next.name()))
	if isGone(err) {
		return o.lose()
	}
	if err != nil {
		return &os.PathError{Op: "rename", Path: o.queue.path(o.permit.name()), Err: err}
	}
	o.permit = next
	return nil
}

// Close lets go of the queue. The ledger must be closed first.
func (o *Owner) Close() {
	o.EndWrite()
	o.lock.Close()
	if o.onClose != nil {
		o.onClose()
	}
}
