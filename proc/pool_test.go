package proc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestSupervisorsAreReusedAndLeaveWithThePool(t *testing.T) {
	b := newBench(t)
	var supervisor identity
	for i := range 3 {
		b.Start(b.spec(fmt.Sprint(i), "echo $PPID >parent; kill -TERM $PPID; kill -INT $PPID; kill -HUP $PPID; ls /proc/$$/fd >fds"+fmt.Sprint(i)))
		b.exits(fmt.Sprint(i), 0)
		b.expect(i == 0 || b.process("parent") == supervisor, "task %d had a new supervisor", i)
		supervisor = b.process("parent")
	}
	b.expect(b.read("fds2") == b.read("fds0"), "descriptors leak: %q, then %q", b.read("fds0"), b.read("fds2"))
	b.Close()
	b.until("the supervisors to exit", func() bool { return len(b.processes()) == 0 })
}

func TestSurplusSupervisorsLeave(t *testing.T) {
	b := newBench(t)
	for i := range 4 {
		b.Start(b.spec(fmt.Sprint(i), gate))
	}
	b.write("go", "")
	for i := range 4 {
		b.exits(fmt.Sprint(i), 0)
	}
	b.mu.Lock()
	for _, l := range b.idle {
		l.since = l.since.Add(-surplusAge)
	}
	b.tidyLater()
	b.mu.Unlock()
	b.until("one to be left", func() bool { return len(b.processes()) == 1 })
}

func TestForgetAndCloseUndoAReservation(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.expect(b.adopted("t").Phase == Pending && b.claimed(), "a reserved attempt is not pending")
	b.expect(b.Reserve("t", nil, nil) != nil && b.Reserve("../t", nil, nil) != nil, "a bad token was reserved")
	b.Forget("t")
	b.expect(b.released() && !b.exists("results/t"), "Forget left something")

	check(os.Remove(b.file("link")))
	b.reserveClaim()
	b.Close()
	b.expect(b.released() && b.adopted("t").Phase == Unbegun, "Close left something")
}

func TestAStopBeforeTheStartWins(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	check(must(NewPool(b.file("results"), false, nil)).Stop("t"))
	b.Start(b.spec("t", "touch ran"))
	s := b.reaches("t", Cancelled)
	b.expect(s.ExitCode == nil && s.Began.IsZero() && !b.exists("ran") && b.released(), "it ran: %+v", s)
}

func TestATaskOutlivesAKilledRunner(t *testing.T) {
	b := newBench(t)
	runner := b.command("runner", self, "echo $$ >pid; "+gate+"exit 7")
	r, w, err := os.Pipe()
	check(err)
	runner.Stdout = w
	runner.Stderr = w
	runner.ExtraFiles = []*os.File{w, w, w}
	runner.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	check(runner.Start())
	w.Close()
	task := b.process("pid")
	check(unix.Kill(-runner.Process.Pid, unix.SIGKILL))
	_ = runner.Wait()
	check(r.SetReadDeadline(time.Now().Add(patience)))
	_, err = io.ReadAll(r)
	b.expect(err == nil, "the runner's pipe is still held: %v", err)
	b.expect(task.alive() && b.adopted("t").Phase == Running, "the task went with the runner")

	b.Adopt("t")
	b.reaches("t", Running)
	b.write("go", "")
	b.exits("t", 7)
	b.Close()
	b.until("the supervisors to exit", func() bool { return len(b.processes()) == 0 })
	b.expect(*b.adopted("t").ExitCode == 7, "the result was not kept")
}

func TestNoSignalIsInheritedIgnoredOrBlocked(t *testing.T) {
	b := newBench(t)
	if exec.Command("env", "--block-signal", "true").Run() != nil {
		t.Skip("needs env from coreutils 8.31 or later")
	}
	runner := b.command("runner", "env", "--ignore-signal", "--block-signal", self, "grep -E 'Sig(Ign|Blk)' /proc/self/status; echo $$ >pid")
	check(runner.Start())
	b.process("pid")
	check(runner.Process.Kill())
	_ = runner.Wait()
	b.expect(b.read("log") == "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n", "%s", b.read("log"))
}

