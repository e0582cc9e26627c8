package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
)

// fillers are n preemptible tasks that do not end, named p0 and so on.
func fillers(n int) []string {
	_, lines := works("p", n, "600 #gq preemptible=yes")
	return lines
}

// waiters lists how many GPUs each colleague in line wants, by some command's JSON.
func (u user) waiters(command string) string {
	var shown struct{ Waiters []struct{ GPUs int } }
	u.must(json.Unmarshal([]byte(u.do(command, "--json")), &shown))
	return fmt.Sprint(shown.Waiters)
}

func TestFreedGPUsWaitForTheTaskThatTheyWereFreedFor(t *testing.T) {
	u := newUser(t, 3)
	u.write("slow", "trap '' TERM; gpuwork slow 600 & while [ ! -e go ]; do sleep 0.05; done; kill -9 $!")
	u.add("gpuwork first 600", "gpuwork big 600 #gq gpus=3", "gpuwork quick 600 #gq preemptible=yes", "bash slow #gq preemptible=yes", "gpuwork spare 600 #gq preemptible=yes")
	u.start()
	u.Started("quick")
	u.Started("slow")
	u.Finish("first")

	u.await(3, "waiting", "task 2 needs the room")
	u.await(2, "waiting", "being stopped")
	u.await(5, "waiting", "held for task 2")
	u.write("go", "")
	u.Started("big")
	u.ran("big", "first", "quick", "slow")
}

func TestBumpNow(t *testing.T) {
	u := newUser(t, 3)
	u.add("gpuwork filler 600 #gq preemptible=yes", "gpuwork old 600", "gpuwork young 600", "gpuwork urgent 600 #gq gpus=2", "gpuwork later #gq after=2")
	u.contains(u.prepare("bump", "--now", "4").start().exits(2), "no runner is up")
	u.start()
	u.Started("young")

	u.contains(u.prepare("bump", "--now", "5").start().exits(1), "stopped nothing", "waits for task 2")
	u.contains(u.prepare("bump", "--now", "4").start().exits(0), "bumped task 4", "task 1 gives way", "task 3 gives way")
	u.Started("urgent")
	u.outcomes("waiting", "running", "waiting", "running", "waiting")
}

func TestAPreemptibleTaskGivesWayToRun(t *testing.T) {
	u := newUser(t, 2).with("GPUQUEUE_LEAVE_FREE=1")
	u.add(fillers(1)...)
	u.start()
	u.Started("p0")
	u.do("run", "--", "gpuwork", "by-hand")
	u.Until("the task to come back", func() bool { return len(u.Runs()) == 3 })
}

func TestAPausedRunnerGivesBorrowedGPUsBack(t *testing.T) {
	u := newUser(t, 3)
	ana := u.colleague(5001)
	u.add(fillers(3)...)
	u.start("--max-per-user", "1", "--borrow", "--leave-free", "0", "--interval", "1h")
	u.equal("the code", u.await(3, "running", "borrowed").Code, "borrowed")
	u.contains(u.do("gpus"), "task 3 borrowed")
	u.do("pause")

	ana.add("gpuwork a 600", "gpuwork b 600", "gpuwork c 600 #gq gpus=3")
	ana.start()
	u.Started("a")
	u.Started("b")
	u.outcomes("running", "waiting", "waiting")
	u.Until("the colleague to show", func() bool { return u.waiters("status") == "[{3}]" })
	u.equal("the waiters of gpus", u.waiters("gpus"), "[{3}]")
	u.contains(u.do("status"), "in line: ", "for 3 GPUs")
}

func TestBorrowedTasksLeaveTheCapToOthers(t *testing.T) {
	u := newUser(t, 3)
	u.add(fillers(3)...)
	u.start("--max-per-user", "1", "--borrow")
	u.await(2, "running", "borrowed")
	u.await(3, "waiting", "--borrow leaves 1 idle")

	other := u.onFile("other.txt")
	other.add("gpuwork firm 600")
	other.start("--max-per-user", "1")
	u.Started("firm")
	u.await(1, "running", "borrowed")
	u.await(2, "waiting", "--leave-free keeps 1 GPU idle")

	u.Finish("firm")
	u.await(2, "running", "borrowed")
	u.equal("the reason of the oldest", u.tasks()[0].Reason, "")
}
