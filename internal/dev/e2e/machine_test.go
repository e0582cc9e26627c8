package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpuqueue/internal/dev/testgpu"
)

func TestAFaultyCardStopsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	for name, set := range map[string]func(u user, faulty bool){
		"hangs":   func(u user, faulty bool) { u.SetGPU(1, func(g *testgpu.GPU) { g.Hang = faulty }) },
		"is lost": func(u user, faulty bool) { u.SetGPU(1, func(g *testgpu.GPU) { g.Lost = faulty }) },
		"vanishes": func(u user, faulty bool) {
			if faulty {
				u.RemoveGPU()
			} else {
				u.SetGPU(1, func(*testgpu.GPU) {})
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 2)
			runner := u.start().says("on 2 GPUs")
			set(u, true)
			u.add("gpuwork a 600", "gpuwork b")
			u.equal("a's GPUs", u.Started("a").GPUs(), []string{"0"})
			runner.says("GPU 1 is")
			u.await(2, "waiting", "needs 1 GPU")
			set(u, false)
			u.equal("b's GPUs", u.Started("b").GPUs(), []string{"1"})
		})
	}
}

func TestACardThatAppearsIsUsed(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork a 600", "gpuwork pair #gq gpus=2", "gpuwork b")
	u.start()
	u.await(2, "invalid", "")
	u.SetGPU(1, func(*testgpu.GPU) {})
	u.await(2, "waiting", "")
	u.Finish("a")
	u.equal("the pair's devices", u.Started("pair").Devices, "0,1")
	u.Started("b")
	u.unshared()
}

func TestADriverThatFailsAndRecovers(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork a 600")
	runner := u.start()
	u.Started("a")
	u.BreakDriver(true)
	runner.says("mismatch")
	u.add("gpuwork b", "gpuwork cpu #gq gpus=0")
	u.Finish("a")
	u.await(1, "done 0", "")
	u.await(2, "waiting", "driver")
	u.await(3, "done 0", "")
	u.contains(u.onFile("other.txt").start().exits(2), "mismatch")
	u.BreakDriver(false)
	u.await(2, "done 0", "")
}

func TestJunkInTheLockDirectory(t *testing.T) {
	u := newUser(t, 1)
	u.write("precious", "keep")
	junk := func(suffix string) string { return filepath.Join(u.Locks, testgpu.UUID(0)+"."+suffix) }
	for _, kind := range []string{".claim", ".wait", ".last"} {
		u.must(errors.Join(
			os.WriteFile(junk("garbage"+kind), []byte("\x00\xff{"), 0o644), os.WriteFile(junk("empty"+kind), nil, 0),
			os.WriteFile(junk("dead"+kind), []byte(`{"v":1,"need":1}`), 0o644), os.Mkdir(junk("dir"+kind), 0o755),
			syscall.Mkfifo(junk("fifo"+kind), 0o666), os.Symlink(u.path("precious"), junk("link"+kind)),
			os.Symlink(junk("loop"+kind), junk("loop"+kind))))
	}
	u.add("gpuwork a", "gpuwork b")
	u.drain(0)
	u.ran("a", "b")
	u.equal("the link's target", u.read("precious"), "keep")
}

func TestAClaimThatVanishesIsPutBack(t *testing.T) {
	u := newUser(t, 1).with("GPUWORK_UTIL=0")
	u.add("gpuwork a 600 0") // only its claim shows it
	runner := u.start()
	u.Started("a")
	runner.kill()
	u.must(os.RemoveAll(u.Locks))
	u.Until("the claim to return", func() bool {
		claims, _ := filepath.Glob(u.Locks + "/*.claim")
		return len(claims) == 1 && u.read(claims[0]) != ""
	})
	other := u.onFile("other.txt")
	other.add("gpuwork b")
	runner = other.start("--exit-when-empty")
	other.await(1, "waiting", "running your tasks")
	u.Finish("a")
	runner.exits(0)
	u.ran("a", "b")
	u.unshared()
}

func TestStubbornDescendantsAreStopped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		option, outcome string
		end             func(u user)
	}{
		"cancel":     {"", "cancelled 143", func(u user) { u.do("cancel", "1") }},
		"time limit": {" #gq time=3s", "failed 143", func(user) {}},
		"failure":    {"", "failed 7", func(u user) { u.Finish("main") }},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 1)
			u.write("train.sh", "(trap '' TERM; setsid gpuwork stubborn 600 &)\nexec gpuwork main 600 100 0 7\n")
			u.add("bash train.sh"+c.option, "gpuwork next")
			u.start("--grace", "300ms")
			stubborn := u.Started("stubborn")
			u.Started("main")
			c.end(u)
			u.Started("next")
			u.equal("the stubborn process lives", u.alive(stubborn.PID), false)
			u.await(1, c.outcome, "")
		})
	}
}

func TestLeftoversOfASuccessKeepTheGPU(t *testing.T) {
	u := newUser(t, 1)
	u.write("launch.sh", "setsid gpuwork server 600 20000 1 &\n") // a second passes before the driver sees it
	u.add("bash launch.sh", "gpuwork next")
	u.start()
	first := u.await(1, "done 0", "")
	u.Until("the server to reach its GPU", func() bool { return strings.Contains(u.read(first.Log), "working") })
	u.await(2, "waiting", "needs 1 GPU")
	u.Finish("server")
	u.await(2, "done 0", "")
	u.unshared()
}

func TestPauseAfterQuickFailures(t *testing.T) {
	u := newUser(t, 1)
	_, lines := works("bad", 4, "0 100 0 1")
	u.add(lines...)
	runner := u.start("--pause-after", "2", "--on-event", `echo paused >>events`, "--notify-on", "paused").says("paused after 2")
	u.await(3, "waiting", "paused")
	u.untilLeft(lines[2] + "\n" + lines[3] + "\n")
	u.Until("the notification", func() bool { return u.read("events") == "paused\n" })
	u.ran("bad0", "bad1")
	u.must(u.Command("sed", "-i", "s/bad/good/; s/0 1$/0 0/", u.queue()).Run())
	runner.says("the queue is empty")
	u.ran("bad0", "bad1", "good2", "good3")
}
