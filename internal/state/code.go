package state

import (
	"encoding/json"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
)

// This file is what the queue knows of its tasks' code. Package tracker finds that out.

// snapshotPrefix begins the key of a task's snapshot in the ledger. Its id follows.
const snapshotPrefix = "snapshot/"

// snapshots are those of the tasks with snapshot=yes. A task is held until it has one.
type snapshots struct {
	taken   map[int64]*ledger.Snapshot
	refused map[int64]refusal // not stored: the next owner tries again
	asked   map[int64]*Request
	fresh   []*Request // those that nobody works on yet
}

type refusal struct {
	dir string
	why reason.Reason
}

// A Request asks for a task's snapshot.
type Request struct {
	Task   int64
	Dir    string           // in which its command will run; "" if only the next runner can tell
	Before *ledger.Snapshot // one that was taken for another directory, and stays if the project is the same
}

func (s *store) recallSnapshots() error {
	book := &s.memory.snapshots
	*book = snapshots{taken: map[int64]*ledger.Snapshot{}, refused: map[int64]refusal{}, asked: map[int64]*Request{}}
	shared := map[string]*ledger.Snapshot{} // a sweep's tasks have one
	return s.ledger.Scan(snapshotPrefix, snapshotPrefix+"~", func(key string, value []byte) error {
		if shared[string(value)] == nil {
			snapshot := new(ledger.Snapshot)
			if err := json.Unmarshal(value, snapshot); err != nil {
				return fmt.Errorf("%w (%s: %w)", ledger.ErrDamaged, key, err)
			}
			shared[string(value)] = snapshot
		}
		id, _ := strconv.ParseInt(strings.TrimPrefix(key, snapshotPrefix), 10, 64) // Give has written it
		book.taken[id] = shared[string(value)]
		return nil
	})
}

// workDirOf returns "" for a task that no runner has read, and whose directory depends on the runner's.
func (m *memory) workDirOf(t *Task) string {
	base := m.dirOf(t.ID)
	dir := t.WorkDir(base)
	if base == "" && t.WorkDir("/a/a") != t.WorkDir("/b/b") {
		return ""
	}
	return dir
}

// giveSnapshot follows a change of a task's options. It finds its snapshot, or asks for one.
func (m *memory) giveSnapshot(t *Task) {
	book := &m.snapshots
	board.SetSnapshot(t, nil, nil)
	if !t.Snapshot || t.Def.Problem != "" || m.Cluster || book.asked == nil {
		return
	}

	dir := m.workDirOf(t)
	before := book.taken[t.ID]
	refused := book.refused[t.ID]
	switch {
	case before != nil && (dir == "" || dir == before.Dir):
		board.SetSnapshot(t, before, nil)
	case refused.why != nil && refused.dir == dir:
		board.SetSnapshot(t, nil, refused.why)
	case book.asked[t.ID] == nil || book.asked[t.ID].Dir != dir:
		book.asked[t.ID] = &Request{Task: t.ID, Dir: dir, Before: before}
		book.fresh = append(book.fresh, book.asked[t.ID])
	}
}

// snapshotProblem says why a task cannot have the snapshot that it asks for, or is nil.
func (m *memory) snapshotProblem(t *Task) reason.Reason {
	switch {
	case !t.Snapshot:
		return nil
	case m.Cluster:
		return reason.SnapshotOnCluster{}
	}
	return t.Unfrozen()
}

// taking is the reason of a task whose snapshot has been asked for, and else nil.
func (book *snapshots) taking(t *Task) reason.Reason {
	if t.AwaitsSnapshot() && book.asked[t.ID] != nil {
		return reason.TakingSnapshot{}
	}
	return nil
}

