package e2e

import (
	"os"
	"strings"
	"testing"
)

// The first release kept an attempt's exit status with its task, and no parameters.
func TestShowAndResultsOfTheFirstRelease(t *testing.T) {
	u := newUser(t, 1)
	u.must(os.Mkdir(u.state(""), 0o700))
	for name, path := range map[string]string{"ledger.db": u.state("ledger.db"), "task_queue.txt": u.queue()} {
		data, err := os.ReadFile("testdata/format1/" + name)
		u.must(err)
		u.write(path, string(data))
	}

	if shown := u.do("show", "broken"); !strings.Contains(shown, "attempt 1 failed: exit status 1") || !strings.Contains(shown, "N=") {
		t.Errorf("its attempt or its set-up is missing:\n%s", shown)
	}
	if table := u.do("results", "--format", "csv"); !strings.Contains(table, "\n1,done") || !strings.Contains(table, "\n2,failed") || strings.Contains(table, "waiting") {
		t.Errorf("the table is:\n%s", table)
	}
}
