package ledger

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

func TestAReaderSeesEachCommitOfAnOwnerOnTheNetwork(t *testing.T) {
	owner, path := create(t, Options{Network: true})
	reader := must(Open(path, Options{Network: true, ReadOnly: true}))
	defer reader.Close()

	for i := range 4 {
		var b Batch
		b.Put("key", []byte(strconv.Itoa(i)))
		commit(t, owner, &b)
		if got := records(reader, "a", "z"); len(got) != 1 || got[0] != "key="+strconv.Itoa(i) {
			t.Fatalf("after commit %d the reader has %v", i, got)
		}
	}
}

func TestAnOwnerOnTheNetworkWaitsForAReader(t *testing.T) {
	owner, path := create(t, Options{Network: true})
	commit(t, owner, sweep(3))
	reader := must(Open(path, Options{Network: true, ReadOnly: true}))
	defer reader.Close()

	for name, write := range map[string]func() error{"a commit": func() error { return owner.Commit(sweep(5)) }, "compacting": owner.Compact} {
		must(reader.db.Exec("BEGIN; SELECT count(*) FROM tasks"))
		done := make(chan error, 1)
		go func() { done <- write() }()
		select {
		case err := <-done:
			t.Fatalf("%s went ahead of the reader: %v", name, err)
		case <-time.After(200 * time.Millisecond):
		}
		must(reader.db.Exec("COMMIT"))
		must(0, <-done)
	}
}

func TestAnOwnerOnTheNetworkRollsBackACommitThatWasCutShort(t *testing.T) {
	owner, path := create(t, Options{Network: true})
	commit(t, owner, sweep(300))

	// So small a cache makes SQLite write to the file before the commit, and a copy of that is what a crash leaves.
	must(owner.db.Exec("PRAGMA cache_size=1; BEGIN; UPDATE tasks SET state = 'lost', spec = zeroblob(900)"))
	crashed := filepath.Join(t.TempDir(), "ledger.db")
	for _, suffix := range []string{"", "-journal"} {
		must(0, os.WriteFile(crashed+suffix, must(os.ReadFile(path+suffix)), 0o600))
	}

	next := must(Open(crashed, Options{Network: true, Verify: true}))
	defer next.Close()
	tasks := must(next.Tasks(Query{}))
	if len(tasks) != 300 {
		t.Fatalf("%d tasks are left", len(tasks))
	}
	for _, task := range tasks {
		if task.State == "lost" {
			t.Fatalf("task %d has a change that was never committed", task.ID)
		}
	}
}
