package dispatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/gpustate"
)

// protocol is the version of requests and replies. Within one, fields are only added.
const protocol = 1

// A request is one command, as a line of JSON. The runner first sends a byte to
// say that it is listening, so a client that gives up has asked for nothing.
type request struct {
	Protocol  int
	Verb      string
	Selection Selection
	View      View
	Commands  map[int64]string
	Force     bool
	Before    time.Time
}

// changes reports whether a request does more than look.
func (q request) changes() bool {
	return q.Verb != "status" && q.Verb != "attempts" && q.Verb != "names"
}

type reply struct {
	Status    Status
	Result    Result
	Attempts  []Attempt
	Names     []string
	Rewritten bool
	Error     string
}

// answer carries out a request. A change is durable before the reply.
func (e *engine) answer(q request, reasons func() map[int64]string) (a reply, err error) {
	if q.Protocol > protocol {
		return a, errors.New("the runner is older than this command; restart the runner, which leaves its tasks running")
	}
	if err := e.checkRefs(q.Selection.Tasks); err != nil {
		return a, err
	}
	now := time.Now()
	switch q.Verb {
	case "status":
		a.Status, err = e.status(q.Selection, q.View, reasons)
	case "attempts":
		a.Attempts, err = e.attempts()
	case "names":
		a.Names, err = e.names()
	case "cancel":
		a.Result = e.cancel(q.Selection, q.Force, now)
	case "retry":
		a.Result, err = e.retry(q.Selection, q.Commands, now)
	case "bump":
		a.Result, err = e.bump(q.Selection, now)
	case "pause", "resume":
		e.pause(q.Verb == "pause")
	case "tidy": // a runner always does, and a guest does next
	case "prune":
		a.Result, err = e.prune(q.Selection, q.Before)
	default:
		err = fmt.Errorf("the runner does not know %q; restart it, which leaves its tasks running", q.Verb)
	}
	if q.changes() {
		e.replan = true
		if unsaved := e.commit(); unsaved != nil && err == nil {
			err = fmt.Errorf("the change is not saved: %w; free some space or mend that, then see `gpuqueue status`", unsaved)
		}
	}
	return a, err
}

// sameUser reports whether the other end of a socket is this user: anyone can reach an abstract socket.
func sameUser(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	same := false
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && same
}

func (r *Runner) serve() {
	for {
		conn, err := r.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
		} else if sameUser(conn) {
			go r.converse(conn)
		} else {
			conn.Close()
		}
	}
}

func (r *Runner) converse(conn net.Conn) {
	defer conn.Close()
	// The greeting vouches for the loop, which may be stuck writing to a stopped terminal.
	if !r.call(func() {}) {
		return
	}
	var q request
	if _, err := conn.Write([]byte{'\n'}); err != nil || json.NewDecoder(conn).Decode(&q) != nil {
		return
	}
	var a reply
	r.replying.RLock() // Close waits, so that the reply to a last cancel gets out
	defer r.replying.RUnlock()
	served := r.call(func() {
		// The command may follow an append that no event has told of yet.
		r.readDue = true
		err := r.step(time.Now())
		if err == nil {
			a, err = r.answer(q, r.reasons)
		} else {
			r.readDue = true // the loop meets the same error, and ends
		}
		if a.Status.Runner = r.card.String(); err != nil {
			a.Error = err.Error()
		}
	})
	if !served {
		a.Error = runnerGone
	}
	_ = conn.SetWriteDeadline(time.Now().Add(30 * time.Second)) // on failure the client reports it
	_ = json.NewEncoder(conn).Encode(&a)
}

// runnerGone answers a request that was not carried out, and may be sent again.
const runnerGone = "the runner is ending"

// call runs f on the runner's goroutine, unless the runner has ended.
func (r *Runner) call(f func()) bool {
	finished := make(chan struct{})
	select {
	case r.calls <- func() { f(); close(finished) }:
		<-finished
		return true
	case <-r.done:
		return false
	}
}

// Sample reads the GPUs and counts the tasks. It may be called from any
// goroutine, waits for Run to begin, and returns nothing after Close.
func (r *Runner) Sample() (gpus []gpustate.GPU, counts map[State]int, paused bool) {
	r.call(func() {
		r.surveyed = false
		r.look(true)
		gpus, counts, paused = r.survey.GPUs, r.countAll(), r.paused() != ""
	})
	return gpus, counts, paused
}
