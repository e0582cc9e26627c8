package proc

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"
)

// confirmedFor is how soon after its first confirmation an attempt must begin.
// Each further one lasts twice as long, so that the slowest machine gets there.
const confirmedFor = 250 * time.Millisecond

// uptime is a clock that all processes share, and that nobody sets.
func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // every kernel has it
	return time.Duration(now.Nano())
}

// beginBy is the uptime after which the attempt must be confirmed, or 0 for never.
func (s Spec) beginBy() time.Duration {
	if s.Confirm == nil {
		return 0
	}
	return uptime() + max(time.Until(s.ConfirmAfter), -time.Nanosecond)
}

// inTime reports whether an attempt may begin now. Past its deadline it asks the
// Pool, which answers with a new deadline, or hangs up.
func (s *supervisor) inTime(deadline time.Duration) bool {
	for deadline != 0 && uptime() > deadline {
		s.tell(record{Asks: true})
		next, answered := s.readDeadline()
		if !answered {
			return false
		}
		deadline = next
	}
	return true
}

// readDeadline waits for the Pool to send a deadline, or to hang up.
func (s *supervisor) readDeadline() (deadline time.Duration, sent bool) {
	var message [8]byte
	n, _ := unix.Read(s.socket, message[:])
	return time.Duration(binary.NativeEndian.Uint64(message[:])), n == len(message)
}

func (l *link) sendDeadline(deadline time.Duration) error {
	return unix.Send(l.fd, binary.NativeEndian.AppendUint64(nil, uint64(deadline)), unix.MSG_NOSIGNAL)
}

// confirm answers a supervisor that is late. Only listen calls it, so the link stays open meanwhile.
func (p *Pool) confirm(l *link) {
	p.mu.Lock()
	a := l.attempt
	tracked := p.tracks(a)
	p.mu.Unlock()

	confirmed := tracked && a.spec.Confirm()
	now := uptime()

	p.mu.Lock()
	defer p.mu.Unlock()
	if confirmed && p.tracks(a) && !stopRequested(a.record) {
		a.leeway = max(2*a.leeway, confirmedFor)
		if l.sendDeadline(now+a.leeway) == nil {
			return
		}
	}
	l.unbegun = true
	l.hangUp()
}