func TestTheBinaryMayBeDeleted(t *testing.T) {
	b := newBench(t)
	must(exec.Command("cp", self, b.file("binary")).Output())
	runner := b.command("runner", b.file("binary"), "echo ran")
	runner.Env = append(runner.Env, "TOKENS=a b c")
	input := must(runner.StdinPipe())
	check(runner.Start())
	check(os.Remove(b.file("binary")))
	input.Close()
	b.until("three tasks", func() bool { return b.read("log") == "ran\nran\nran\n" })
	check(runner.Process.Kill())
	_ = runner.Wait()
}

func TestStopWithNoRunner(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", stubborn+"sleep 60"))
	left := b.process("stubborn")
	b.reopen(false)
	b.expect(b.claimed(), "the claim went with the Pool")
	check(b.Stop("t"))
	b.reopen(false)
	b.Adopt("t")
	b.reaches("t", Cancelled)
	b.until("all to end", func() bool { return !left.alive() && b.released() })
}

func TestAKilledSupervisorsTaskRunsOnAndIsLost(t *testing.T) {
	for _, runner := range []string{"stays", "restarts"} {
		t.Run(runner, func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			b.Start(b.spec("t", "exec 3>x 4>x 5>x 9>x 10>x 200>x; echo $PPID >parent; "+gate))
			b.kill(b.process("parent"))
			if runner == "restarts" {
				b.reopen(true)
				b.Adopt("t")
			}
			b.expect(b.adopted("t").Phase == Running && b.claimed(), "the task does not hold its record and claim")
			b.write("go", "")
			s := b.reaches("t", Lost)
			b.expect(s.ExitCode == nil && s.Reason != "", "%+v", s)
			b.until("the claim to end", func() bool { return !b.isLocked("link") })
			b.expect(runner == "restarts" || b.released(), "the runner left the claim's files")
			check(b.Stop("t"))
			b.expect(b.adopted("t").Phase == Lost, "a late Stop changed the outcome")
		})
	}
}

func TestStopFindsTheTaskOfAKilledSupervisor(t *testing.T) {
	b := newBench(t)
	b.Start(b.spec("t", stubborn+`(for fd in {220..225}; do eval "exec $fd<&-"; done; sleep 60 & echo $! >unmarked); echo $PPID >parent; sleep 60`))
	b.kill(b.process("parent"))
	left, unmarked := b.process("stubborn"), b.process("unmarked")

	reader := b.command("", "sleep", "60")
	record := must(os.OpenFile(b.file("results/t"), os.O_RDWR, 0))
	defer record.Close()
	reader.Stdin = record
	reader.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(reader.Start())
	check(b.Stop("t"))
	b.reaches("t", Cancelled)
	b.until("all to end", func() bool { return !left.alive() && !unmarked.alive() })
	check(reader.Process.Signal(unix.SIGUSR1))
	_ = reader.Wait()
	b.expect(reader.ProcessState.Sys().(syscall.WaitStatus).Signal() == unix.SIGUSR1, "a process that only had the record open was stopped")
}

func TestAReusedIdIsNotSignalled(t *testing.T) {
	me, _ := readProcess(os.Getpid())
	if !me.signal(wakeSignal) || (identity{me.PID, me.Start - 1}).signal(wakeSignal) {
		t.Error("the start time does not tell processes apart")
	}
}

func TestASupervisorThatDiesWaitingIsReplaced(t *testing.T) {
	b := newBench(t)
	spare, _ := readProcess(b.idle[0].pid)
	spare.signal(unix.SIGSTOP)
	b.reserveClaim()
	b.Start(b.spec("t", "echo ran"))
	b.kill(spare.identity)
	b.exits("t", 0)
	b.expect(b.read("log") == "ran\n" && b.released(), "log %q", b.read("log"))
}

func TestRecordsThatCannotBeTrustedAreLost(t *testing.T) {
	b := newBench(t)
	for want, text := range map[string]string{
		"damaged":    strings.Repeat("\x00", recordSize),
		"is damaged": `{"version":1,"phase":"exited"}`,
		"record is":  "",
		"newer":      `{"version":2,"phase":"exited","exit_code":0}`,
	} {
		b.write("results/t", text)
		s := b.adopted("t")
		b.expect(s.Phase == Lost && strings.Contains(s.Reason, want), "%q gives %+v", text, s)
		b.expect((b.Stop("t") != nil) == (want == "newer") && b.read("results/t") == text, "Stop on %q", text)
	}
	b.expect(b.adopted("missing").Phase == Lost, "a missing record is not lost")
}

