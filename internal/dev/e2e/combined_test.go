package e2e

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestANewListDoesNotRepeatATaskThatGaveWay(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork a 600")
	u.start()
	u.Started("a")
	u.do("pause")
	u.do("requeue", "1")
	u.await(1, "waiting", "it gave way")
	u.Until("the line to leave the file", func() bool { return !strings.Contains(u.read(u.queue()), "gpuwork a") })

	u.write(u.queue(), "gpuwork b\ngpuwork a 600\n")
	u.await(2, "waiting", "paused")
	u.outcomes("waiting", "waiting")
}

func TestAHoldOutlastsAnEditOfTheCommand(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork held 0 100", "gpuwork later #gq name=later")
	u.do("set", "1", "hold=yes")
	u.do("set", "2", "begin=1h")
	u.write(u.queue(), "gpuwork held 0 200\ntrue #gq name=later\ngpuwork other\n")

	u.start()
	u.await(5, "done 0", "")
	u.await(3, "waiting", "on hold")
	u.await(4, "waiting", "its `begin`")
	u.do("set", "3", "hold=no")
	u.await(3, "done 0", "")
}

func TestAHoldOutlastsAnEditOfASweep(t *testing.T) {
	u := newUser(t, 1)
	u.add("for s in 1 2; do gpuwork s$s 0 100; done #gq each")
	u.do("set", "1-2", "hold=yes")
	u.write(u.queue(), "for s in 1 2; do gpuwork s$s 0 200; done #gq each\n")
	u.await(3, "waiting", "on hold")
	u.await(4, "waiting", "on hold")
}

func TestATaskThatIsNoLongerPreemptibleCountsForAllQueues(t *testing.T) {
	u := newUser(t, 3)
	u.add(fillers(1)...)
	u.start("--max-per-user", "1", "--borrow")
	u.Started("p0")
	u.do("set", "1", "preemptible=no")

	other := u.onFile("other.txt")
	other.add("gpuwork firm 600")
	other.start("--max-per-user", "1")
	other.await(1, "waiting", "--max-per-user is 1")
	u.ran("p0")
}

func TestRoomIsMadeOnceForAWaiter(t *testing.T) {
	u := newUser(t, 5)
	u.add(fillers(4)...)
	u.start("--max-per-user", "2", "--borrow")
	u.Started("p3")

	other := u.onFile("other.txt")
	other.add("gpuwork usual 600 #gq gpus=2")
	other.start("--max-per-user", "2")
	u.Started("usual")
	u.await(1, "running", "borrowed")
	u.await(3, "waiting", "")
	u.outcomes("running", "running", "waiting", "waiting")
	u.ran("p0", "p1", "p2", "p3", "usual")
}

func TestLinesThatDoNotAllFitAreNotWritten(t *testing.T) {
	refused := func(u user, script string) {
		u.write("lines", strings.Repeat("gpuwork "+strings.Repeat("a", 1000)+"\n", 2000))
		before := u.read(u.queue())
		u.contains(u.under("bash", "-c", script+`exec "$@" < lines`, "-").prepare("add", "-").start().exits(2), "not queued")
		u.equal("the file's size", len(u.read(u.queue())), len(before))
	}
	t.Run("under ulimit -f", func(t *testing.T) {
		refused(newUser(t, 1), "ulimit -f 1024 && ")
	})
	t.Run("where no room can be set aside", func(t *testing.T) {
		u := newUser(t, 1).onBindfs()
		small := u.path("export/small")
		u.must(os.Mkdir(small, 0o755))
		u.must(unix.Mount("tmpfs", small, "tmpfs", 0, "size=1m,mode=755"))
		t.Cleanup(func() { u.must(unix.Unmount(small, unix.MNT_DETACH)) })
		refused(u.onFile("nfs/small/tasks.txt"), "")
	})
}

func TestNothingIsLeftBehindOnBorrowedGPUs(t *testing.T) {
	u := newUser(t, 3)
	u.write("detach", "setsid gpuwork left 600 & while [ ! -e go ]; do sleep 0.05; done")
	u.add("gpuwork own 600", "bash detach #gq preemptible=yes")
	u.start("--max-per-user", "1", "--borrow")
	left := u.Started("left")
	u.write("go", "")
	u.await(2, "done 0", "")
	u.equal("it still runs", u.alive(left.PID), false)
}

func TestARunnerThatDoesNotBorrowKeepsTheCap(t *testing.T) {
	u := newUser(t, 4)
	u.add(fillers(4)...)
	borrower := u.start("--max-per-user", "1", "--borrow")
	u.Started("p2")
	borrower.kill()

	u.start("--max-per-user", "1")
	u.await(2, "waiting", "no longer borrows")
	u.await(3, "waiting", "no longer borrows")
	u.outcomes("running", "waiting", "waiting", "waiting")
	u.ran("p0", "p1", "p2")
}

func TestPickSaysHowToGetBorrowedGPUs(t *testing.T) {
	u := newUser(t, 3)
	u.add(fillers(2)...)
	u.start("--max-per-user", "1", "--borrow")
	u.await(2, "running", "borrowed")

	ana := u.colleague(5001)
	ana.contains(ana.prepare("pick", "--gpus", "2").start().exits(1), "borrowed", "`gpuqueue run`")
	ana.do("run", "--gpus", "2", "--", "gpuwork", "by-hand")
}

func TestATaskWhoseTimeIsUpIsNotSaidToGoOn(t *testing.T) {
	u := newUser(t, 1)
	u.write("slow", "trap 'echo yes > told' TERM; while [ ! -e go ]; do sleep 0.05; done")
	u.add("bash slow #gq time=1s")
	u.start("--grace", "10m")
	u.Until("the signal", func() bool { return u.read("told") != "" })

	u.contains(u.prepare("set", "1", "time=1h").start().exits(2), "time limit", "retry")
	u.contains(u.prepare("requeue", "1").start().exits(1), "time limit")
	u.write("go", "")
	u.await(1, "failed 0", "timed out")
}
