package proc

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/wake"
)

const (
	// spareDelay keeps a spare's start-up from competing with that of the task that took the last one.
	spareDelay = 50 * time.Millisecond
	// surplusAge is how long a supervisor may stay idle, unless it is the only one.
	surplusAge = 10 * time.Second
	// retryDelay spaces the tries at an attempt whose supervisors keep dying.
	retryDelay = time.Second
)

// A link is a Pool's connection to one supervisor. Only listen closes it.
type link struct {
	pid     int
	fd      int
	socket  *os.File  // fd, on the poller
	attempt *attempt  // nil while it is idle
	trouble string    // why it gave the attempt back
	unbegun bool      // it has certainly not begun the attempt, whatever the record says
	since   time.Time // when it last became idle
	lingers bool      // it stays for a task's leftovers, and exits when their claims end
	closed  bool      // it has exited
}

// connect starts a supervisor. Orders can be sent at once; they wait in the socket.
func (p *Pool) connect() (*link, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[1])
	l := &link{fd: pair[0]}
	if err = unix.SetNonblock(l.fd, true); err == nil {
		l.pid, err = spawn(p.environ, pair[1])
	}
	if err != nil {
		unix.Close(l.fd)
		return nil, err
	}
	l.socket = os.NewFile(uintptr(l.fd), "supervisor")
	go p.listen(l)
	return l, nil
}

// hangUp makes the supervisor exit once it is idle.
func (l *link) hangUp() { _ = unix.Shutdown(l.fd, unix.SHUT_WR) }

// launch hands an attempt to an idle supervisor, or to a new one.
func (p *Pool) launch(a *attempt) {
	a.tries++
	l, err := p.idleOrNew()
	if err != nil {
		p.retry(a, shortage(err))
		return
	}
	if err := sendOrder(l.fd, a.spec, a.record, a.spec.beginBy()); err != nil {
		l.hangUp()
		p.retry(a, "reach a supervisor: "+shortage(err))
		return
	}
	p.handOver(l, a)
}

// startExpected tells the supervisor that expects an attempt to begin it, and reports whether there is one.
func (p *Pool) startExpected(a *attempt) bool {
	l := a.expecting
	a.expecting = nil
	if l == nil || l.closed {
		return false
	}
	if l.sendDeadline(a.spec.beginBy()) != nil {
		l.hangUp()
		return false
	}
	a.tries++
	p.handOver(l, a)
	return true
}

// handOver notes that a supervisor has been told to begin an attempt.
func (p *Pool) handOver(l *link, a *attempt) {
	l.attempt = a
	a.handed = true
	p.nudgeLater(l, a)
	p.tidyLater()
}

// idleOrNew takes the supervisor that was idle last, or starts one.
func (p *Pool) idleOrNew() (*link, error) {
	if len(p.idle) == 0 {
		return p.connect()
	}
	last := len(p.idle) - 1
	l := p.idle[last]
	p.idle = p.idle[:last]
	return l, nil
}

// nudgeLater wakes a supervisor that is slow to begin: somebody may have stopped it while it was idle.
func (p *Pool) nudgeLater(l *link, a *attempt) {
	a.nudge = p.later(retryDelay, a, func(a *attempt) {
		if l.attempt == a && a.last.Phase != Running {
			_ = unix.Kill(l.pid, unix.SIGCONT) // it is this process's child, so the id is still its own
			p.nudgeLater(l, a)
		}
	})
}

// retry launches an attempt again that has certainly not begun. It never gives
// up: the cause is not the task's, and failing it would fail the next one too.
func (p *Pool) retry(a *attempt, reason string) {
	a.handed = false
	switch {
	case stopRequested(a.record):
		p.refuse(a, Status{Phase: Cancelled})
	case a.tries < 3 || len(p.idle) > 0:
		p.launch(a)
	default:
		p.report(a, Status{Phase: Pending, Reason: reason + "; trying again"})
		p.later(retryDelay, a, func(a *attempt) {
			if stopRequested(a.record) {
				p.refuse(a, Status{Phase: Cancelled})
			} else {
				p.launch(a)
			}
		})
	}
}

// listen passes on a supervisor's news until it exits.
func (p *Pool) listen(l *link) {
	buf := make([]byte, recordSize)
	for {
		n, err := l.socket.Read(buf)
		if err != nil {
			break
		}
		var r record
		if json.Unmarshal(buf[:n], &r) != nil {
			continue
		}
		if r.Asks {
			p.confirm(l)
		} else {
			p.heard(l, r)
		}
	}
	code := wait(l.pid)

	p.mu.Lock()
	defer p.mu.Unlock()
	l.socket.Close()
	l.closed = true
	p.idle = slices.DeleteFunc(p.idle, func(other *link) bool { return other == l })
	a := l.attempt
	l.attempt = nil
	if p.tracks(a) {
		p.orphaned(a, l.unbegun, cmp.Or(l.trouble, diedEarly(code)))
	} else if l.lingers {
		wake.Up(p.changed)
	}
}

// diedEarly explains the exit of a supervisor that had not begun.
func diedEarly(code int) string {
	reason := fmt.Sprintf("its supervisor exited with status %d before it began", code)
	if code == 2 || code == 128+int(unix.SIGABRT) { // how Go ends when it cannot make a thread
		reason += ", as it does with no process to spare (see ulimit -u)"
	}
	return reason
}

// heard acts on one message of a supervisor.
func (p *Pool) heard(l *link, r record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r.Phase == Pending {
		l.trouble = r.Reason
		l.unbegun = true
		return
	}
	if p.tracks(l.attempt) {
		l.attempt.nudge.Stop()
		p.report(l.attempt, r.Status)
	}
	if !r.Phase.final() {
		return
	}
	l.attempt = nil
	if p.closed || !p.warm {
		l.hangUp()
	} else if !r.Lingers {
		p.idle = append(p.idle, l)
		l.since = time.Now()
		p.tidyLater()
	}
	l.lingers = r.Lingers
}

// orphaned takes up an attempt whose supervisor has died.
func (p *Pool) orphaned(a *attempt, unbegun bool, reason string) {
	r, err := readRecord(a.record)
	if unbegun && r.Phase != Pending {
		_ = writeRecord(a.record, record{Status: Status{Phase: Pending}}) // the next supervisor marks it anyway
	}
	if unbegun || err == nil && r.Phase == Pending {
		p.retry(a, reason)
		return
	}
	stopped := stopRequested(a.record)
	a.record.Close()
	a.record = nil
	if stopped {
		_ = p.stop(a.spec.Token) // the request stands, and another Stop would report the same fault
	}
	// Leftovers keep the claims by their own descriptors. Nobody else needs them after a result.
	a.handed = !r.Phase.final() || r.Lingers
	p.follow(a)
}

// tidyLater sees to it that, in time, exactly one supervisor is idle.
func (p *Pool) tidyLater() {
	switch {
	case !p.warm || p.closed:
	case len(p.idle) == 0:
		p.tidying.Reset(spareDelay)
	case len(p.idle) > 1:
		p.tidying.Reset(surplusAge - time.Since(p.idle[0].since))
	default:
		p.tidying.Stop()
	}
}

func (p *Pool) tidy() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 1 && time.Since(p.idle[0].since) >= surplusAge {
		p.idle[0].hangUp()
		p.idle = p.idle[1:]
	}
	if len(p.idle) == 0 && !p.closed {
		l, err := p.connect()
		if err != nil {
			return // the next start tries, and says why not
		}
		p.idle = append(p.idle, l)
		l.since = time.Now()
	}
	p.tidyLater()
}
