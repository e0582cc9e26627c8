package e2e

import (
	"strconv"
	"strings"
	"testing"
)

func TestAServerEndsWithAFailedShellOrABatchScript(t *testing.T) {
	u := newUser(t, 1)
	u.write("job.sh", "#!/bin/bash\nsetsid gpuwork second 600 &\necho $! >>pids\ntest -z \"$GPUQUEUE_LEFTOVERS\"\n")
	u.add("gpuwork first 600 & echo $! >>pids; false || exit 4", "sbatch job.sh")
	u.drain(1)
	u.outcomes("failed 4", "done 0")
	for _, word := range strings.Fields(u.read("pids")) {
		pid, err := strconv.Atoi(word)
		u.must(err)
		u.equal("whether the server lives", u.alive(pid), false)
	}
}
