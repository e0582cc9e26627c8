package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// parentOf returns a process's parent, which for a task is its supervisor.
func (u user) parentOf(pid int) int {
	u.t.Helper()
	stat := u.read(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	parent, err := strconv.Atoi(fields[1])
	u.must(err)
	return parent
}

func TestATaskOfAnotherHostIsCancelledThroughItsRecord(t *testing.T) {
	for _, asker := range []string{"runner", "command"} {
		t.Run(asker, func(t *testing.T) {
			u := newUser(t, 1)
			u.add("gpuwork there 600 #gq retries=1")
			runner := u.start()
			there := u.Started("there")
			runner.kill()
			u.alterAttempts("host", "node7")
			if asker == "runner" {
				u.start().says("runs on node7")
			}

			u.do("cancel", "1")
			u.await(1, "cancelled 143", "")
			u.equal("it still runs", u.alive(there.PID), false)
			u.ran("there")
		})
	}
}