// forgetSnapshot has a task's code taken anew, if it still asks for that.
func (s *store) forgetSnapshot(id int64) {
	book := &s.memory.snapshots
	if book.taken[id] != nil {
		s.batch.Put(fmt.Sprint(snapshotPrefix, id), nil)
	}
	delete(s.unsaved, fmt.Sprint(snapshotPrefix, id))
	delete(book.taken, id)
	delete(book.refused, id)
	delete(book.asked, id)
}

// Code is a queue as package tracker uses it.
type Code struct{ q *Queue }

// CodeOf returns a queue's Code.
func CodeOf(q *Queue) Code { return Code{q} }

// TakeRequests returns the requests that are new, and still stand.
func (c Code) TakeRequests() []*Request {
	book := &c.q.store.memory.snapshots
	fresh := slices.DeleteFunc(book.fresh, func(r *Request) bool {
		if book.asked[r.Task] == r && c.q.Task(r.Task) == nil {
			delete(book.asked, r.Task)
		}
		return book.asked[r.Task] != r
	})
	book.fresh = nil
	return fresh
}

// Asked reports whether a task's snapshot is being taken.
func (c Code) Asked(id int64) bool { return c.q.store.memory.snapshots.asked[id] != nil }

// Awaited reports whether any is.
func (c Code) Awaited() bool { return len(c.q.store.memory.snapshots.asked) > 0 }

// GuessedBase is the directory that the next runner will probably have.
func (c Code) GuessedBase() string { return c.q.config.File.Dir }

// Command is what to type to run gpuqueue on this queue.
func (c Code) Command(args ...string) string { return c.q.config.Command(args...) }

// Give answers a request: with a snapshot, with the reason why there is none, or with neither if only a runner can tell.
func (c Code) Give(r *Request, snapshot *ledger.Snapshot, why reason.Reason) {
	q := c.q
	book := &q.store.memory.snapshots
	if book.asked[r.Task] != r {
		return
	}
	delete(book.asked, r.Task)

	t := q.Task(r.Task)
	switch {
	case why != nil:
		book.refused[r.Task] = refusal{dir: r.Dir, why: why}
		q.stale = true
	case snapshot != nil && t != nil:
		book.taken[r.Task] = snapshot
		q.store.unsaved[fmt.Sprint(snapshotPrefix, r.Task)] = snapshot
		q.store.memory.giveSnapshot(t)
		q.board.UpdateHeld(t)
		q.Replan = true
	}
}

// Newest returns the highest id in use.
func (c Code) Newest() int64 { return c.q.newest }

// TasksAbove yields the unfinished tasks whose ids are above one.
func (c Code) TasksAbove(id int64) iter.Seq[*Task] {
	return c.q.board.Between(id+1, c.q.newest)
}

// SetSource says which code an attempt ran, which may have ended since.
func (c Code) SetSource(id int64, number int, token string, source ledger.Source) {
	if t := c.q.Attempt(token); t != nil {
		board.Row(t).Source = source
		c.q.store.batch.Save(board.Row(t))
		return
	}
	c.q.store.batch.SetSource(id, number, token, source)
}

// Note adds to the warnings of a task that has an attempt under way. They are stored with its end.
func (c Code) Note(t *Task, warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(board.Row(t).Notes, warning) {
			board.Row(t).Notes = append(slices.Clip(board.Row(t).Notes), warning)
		}
	}
}

// InUse returns the snapshots that tasks have, and the code of all attempts that are remembered. All must have been committed.
func (c Code) InUse() (snapshots, attempts []ledger.Source, err error) {
	for _, snapshot := range c.q.store.memory.snapshots.taken {
		snapshots = append(snapshots, snapshot.Source)
	}
	for _, t := range c.q.board.UnderWay() {
		if board.Row(t).InCopy {
			snapshots = append(snapshots, board.Row(t).Source)
		}
		attempts = append(attempts, board.Row(t).Source)
	}

	history, err := c.q.store.ledger.Attempts()
	for _, a := range history {
		attempts = append(attempts, a.Source)
	}
	return snapshots, attempts, err
}
