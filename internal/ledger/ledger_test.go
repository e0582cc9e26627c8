package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func create(t *testing.T, o Options) (*Ledger, string) {
	path := filepath.Join(t.TempDir(), "a ledger?#%.db")
	l := must(Open(path, o))
	t.Cleanup(func() { l.Close() })
	return l, path
}

func commit(t *testing.T, l *Ledger, b *Batch) {
	t.Helper()
	if err := l.Commit(b); err != nil || !b.Empty() {
		t.Fatalf("commit: %v, leaving %+v", err, b)
	}
}

func records(l *Ledger, from, to string) (found []string) {
	must(0, l.Scan(from, to, func(key string, value []byte) error {
		found = append(found, key+"="+string(value))
		return nil
	}))
	return found
}

// sweep holds n tasks, of which every third has failed, in batches of four under one name.
func sweep(n int64) *Batch {
	var b Batch
	for id := int64(1); id <= n; id++ {
		task := &Task{ID: id, Run: 1 + id%2, State: "done", Name: "sweep", Batch: (id + 3) / 4, Command: fmt.Sprint("train --seed ", id), Ended: time.Unix(id, 0), Spec: make([]byte, 200)}
		if id%3 == 0 {
			task.State = "failed"
		}
		b.Save(task)
	}
	return &b
}

func TestRoundTrip(t *testing.T) {
	l, path := create(t, Options{})
	code := 137
	task := &Task{ID: 7, Run: 2, State: "failed", Name: "训练", Batch: 3, Command: "echo 'a\nb' \xff", Started: time.Unix(5, 6), Cause: 4,
		Details: Details{LastAttempt: LastAttempt{ExitCode: &code, GPUs: []int{0, 3}}, Below: -9}, Spec: []byte("{}")}
	attempt := Attempt{Task: 7, Number: 1, State: "lost", GPUs: []int{3}, Count: 1, Started: time.Unix(1, 2), Ended: time.Unix(3, 4),
		Facts: Facts{Host: "node7", Models: []string{"A100"}, ExitCode: &code, ReasonCode: "rebooted", Reason: "why", PeakVRAM: 5}}
	b := sweep(1)
	b.Save(task)
	b.AddAttempt(attempt)
	b.AddAttempt(Attempt{Task: 1, Number: 1})
	for key, value := range map[string]string{"a": "\x00", "b": "", "c": "gone", "d": "beyond"} {
		b.Put(key, []byte(value))
	}
	commit(t, l, b)
	b.Delete(1)
	b.Put("c", nil)
	commit(t, l, b)

	reader := must(Open(path, Options{ReadOnly: true, Verify: true}))
	defer reader.Close()
	if got := must(reader.Tasks(Query{WithSpec: true})); !reflect.DeepEqual(got, []*Task{task}) {
		t.Errorf("got %+v", got[0])
	}
	if got := must(reader.Attempts()); !reflect.DeepEqual(got, []Attempt{attempt}) {
		t.Errorf("got %+v", got)
	}
	if got, names := records(reader, "a", "d"), must(reader.Names()); !slices.Equal(got, []string{"a=\x00", "b="}) || !slices.Equal(names, []string{task.Name}) {
		t.Errorf("got %q and %q", got, names)
	}
	if reader.Commit(sweep(1)) == nil {
		t.Error("a reader could write")
	}
}

