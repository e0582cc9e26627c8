package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

func TestParallelAddsPrintTheirOwnIDs(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(user) user{
		"no file yet": func(u user) user { return u },
		"a runner": func(u user) user {
			u.start().says("running ")
			return u
		},
		"YAML": func(u user) user { return u.onFile("tasks.yaml") },
		"a runner on another host": func(u user) user {
			u = u.onBindfs()
			u.onNode7().start().says("running ")
			return u
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := setUp(newUser(t, 1))
			var adds []*process
			for i := range 6 {
				adds = append(adds, u.prepare("add", "--name", fmt.Sprint("seed", i), "true").start())
			}
			for i, add := range adds {
				add.exits(0)
				id := strings.TrimSpace(add.stdout.String())
				u.contains(u.do("status", "--json", id), strconv.Quote(fmt.Sprint("seed", i)))
			}
		})
	}
}

func TestAnAddThatFailsLeavesNothingThatRuns(t *testing.T) {
	const long = "results/a-name-that-does-not-fit-in-what-is-left"
	drains := func(u user) {
		u.add("gpuwork next")
		u.drain(0)
		u.ran("next")
	}
	t.Run("a full disk", func(t *testing.T) {
		u := newUser(t, 1).onSmallDisk()
		u.add(strings.Repeat("#", 4069)) // 26 bytes are left in its block
		u.tasks()
		free := u.fillDisk()
		u.contains(u.prepare("add", "gpuwork", long).start().exits(2), "no space", "not queued")
		free()
		drains(u)
	})
	t.Run("a write that is cut short", func(t *testing.T) {
		u := newUser(t, 1)
		u.add(strings.Repeat("#", 1<<20-20))
		u.contains(u.under("bash", "-c", `ulimit -f 1024 && exec "$@"`, "-").prepare("add", "gpuwork", long).start().exits(2), "not queued")
		drains(u)
	})
}

func TestSetupBetweenTasksIsStoredOnce(t *testing.T) {
	u := newUser(t, 1)
	for i := range 500 {
		u.add(fmt.Sprint("export SEED=", i), "gpuwork seed$SEED")
	}
	u.do("cancel", "--all")
	if size := len(u.read(u.state("ledger.db"))); size > 1<<20 {
		t.Errorf("the ledger takes %d KiB", size>>10)
	}
	u.write(u.queue(), "")
	u.do("prune", "1-249")
	u.do("retry", "250")
	u.drain(0)
	u.ran("seed249")
}
