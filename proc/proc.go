// Package proc runs tasks so that they outlive the program that started them,
// and keeps their true results.
//
// A Pool hands each task to a supervisor: this same binary, started ahead in a
// session of its own, which serves one task at a time. As a subreaper it stays
// the ancestor of all that the task starts.
//
// Each attempt has a record, a file of fixed size that is only ever overwritten,
// so that neither a result nor a request to stop needs room on the disk.
//
//  1. Reserve creates the record and takes an OFD write lock on it.
//  2. Start sends the open record and the claims to a supervisor.
//  3. The supervisor opens the logs, marks the record as begun, gives up if a
//     stop was requested, has the start confirmed if it is late, and starts
//     bash, which inherits the record and the claims.
//  4. When the task has ended, it writes the result, ends the claims, unlocks
//     the record and tells the Pool, in that order.
//
// Expect lets bash start between the first two steps, and wait for the third (ahead.go).
//
// What the machine lacks fails no task: the supervisor takes its mark back.
// Without a process or a descriptor to spare the attempt stays Pending, and the
// Pool tries again. Without room for its log, or if its places hang, it is Unbegun.
//
// The lock is thus held from before the start until the result is in or the
// last process concerned has died. The lock, not a process id, says who lives:
//
//	record     locked     free
//	empty      Pending    Unbegun
//	begun      Running    Lost
//	result     the result
//
// This holds within one boot of one host. The mark is not synced, so after a
// reboot Unbegun proves nothing. A result is synced once no Pool listens.
//
// Stop sets the record's last byte and then reads the mark; the supervisor
// writes the mark and then reads that byte, so one always sees the other. A
// supervisor that has begun is woken by a signal. If it was killed, a new one
// is sent after the processes that still hold the record.
//
// Another host that shares the directory trusts only a result, and stops an
// attempt only by that byte, which a supervisor also reads every second. On NFS,
// records are kept out of the cache (see folder) and outlast a lost lock (see useRecord).
//
// Behind the record lie the attempt's terms (see package terms), which Amend writes.
// By them a task that gives way, or whose time is up, is first told to save (save.go).
//
// A task that is stopped, or fails and leaves processes behind, has ended only
// when they are gone: each gets TERM, and KILL after the grace. So do its
// containers, which package container finds. What a successful task leaves is not
// signalled, unless it has asked for that through package leftovers. It keeps the
// claims while it uses a GPU, or for two minutes if it has not reached one.
package proc

import (
	"os"
	"time"
)

// A Spec is one attempt at a task.
type Spec struct {
	Token  string // unique to the attempt, and safe as a file name
	Script string // for bash
	// Argv, if set, is the one program that Script runs. It is started without
	// bash where that makes no difference.
	Argv []string
	Dir  string
	Env  []string // the whole environment; of two values for a name, the later counts

	// Output is appended to Log, and errors to ErrLog if that is set. Both are
	// absolute, and their directories are created. Without Log, output is dropped.
	Log, ErrLog string

	Limit time.Duration // how long it may run; 0 for ever
	Grace time.Duration // between TERM and KILL

	// Claims are files with an OFD write lock, named by their absolute paths.
	// They are put back if they vanish, and unlocked and removed at the end.
	Claims []*os.File
	// Markers are the absolute paths of further files to remove at the end, unless their content has changed.
	Markers []string

	// Confirm, if set, is asked whenever the attempt is about to begin later than
	// ConfirmAfter, on a goroutine of the Pool's. If it says no, or the Pool has
	// gone, the attempt is Unbegun.
	Confirm      func() bool
	ConfirmAfter time.Time
}

// A Status says where an attempt stands.
type Status struct {
	Token    string    `json:"-"`
	Phase    Phase     `json:"phase"`
	Reason   string    `json:"reason,omitempty"`    // what the phase and the exit code do not say
	ExitCode *int      `json:"exit_code,omitempty"` // nil if nobody saw one; 128+n for a signal
	Began    time.Time `json:"began,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`
}

// A Phase is a step in an attempt's life.
type Phase string

// The phases. All but the first two are final.
const (
	Pending   Phase = "pending"   // on its way to a supervisor
	Running   Phase = "running"   // it has begun
	Exited    Phase = "exited"    // it ended by itself
	Failed    Phase = "failed"    // it could not start, or ran out of time
	Cancelled Phase = "cancelled" // stopped on request
	Lost      Phase = "lost"      // it may have begun, and is gone with no result
	Unbegun   Phase = "unbegun"   // it never began and never will
)

func (p Phase) final() bool { return p != Pending && p != Running }
