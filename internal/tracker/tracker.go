// Package tracker does for a queue's owner what concerns its tasks' code, none of it on the loop.
//
// It has three jobs: to take the snapshots that tasks wait for (take.go), to work out which code the
// other attempts ran (sources.go), and to see that a working copy's outputs are in the project before
// its attempt ends (attempts.go). Each works on another goroutine, and posts a function that gives
// the result to the queue. [Tracker.Collect] runs those on the owner's goroutine, which alone may call any method.
package tracker

import (
	"os"
	"slices"
	"sync"
	"time"

	"gpuqueue/internal/git"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/snapshot"
	"gpuqueue/internal/state"
	"gpuqueue/internal/wake"
	"gpuqueue/internal/workcopy"
	"gpuqueue/queue"
)

// A Tracker serves one open queue.
type Tracker struct {
	queue    *state.Queue
	code     state.Code
	narrator *narrator.Narrator
	own      snapshot.Own
	mail     *mailbox

	takes   takes
	sources *sources        // nil for a guest
	ending  map[string]bool // the tokens of the attempts whose copies are being looked at
	pruning pruning
	waiters []waiter
}

// pruning says where the removal of unused code stands. Nothing is stored meanwhile.
type pruning uint8

const (
	noPruning pruning = iota
	pruningDue
	pruningUnderWay
)

// A mailbox carries results to the owner's goroutine.
type mailbox struct {
	mu      sync.Mutex
	results []func(now time.Time)
	news    chan struct{}
}

func (m *mailbox) post(result func(now time.Time)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.results = append(m.results, result)
	wake.Up(m.news)
}

func (m *mailbox) take() []func(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	results := m.results
	m.results = nil
	return results
}

// ForGuest returns a tracker for a command that owns the queue for a moment.
func ForGuest(q *state.Queue, n *narrator.Narrator, at queue.Location) *Tracker {
	own := snapshot.Own{StateDir: at.State, Paths: []string{at.Path}}
	return &Tracker{queue: q, code: state.CodeOf(q), narrator: n, own: own, mail: &mailbox{news: make(chan struct{}, 1)}, ending: map[string]bool{}}
}

// ForRunner takes --log-dir, or "". It begins to collect the working copies that no attempt uses.
func ForRunner(q *state.Queue, n *narrator.Narrator, at queue.Location, logDir string) *Tracker {
	t := ForGuest(q, n, at)
	if logDir != "" {
		t.own.LogDir = git.Physical(logDir)
	}
	for _, fd := range []string{"1", "2"} {
		if log, err := os.Readlink("/proc/self/fd/" + fd); err == nil {
			t.own.Paths = append(t.own.Paths, log)
		}
	}
	t.sources = newSources(t)
	t.sweep()
	return t
}

// News is signalled when Collect or Tend has something to do.
func (t *Tracker) News() <-chan struct{} { return t.mail.news }

// Collect gives the queue the results so far. It follows a read of the file, and comes before any start.
func (t *Tracker) Collect(now time.Time) {
	for _, result := range t.mail.take() {
		result(now)
	}
	if t.sources != nil {
		t.sources.noteArrival()
	}
}

// Tend begins the work that is due. It follows a step's starts and its commit.
func (t *Tracker) Tend(now time.Time) {
	t.takes.waiting = append(t.takes.waiting, t.code.TakeRequests()...)
	if t.sources != nil {
		t.sources.noteNews()
	}

	if t.pruning == pruningDue && !t.takes.underWay && !t.sources.underWay() {
		t.beginPruning()
	}
	if t.pruning != pruningUnderWay {
		t.beginTakes()
		t.sources.begin(now)
	}
	t.waiters = slices.DeleteFunc(t.waiters, waiter.released)
}

func (t *Tracker) busy() bool {
	return t.code.Awaited() || len(t.ending) > 0 || t.pruning != noPruning || t.sources.busy()
}

// Finish waits until no work is left, or for as long as patience. The caller commits what has come of it.
func (t *Tracker) Finish(patience time.Duration) {
	over := time.After(patience)
	for {
		t.sources.hurry()
		t.Collect(time.Now())
		t.Tend(time.Now())
		if !t.busy() {
			return
		}
		select {
		case <-t.mail.news:
		case <-over:
			return
		}
	}
}

// A waiter is a command whose answer will soon be out of date.
type waiter struct {
	pending func() bool
	settled chan struct{}
}

func (w waiter) released() bool {
	if w.pending() {
		return false
	}
	close(w.settled)
	return true
}

// Settled returns a channel that is closed once some tasks have their snapshots, a prune is over and, with
// sources set, the code of those that have ended is worked out. It returns nil if there is nothing to wait for.
func (t *Tracker) Settled(ids []int64, sources bool) <-chan struct{} {
	ids = slices.DeleteFunc(ids, func(id int64) bool {
		return !t.code.Asked(id) && (!sources || t.queue.Task(id) != nil || !t.sources.lacks(id))
	})
	if len(ids) == 0 && t.pruning == noPruning {
		return nil
	}

	isPending := func(id int64) bool { return t.code.Asked(id) || t.sources.lacks(id) }
	w := waiter{settled: make(chan struct{})}
	w.pending = func() bool { return t.pruning != noPruning || slices.ContainsFunc(ids, isPending) }
	t.waiters = append(t.waiters, w)
	t.sources.hurry()
	wake.Up(t.mail.news)
	return w.settled
}

// Prune drops the stored code that no task needs any more, soon after the next commit. It deletes no output.
func (t *Tracker) Prune() {
	t.pruning = max(t.pruning, pruningDue)
	t.sweep()
}

func (t *Tracker) beginPruning() {
	t.pruning = noPruning
	if t.queue.Commit() != nil {
		return // the ledger may still name what memory has dropped
	}
	snapshots, attempts, err := t.code.InUse()
	if err != nil {
		return
	}

	t.pruning = pruningUnderWay
	stateDir := t.own.StateDir
	go func() {
		err := snapshot.Prune(stateDir, snapshots, attempts)
		if err == nil {
			err = workcopy.Prune(stateDir)
		}
		t.mail.post(func(time.Time) {
			t.pruning = noPruning
			if err != nil {
				t.narrator.Warnf("stored code that no task needs stays for now: %v", err)
			}
		})
	}()
}
