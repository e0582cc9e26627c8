package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

func TestAddDoesNotWaitForARunnerThatSaysWhyItReadsNothing(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork a")
	runner := u.start().says("the queue is empty")
	u.untilLeft("")
	u.must(os.Chmod(u.queue(), 0o666))
	u.add("# now the runner looks")
	runner.says("writable by everyone")

	said := u.prepare("add", "gpuwork", "b").start().exits(0)
	u.contains(said, "its id is not known", "writable by everyone")
	u.equal("it went on waiting", strings.Contains(said, "waiting for its id"), false)
}

func TestAddDoesNotWaitLongForAStoppedRunner(t *testing.T) {
	u := newUser(t, 1)
	runner := u.start().says("running ")
	runner.signal(syscall.SIGSTOP)

	add := u.prepare("add", "gpuwork", "a").start()
	keyed := u.prepare("add", "--key", "k", "gpuwork", "b").start()
	u.contains(add.exits(0), "added to", "is stopped")
	u.contains(keyed.exits(2), "nothing is queued", "is stopped")

	next := u.prepare("add", "gpuwork", "a").start()
	runner.signal(syscall.SIGCONT)
	next.exits(0)
	u.equal("the id", next.stdout.String(), "2\n")
}
