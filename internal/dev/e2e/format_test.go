package e2e

import (
	"os"
	"testing"
)

// The files in testdata/format1 were written by the first release, and must never be made anew.
// loaded.txt is what an editor had loaded before the first two tasks ran.
func TestAQueueOfFormat1Opens(t *testing.T) {
	u := newUser(t, 1)
	stored := func(name string) string {
		data, err := os.ReadFile("testdata/format1/" + name)
		u.must(err)
		return string(data)
	}
	u.must(os.Mkdir(u.state(""), 0o700))
	u.write(u.state("ledger.db"), stored("ledger.db"))
	u.write(u.queue(), stored("task_queue.txt"))
	u.outcomes("done 0", "failed 1", "waiting")

	// The stale save is still recognised, and the stored task can still be queued again.
	u.write(u.queue(), stored("loaded.txt")+"true #gq name=gate\n")
	u.do("retry", "broken")
	tasks := u.outcomes("done 0", "waiting", "waiting", "waiting")
	u.equal("the retried command", tasks[1].Command, "false $N")
}
