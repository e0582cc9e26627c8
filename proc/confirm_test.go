package proc

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestOnlyALateStartIsConfirmed(t *testing.T) {
	b := newBench(t)
	for token, deadline := range map[string]time.Time{"late": {}, "in-time": time.Now().Add(time.Hour)} {
		var asked atomic.Bool
		spec := b.spec(token, "true")
		spec.ConfirmAfter = deadline
		spec.Confirm = func() bool {
			asked.Store(true)
			return true
		}
		b.Start(spec)
		b.exits(token, 0)
		b.expect(asked.Load() == (token == "late"), "%s: asked is %v", token, asked.Load())
	}
}

func TestAStartThatIsNotConfirmedIsUnbegun(t *testing.T) {
	for name, confirm := range map[string]func(*Pool) bool{
		"refused":           func(*Pool) bool { return false },
		"the Pool has gone": func(p *Pool) bool { p.Close(); return true },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			spec := b.spec("t", "touch ran")
			spec.Confirm = func() bool { return confirm(b.Pool) }
			b.Start(spec)
			b.until("the attempt to be unbegun", func() bool { return b.adopted("t").Phase == Unbegun })
			b.expect(b.released() && !b.exists("ran"), "it ran, or kept its claim")
		})
	}
}

func TestASupervisorThatDiesWhileItAsksIsReplaced(t *testing.T) {
	b := newBench(t)
	first, _ := readProcess(b.idle[0].pid)
	spec := b.spec("t", "echo ran")
	spec.Confirm = func() bool {
		for first.signal(unix.SIGKILL) {
			time.Sleep(time.Millisecond)
		}
		return true
	}
	b.Start(spec)
	b.exits("t", 0)
	b.expect(b.read("log") == "ran\n", "log %q", b.read("log"))
}

func TestAStoppedSpareHoldsNoStart(t *testing.T) {
	b := newBench(t)
	check(unix.Kill(b.idle[0].pid, unix.SIGSTOP))
	b.Start(b.spec("t", "true"))
	b.exits("t", 0)
}

func TestASupervisorWithoutDescriptorsFailsNoTask(t *testing.T) {
	b := newBench(t)
	b.Start(b.spec("first", "echo $PPID >parent"))
	b.exits("first", 0)
	// The order still arrives, but not all of it can be passed on.
	check(unix.Prlimit(b.process("parent").PID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 11, Max: 11}, nil))
	b.Start(b.spec("t", "echo ran"))
	b.exits("t", 0)
	b.expect(strings.Count(b.read("log"), "ran") == 1, "log %q", b.read("log"))
}
