package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpuqueue/internal/task"
)

// underSetup returns n tasks, each below one more set-up line than the last.
func underSetup(n int64) *Batch {
	b := sweep(n)
	var chain *task.Setup
	for id := int64(1); id <= n; id++ {
		chain = &task.Setup{Above: chain, Code: fmt.Sprint("export SEED=", id)}
		b.tasks[id].Setup = chain
	}
	return b
}

func countSetups(l *Ledger) (n int) {
	must(0, l.db.QueryRow("SELECT count(*) FROM setups").Scan(&n))
	return n
}

func TestSetupIsStoredOnceAndPrunedWithItsLastTask(t *testing.T) {
	l, _ := create(t, Options{})
	commit(t, l, underSetup(3))
	commit(t, l, underSetup(50)) // the file was read anew
	if got := countSetups(l); got != 50 {
		t.Errorf("%d statements are stored", got)
	}

	var b Batch
	for id := int64(1); id <= 50; id++ {
		if id != 3 {
			b.Delete(id)
		}
	}
	commit(t, l, &b)
	must(0, l.Compact())
	got := must(l.Tasks(Query{WithSpec: true}))[0].Setup.Statements()
	if !slices.Equal(got, []string{"export SEED=1", "export SEED=2", "export SEED=3"}) || countSetups(l) != 3 {
		t.Errorf("the task has %q, and %d statements are stored", got, countSetups(l))
	}
}

func TestATaskIsNeverReadWithPartOfItsSetup(t *testing.T) {
	l, _ := create(t, Options{})
	commit(t, l, underSetup(3))
	must(l.db.Exec("DELETE FROM setups WHERE above = ''"))
	if _, err := l.Tasks(Query{FromID: 3, ToID: 3, WithSpec: true}); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestFormat1IsReadAsItIsAndMigratedByACommit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ledger.db")
	must(0, os.WriteFile(path, must(os.ReadFile("../dev/e2e/testdata/format1/ledger.db")), 0o600))
	content := func(o Options) (format int, all string) {
		l := must(Open(path, o))
		defer l.Close()
		for _, row := range must(l.Tasks(Query{ToID: 2, WithSpec: true})) {
			all += fmt.Sprintln(row.ID, row.State, row.Reason, string(row.Spec), row.Setup)
		}
		return l.format, all + fmt.Sprint(must(l.Attempts()), records(l, "", "~"))
	}
	format, before := content(Options{ReadOnly: true})
	if opened, _ := content(Options{}); format != 1 || opened != 1 {
		t.Fatalf("without a commit the format is %d, then %d", format, opened)
	}

	l := must(Open(path, Options{}))
	b := underSetup(3)
	delete(b.tasks, 1)
	delete(b.tasks, 2)
	commit(t, l, b)
	l.Close()
	if format, after := content(Options{Verify: true}); format != 2 || after != before {
		t.Errorf("format %d has\n%s\nand not\n%s", format, after, before)
	}
}