func TestSweepKeepsWhatLivesOrIsKnown(t *testing.T) {
	b := newBench(t)
	for token, script := range map[string]string{"known": "", "stale": "", "running": gate} {
		b.Start(b.spec(token, script))
	}
	b.exits("known", 0)
	b.exits("stale", 0)
	b.reopen(true)
	check(b.Sweep(map[string]bool{"known": true}))
	b.expect(b.exists("results/known") && b.exists("results/running") && !b.exists("results/stale"), "wrong records swept")
}

func TestAFullDiskStopsStartsButLosesNoResult(t *testing.T) {
	if os.Getenv("SMALL_DISK") == "" {
		t.Parallel()
		cmd := exec.Command(self, "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "SMALL_DISK="+t.TempDir())
		cmd.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil || cmd.ProcessState.ExitCode() == 77 {
			t.Skipf("needs to mount in a user namespace: %v", err)
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	disk := os.Getenv("SMALL_DISK")
	if unix.Mount("tmpfs", disk, "tmpfs", 0, "size=1m") != nil {
		os.Exit(77)
	}
	check(os.Setenv("TMPDIR", disk))
	b := newBench(t)
	b.Start(b.spec("stopped", "sleep 60"))
	b.Start(b.spec("t", gate+"cat /dev/zero >filler; exit 7"))
	b.reaches("stopped", Running)
	b.write("go", "")
	b.exits("t", 7)
	b.expect(*b.adopted("t").ExitCode == 7, "the result was not saved")
	err := b.Reserve("u", nil, nil)
	b.expect(errors.Is(err, unix.ENOSPC) && !b.exists("results/u"), "Reserve gives %v", err)
	check(b.Stop("stopped"))
	b.reaches("stopped", Cancelled)
}

// limitWrites makes a process's writes to files fail, as even overwriting does on a full disk that copies on write.
func limitWrites(pid int, size uint64) {
	var limit unix.Rlimit
	check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(size, limit.Max)
	check(unix.Prlimit(pid, unix.RLIMIT_FSIZE, &limit, nil))
}

func TestAResultThatCannotBeWrittenIsToldAndSavedLater(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", "echo $PPID >parent; "+gate+"exit 7"))
	supervisor := b.process("parent")
	limitWrites(supervisor.PID, 0)
	b.write("go", "")
	b.exits("t", 7)
	b.expect(b.released() && b.adopted("t").Phase == Running, "others see %+v", b.adopted("t"))
	b.reopen(true)
	b.Adopt("t")
	limitWrites(supervisor.PID, unix.RLIM_INFINITY)
	b.exits("t", 7)
}

func TestASupervisorThatCannotMarkDoesNotBegin(t *testing.T) {
	b := newBench(t)
	spare := b.idle[0].pid
	limitWrites(spare, 0)
	b.Start(b.spec("t", "echo $PPID >>parent"))
	b.exits("t", 0)
	b.expect(b.process("parent").PID != spare, "it began without the mark")
}

// BenchmarkTask is the time for each task that does nothing, from Reserve to Forget. Bare is bash's own share.
func BenchmarkTask(b *testing.B) {
	b.Run("bare", func(b *testing.B) {
		bash := must(exec.LookPath("bash"))
		for b.Loop() {
			wait(must(syscall.ForkExec(bash, []string{"bash", "--norc", "-c", ":"}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})))
		}
	})
	b.Run("new-supervisor", func(b *testing.B) {
		p := newBench(b)
		p.reopen(false)
		for b.Loop() {
			p.Start(p.spec("t", ":"))
			p.exits("t", 0)
			p.Forget("t")
		}
	})
	for _, width := range []int{1, 8} {
		b.Run(fmt.Sprint(width, "-at-once"), func(b *testing.B) {
			p := newBench(b)
			b.ReportAllocs()
			for started, ended := 0, 0; ended < b.N; {
				for ; started < min(b.N, ended+width); started++ {
					token := fmt.Sprint(started)
					check(p.Reserve(token, []*os.File{postClaim(p.file(token))}, nil))
					p.Start(p.spec(token, ":"))
				}
				<-p.Changed()
				for _, s := range p.Poll() {
					if s.Phase.final() {
						p.expect(s.Phase == Exited, "%+v", s)
						p.Forget(s.Token)
						ended++
					}
				}
			}
			b.StopTimer()
		})
	}
}
