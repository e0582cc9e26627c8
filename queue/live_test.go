package queue

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gpuqueue/internal/document"
)

const stampPrefix = "# gpuqueue revision "

type memoryStore map[string][]byte

func (m memoryStore) Scan(from, to string, visit func(string, []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		if from <= key && key < to {
			if err := visit(key, m[key]); err != nil {
				return err
			}
		}
	}
	return nil
}

// A liveQueue plays the runner's part on a real file, by a clock of its own.
type liveQueue struct {
	*File
	t interface {
		Helper()
		Logf(string, ...any)
		Fatalf(string, ...any)
	}
	path    string
	store   memoryStore
	config  Config
	network bool
	now     time.Time

	board   []int64  // the waiting tasks, as the Changes have told of them
	ran     []*Task  // the starts that were committed
	removed []string // commands
	notes   []string
}

func (q *liveQueue) must(err error) {
	q.t.Helper()
	if err != nil {
		q.t.Fatalf("%v", err)
	}
}

// open starts a runner, or a guest. Whatever the last one did not commit is gone.
func (q *liveQueue) open() error {
	q.stop()
	at, err := Locate(q.path)
	q.must(err)
	q.must(at.MakeState())
	at.Network, q.config.Dir = q.network, filepath.Dir(q.path)
	if q.File, err = Open(at, q.store, q.config); err != nil {
		return err
	}
	q.board = idsOf(q.Waiting())
	return q.Attach()
}

// stop lets go of what the end of a runner's process would.
func (q *liveQueue) stop() {
	if q.File != nil && q.reader.writes != nil {
		q.reader.writes.inotify.Close()
	}
}

func idsOf(tasks []*Task) (ids []int64) {
	for _, t := range tasks {
		ids = append(ids, t.ID)
	}
	return ids
}

func (q *liveQueue) read() {
	q.t.Helper()
	change, err := q.Read(q.now)
	q.must(err)
	for _, t := range change.Removed {
		q.removed = append(q.removed, t.Command)
	}
	for _, n := range change.Notes {
		q.notes = append(q.notes, fmt.Sprintf("%d: %s", n.Line, n.Text))
	}
	for _, t := range change.Added {
		q.t.Logf("read %q as task %d", t.Command, t.ID)
	}
	for _, t := range change.Removed {
		q.t.Logf("removed task %d", t.ID)
	}
	waiting := idsOf(q.Waiting())
	if !change.Reordered && !slices.Equal(waiting, append(q.board, idsOf(change.Added)...)) {
		q.t.Fatalf("%v waited and %v were added, yet %v wait", q.board, idsOf(change.Added), waiting)
	}
	if next := q.NextRead(); !next.IsZero() && !next.After(q.now) {
		q.t.Fatalf("the next Read is due at once: the runner would spin")
	}
	q.board = waiting
}

func (q *liveQueue) commit() error {
	for key, value := range q.Checkpoint() {
		if q.store[key] = value; value == nil {
			delete(q.store, key)
		}
	}
	q.Committed()
	return nil
}

func (q *liveQueue) pass(d time.Duration) { q.now = q.now.Add(d) }

// absorb reads until any save has come to rest, and leaves the file as it is.
func (q *liveQueue) absorb() {
	q.t.Helper()
	for range 20 {
		q.read()
		if saving, _ := q.Unsettled(); !saving {
			q.must(q.commit())
			return
		}
		q.pass(stillFor)
	}
	q.t.Fatalf("a save never comes to rest")
}

// settle lets the runner catch up and rewrite the file.
func (q *liveQueue) settle() {
	q.t.Helper()
	q.absorb()
	q.pass(stillFor)
	q.absorb()
	for round := 0; !q.NextRewrite().IsZero(); round++ {
		if round == 2 {
			q.t.Fatalf("the file is rewritten again and again")
		}
		draft := q.Draft(q.now)
		q.must(draft.Write())
		q.read()
		q.must(q.Replace(draft, q.now, q.commit))
		q.absorb()
	}
}

func (q *liveQueue) start(t *Task) {
	q.t.Logf("start task %d", t.ID)
	q.Take(t.ID)
	q.must(q.commit())
	q.board = slices.DeleteFunc(q.board, func(id int64) bool { return id == t.ID })
	q.ran = append(q.ran, t)
}

// text returns what the file holds, as an editor loads it.
func (q *liveQueue) text() string {
	data, err := os.ReadFile(q.path)
	q.must(err)
	return string(data)
}

// write writes to an open file, at the time of the queue's clock.
func (q *liveQueue) write(file *os.File, text string) {
	_, err := file.WriteString(text)
	q.pass(time.Millisecond)
	q.must(errors.Join(err, os.Chtimes(fmt.Sprint("/proc/self/fd/", file.Fd()), q.now, q.now)))
}

func (q *liveQueue) writer(path string, flag int) *os.File {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
	q.must(err)
	return file
}

func (q *liveQueue) writeFile(path string, flag int, text string) {
	file := q.writer(path, flag)
	q.write(file, text)
	q.must(file.Close())
}

func (q *liveQueue) append(text string)      { q.writeFile(q.path, os.O_APPEND, text) }
func (q *liveQueue) saveInPlace(text string) { q.writeFile(q.path, os.O_TRUNC, text) }

func (q *liveQueue) saveByRename(text string) {
	q.writeFile(q.path+".new", os.O_TRUNC, text)
	q.must(os.Rename(q.path+".new", q.path))
}

func (q *liveQueue) countCopies() int {
	found, err := os.ReadDir(q.copies.path(""))
	q.must(err)
	return len(found)
}

// checkLines fails unless each waiting task is on the line that it says.
func (q *liveQueue) checkLines() {
	q.t.Helper()
	lines := strings.Split(document.Decode([]byte(q.text()), nil), "\n")
	for _, t := range q.Waiting() {
		word := strings.Fields(t.Command)[0]
		if t.Line > len(lines) || !strings.Contains(lines[t.Line-1], word) {
			q.t.Fatalf("%q is not on line %d of\n%s", t.Command, t.Line, q.text())
		}
	}
}