func TestQueriesAndOverlaysAgree(t *testing.T) {
	l, _ := create(t, Options{})
	commit(t, l, sweep(10))
	ids := func(tasks []*Task) (ids []int64) {
		for _, task := range tasks {
			ids = append(ids, task.ID)
		}
		return ids
	}
	for want, q := range map[string]Query{
		"[2 3 4]": {FromID: 2, ToID: 4},
		"[3 9]":   {States: []string{"failed", "lost"}, Run: 2},
		"[1 10]":  {Contains: "seed 1"},
		"[]":      {Name: "other"},
		"[4 5]":   {EndedSince: time.Unix(4, 0), EndedBefore: time.Unix(6, 0)},
		"[9 10]":  {Name: "sweep", LastBatch: true},
		"[9 6]":   {States: []string{"failed"}, Latest: 2},
	} {
		stored := must(l.Tasks(q))
		if got := fmt.Sprint(ids(stored)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if got := slices.Sorted(slices.Values(ids(sweep(10).Overlay(q, stored)))); fmt.Sprint(got) != want && !q.LastBatch && q.Latest == 0 {
			t.Errorf("the overlay has %v, want %s", got, want)
		}
	}
}

// The cost of a status, of a start-up and of a dependency must not grow with the history.
func TestEverydayQueriesUseAnIndex(t *testing.T) {
	l, _ := create(t, Options{})
	ended := []string{"done", "failed"}
	for want, q := range map[string]Query{
		"tasks_by_state (state=?)":             {States: []string{"done"}, Latest: 10},
		"INDEX tasks_by_state (state=?)":       {States: []string{"waiting", "running"}, WithSpec: true},
		"tasks_by_state (state=? AND ended>?)": {States: ended, Contains: "x", EndedSince: time.Now()},
		"PRIMARY KEY (rowid>? AND rowid<?)":    {States: ended, FromID: 1, ToID: 2},
		"tasks_by_name (name=? AND batch=?)":   {States: ended, Name: "a", LastBatch: true},
	} {
		statement, args := l.statement(q)
		rows, plan := must(l.db.Query("EXPLAIN QUERY PLAN "+statement, args...)), ""
		for rows.Next() {
			var step string
			must(0, rows.Scan(new(int), new(int), new(int), &step))
			plan += step + "\n"
		}
		must(0, rows.Err())
		if !strings.Contains(plan, want) || strings.Contains(plan, "SCAN") || q.Latest > 0 && strings.Contains(plan, "TEMP B-TREE") {
			t.Errorf("want %s, got:\n%s", want, plan)
		}
	}
}

func TestAFailedCommitChangesNothingAndCanBeRepeated(t *testing.T) {
	for _, o := range []Options{{}, {Network: true}} {
		l, _ := create(t, o)
		must(l.db.Exec("PRAGMA max_page_count=10"))
		b := sweep(1000)
		b.Put("key", []byte("value"))
		if err := l.Commit(b); err == nil || errors.Is(err, ErrDamaged) || len(must(l.Tasks(Query{})))+len(records(l, "a", "z")) != 0 {
			t.Fatalf("got %v, and some of the batch", err)
		}
		must(l.db.Exec("PRAGMA max_page_count=100000"))
		commit(t, l, b)
		if len(must(l.Tasks(Query{}))) != 1000 || len(records(l, "a", "z")) != 1 {
			t.Error("the second commit lost something")
		}
	}
}

func TestDamageIsReportedAndKept(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"header": func(data []byte) []byte { return append([]byte("not a database at all"), data[21:]...) },
		"cut":    func(data []byte) []byte { return data[:len(data)/2] },
		"pages":  func(data []byte) []byte { clear(data[len(data)/2:]); return data },
	} {
		l, path := create(t, Options{})
		commit(t, l, sweep(500))
		l.Close()
		data := damage(must(os.ReadFile(path)))
		must(0, os.WriteFile(path, data, 0o600))
		if _, err := Open(path, Options{Verify: true}); !errors.Is(err, ErrDamaged) || !bytes.Equal(must(os.ReadFile(path)), data) {
			t.Errorf("%s: got %v, or a changed file", name, err)
		}
	}
	l, _ := create(t, Options{})
	commit(t, l, sweep(1))
	must(l.db.Exec("UPDATE tasks SET details = '{'"))
	if _, err := l.Tasks(Query{}); !errors.Is(err, ErrDamaged) {
		t.Errorf("a row: got %v", err)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	l, path := create(t, Options{})
	must(l.db.Exec(fmt.Sprint("PRAGMA user_version=", version+1)))
	l.Close()
	if _, err := Open(path, Options{}); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "newer gpuqueue") {
		t.Errorf("got %v", err)
	}
}

func TestNoWALOnANetworkFileSystem(t *testing.T) {
	l, path := create(t, Options{})
	hasWAL := func() bool {
		commit(t, l, sweep(1))
		_, wal := os.Stat(path + "-wal")
		_, index := os.Stat(path + "-shm")
		return wal == nil || index == nil
	}
	if !hasWAL() {
		t.Error("a local ledger has none")
	}
	l.Close()
	l = must(Open(path, Options{Network: true}))
	defer l.Close()
	if hasWAL() {
		t.Error("a ledger that has moved to the network keeps it")
	}
}

func TestCompactGivesRoomBack(t *testing.T) {
	l, path := create(t, Options{})
	b := sweep(2000)
	commit(t, l, b)
	for id := range int64(2000) {
		b.Delete(id + 1)
	}
	commit(t, l, b)
	must(0, l.Compact())
	if size := must(os.Stat(path)).Size() + must(os.Stat(path+"-wal")).Size(); size > 64<<10 {
		t.Errorf("an empty ledger takes %d bytes", size)
	}
}
