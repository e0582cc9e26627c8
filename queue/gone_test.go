package queue

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"gpuqueue/internal/document"
)

// runAll appends lines, and starts them and all that waits.
func (q *liveQueue) runAll(lines string) {
	q.append(lines)
	q.absorb()
	for _, t := range q.Waiting() {
		q.Take(t.ID)
	}
	q.board = nil
	q.settle()
}

// quiet keeps a test with very many tasks from logging each.
type quiet struct{ *testing.T }

func (quiet) Logf(string, ...any) {}

func TestOldStartsAreForgottenAndNeverRepeated(t *testing.T) {
	q := runQueue(t, "q.yaml", "- runs\n")
	q.t = quiet{t}
	q.config.Running = func() map[int64]bool { return map[int64]bool{1: true} }
	q.restart()
	q.runAll("")
	q.append("- old\n")
	q.settle()
	ancient := q.text()
	q.runAll("")
	q.append("- recent\n")
	q.settle()
	stale := q.text()

	numbers := make([]string, 1000)
	for i := range numbers {
		numbers[i] = fmt.Sprint(i)
	}
	q.runAll(fmt.Sprintf("- {run: 'a {m} {n}', matrix: {m: [%s], n: [%s]}}\n", strings.Join(numbers[:document.GoneKept/1000], ","), strings.Join(numbers, ",")))
	gone := 0
	for key, record := range q.store {
		if strings.HasPrefix(key, "queue/gone/") {
			marks, _ := binary.Varint(record)
			gone += int(marks)
		}
	}
	if want := document.GoneKept + len([]string{"runs", "recent"}); gone != want {
		t.Errorf("%d tasks are remembered, want %d", gone, want)
	}

	q.saveByRename(stale + "- typed\n")
	q.wants("typed")

	q.saveByRename(ancient)
	for _, keep := range []bool{false, true, false} {
		q.config.Keep = keep
		q.restart()
		q.fails(q.Hold(), "not known which of its lines have run")
	}

	q.saveByRename("- new\n- runs\n")
	q.wants("new")
}

type countingStore struct {
	Store
	scans int
}

func (c *countingStore) Scan(from, to string, visit func(string, []byte) error) error {
	c.scans++
	return c.Store.Scan(from, to, visit)
}

func TestAnAppendToAKeptFileReadsNoRecords(t *testing.T) {
	q := newQueue(t, "q.txt", "a\n")
	q.config.Keep = true
	q.restart()
	q.startNext(1)
	q.saveInPlace("b\n")
	q.settle()

	store := &countingStore{Store: q.store}
	var err error
	q.File, err = Open(q.Location, store, q.config)
	q.must(err)
	q.must(q.Attach())
	q.append("c\n")
	q.settle()

	store.scans = 0
	q.append("d\n")
	q.wants("b", "c", "d")
	if store.scans > 0 {
		t.Errorf("the store was scanned %d times", store.scans)
	}

	q.append("a\n") // as often as it has started
	q.wants("b", "c", "d")
	q.append("a\n")
	q.wants("b", "c", "d", "a")
}
