package e2e

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"gpuqueue/internal/dev/testgpu"
)

func (u user) unshared() {
	u.t.Helper()
	u.equal("runs on one GPU at one time", testgpu.Overlaps(u.Runs()), []string(nil))
}

func TestEchoToTheDefaultFile(t *testing.T) {
	u := newUser(t, 2)
	runner := u.start().says("created")
	u.must(u.Command("bash", "-c", `echo "# mine" >> ~/task_queue.txt; echo "gpuwork a 600" >> ~/task_queue.txt`).Run())
	u.equal("devices", u.Started("a").Devices, "0")
	runner.says("CUDA_VISIBLE_DEVICES=0 gpuwork a 600")
	u.untilLeft("# mine\n")
	u.outcomes("running")
	u.Finish("a")
	u.equal("log", u.read(u.await(1, "done 0", "").Log), "a is working on 0\n")
	u.ran("a")
}

// FUSE and NFS give a deleted file that is still open a hidden name, and so a second link.
func TestAWriterHoldsAReplacedFile(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(user) user{"local": func(u user) user { return u }, "bindfs": user.onBindfs} {
		t.Run(name, func(t *testing.T) {
			u := place(newUser(t, 1))
			u.add("# mine")
			writer, err := os.OpenFile(u.queue(), os.O_WRONLY|os.O_APPEND, 0)
			u.must(err)
			defer writer.Close()
			u.start()
			// It writes for longer than a replaced file is kept when it has no writer.
			var names []string
			for began := time.Now(); time.Since(began) < 6*time.Second; {
				name := fmt.Sprint("held", len(names))
				names = append(names, name)
				_, err := fmt.Fprintln(writer, "gpuwork", name)
				u.must(err)
				u.Started(name)
				u.untilLeft("# mine\n")
				time.Sleep(300 * time.Millisecond)
			}
			u.ran(names...)
		})
	}
}

func TestYAMLUnderACap(t *testing.T) {
	u := newUser(t, 4).onFile("tasks.yaml")
	u.add("tasks:", "  - run: gpuwork s{seed} 600", "    matrix: {seed: [1, 2, 3]}", "  - {run: gpuwork pair, gpus: 2}")
	runner := u.start("--max-per-user", "2", "--exit-when-empty")
	u.Started("s1")
	u.Started("s2")
	u.await(3, "waiting", "--max-per-user is 2")
	u.add("gpuwork echoed")
	for _, name := range []string{"s1", "s2", "s3"} {
		u.Finish(name)
	}
	runner.exits(0)
	u.ran("s1", "s2", "s3", "pair", "echoed")
	u.equal("the pair's GPUs", len(u.Started("pair").GPUs()), 2)
	u.equal("peak", testgpu.Peak(u.Runs()), 2)
	u.equal("the file", u.left(), "tasks:\n")
	u.unshared()
}

func TestOneCapCoversTwoQueuesAndWorkByHand(t *testing.T) {
	u := newUser(t, 6)
	u.Occupy(5, testgpu.Work{})
	var want []string
	var runners []*process
	for _, name := range []string{"a", "b"} {
		names, lines := works(name, 8, "0.05 100 0.05")
		want = append(want, names...)
		u.onFile(name).add(lines...)
		runners = append(runners, u.onFile(name).start("--max-per-user", "3", "--exit-when-empty"))
	}
	for _, runner := range runners {
		runner.exits(0)
	}
	u.ran(want...)
	if peak := testgpu.Peak(u.Runs()); peak > 2 {
		t.Errorf("the queues held %d GPUs beside the one taken by hand, under a cap of 3", peak)
	}
	u.unshared()
}

func TestTwoUsersTakeTurns(t *testing.T) {
	u := newUser(t, 2)
	first, second := u.colleague(61001), u.colleague(61002)
	// These use no memory and make no load, so only claims keep the users apart.
	first.add("gpuwork a0 600 0", "gpuwork a1 600 0", "gpuwork a2 600 0")
	firsts := first.with("GPUWORK_UTIL=0").start("--exit-when-empty")
	u.Started("a0")
	u.Started("a1")
	second.add("gpuwork b 600")
	seconds := second.start("--exit-when-empty")
	second.await(1, "waiting", "claimed by")
	u.Finish("a0")
	u.Started("b")
	u.ran("a0", "a1", "b") // whoever holds fewest goes first
	for _, name := range []string{"b", "a1", "a2"} {
		u.Finish(name)
	}
	firsts.exits(0)
	seconds.exits(0)
	u.unshared()
}

func TestAColleaguesGPUIsLeftAlone(t *testing.T) {
	t.Parallel()
	for name, old := range map[string]bool{"new driver": false, "old driver": true} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 2)
			u.OldDriver = old
			colleague := u.Occupy(0, testgpu.Work{MiB: 500, Idle: true}) // within both thresholds
			u.add("gpuwork a 600", "gpuwork b")
			u.start("--settle", "1s")
			u.equal("a's devices", u.Started("a").Devices, "1")
			u.await(2, "waiting", strconv.Itoa(colleague.PID))
			colleague.Stop()
			u.equal("b's devices", u.Started("b").Devices, "0")
		})
	}
}

func TestAGPUSettlesAfterOutsideWork(t *testing.T) {
	u := newUser(t, 1)
	colleague := u.Occupy(0, testgpu.Work{})
	u.add("gpuwork a")
	u.start("--settle", "1h")
	u.await(1, "waiting", strconv.Itoa(colleague.PID))
	colleague.Stop()
	u.await(1, "waiting", "settling")
	u.ran()
}

func TestNoDriver(t *testing.T) {
	u := newUser(t, 1)
	// An empty library hides a real driver too.
	u.write(testgpu.Library, "")
	u = u.with("LD_LIBRARY_PATH=" + u.Home)
	u.add("gpuwork a")
	u.contains(u.drain(2), "driver", "--simulate")
	u.equal("the file", u.read(u.queue()), "gpuwork a\n")
	u.ran()
	u.contains(u.drain(0, "--simulate", "2"), "2 pretend GPUs")
	u.ran("a")
}

func TestASecondRunnerIsRefused(t *testing.T) {
	u := newUser(t, 1)
	first := u.start().says("running ")
	u.must(os.Symlink(u.queue(), u.path("link.txt")))
	host, err := os.Hostname()
	u.must(err)
	for _, second := range []user{u, u.onFile("link.txt")} {
		u.contains(second.start().exits(2), fmt.Sprintf("pid %d on %s", first.cmd.Process.Pid, host))
	}
	u.add("gpuwork a")
	first.says("task 1 done")
}

func TestATasksEnvironment(t *testing.T) {
	u := newUser(t, 4).with("MINE=kept", "CUDA_VISIBLE_DEVICES=1,3", "GPUQUEUE_ON_EVENT=true secret").
		under("bash", "-c", `trap "" HUP USR1; exec "$@" <<<typed`, "-")
	u.add(`env >env; grep -E '^Sig(Blk|Ign)' /proc/self/status >signals; cat >input; echo $$ $(cut -d' ' -f6 /proc/$$/stat) >session #gq gpus=2`,
		"env >env0 #gq gpus=0")
	u.drain(0)
	env := "\n" + u.read("env")
	for _, v := range []string{"MINE=kept", "CUDA_VISIBLE_DEVICES=1,3", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "GPUQUEUE_TASK_ID=1",
		"GPUQUEUE_ATTEMPT=1", "PYTHONUNBUFFERED=1", "PWD=" + u.Home} {
		u.contains(env, "\n"+v+"\n")
	}
	u.equal("the runner's secret is passed on", strings.Contains(env, "secret"), false)
	port := regexp.MustCompile(`\n(MASTER_PORT=\d+\n)`).FindStringSubmatch(env)
	u.equal("it has a port", port != nil, true)
	u.contains(env, "PET_"+port[1])
	u.contains(u.read("env0"), "CUDA_VISIBLE_DEVICES=\n")
	u.equal("two tasks share a port", strings.Contains(u.read("env0"), port[1]), false)
	u.equal("signals", u.read("signals"), "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
	u.equal("input", u.read("input"), "")
	ids := strings.Fields(u.read("session"))
	u.equal("the shell's session", ids[1], ids[0])
}

func TestAnInvalidLineStaysAndBlocksNothing(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork big #gq gpus=3", "gpuwork a", "gpuwork b 0 100 0 3 | tee b.log")
	u.equal("reports of line 1", strings.Count(u.drain(1), "task_queue.txt:1"), 1)
	u.outcomes("invalid", "done 0", "failed 3")
	u.equal("the file", u.left(), "gpuwork big #gq gpus=3\n")
	u.ran("a", "b")
}

func TestTasksOutliveTheRunner(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGINT: 0, syscall.SIGHUP: 0, syscall.SIGTERM: 0, syscall.SIGKILL: killed} {
		t.Run(signal.String(), func(t *testing.T) {
			u := newUser(t, 2).under("env", "--default-signal=HUP") // the tests may run under nohup
			u.add("gpuwork unseen 600 100 0 5", "gpuwork adopted 600 100 0 7", "gpuwork next #gq gpus=2")
			runner := u.start()
			u.Started("unseen")
			u.Started("adopted")
			u.must(syscall.Kill(-runner.cmd.Process.Pid, signal)) // the whole group, as a terminal does
			if said := runner.exits(status); status == 0 {
				u.contains(said, "2 tasks running", "gpuqueue cancel")
			}
			u.Finish("unseen")
			runner = u.start("--exit-when-empty").says("task 2 is still running")
			u.Finish("adopted")
			runner.exits(1)
			u.outcomes("failed 5", "failed 7", "done 0")
			u.ran("unseen", "adopted", "next")
			u.unshared()
		})
	}
}

func TestOnATerminal(t *testing.T) {
	t.Parallel()
	for _, leave := range []string{"Ctrl-C", "close"} {
		t.Run(leave, func(t *testing.T) {
			u := newUser(t, 1).with("TERM=xterm").under("env", "--default-signal=HUP")
			terminal, tty, err := pty.Open()
			u.must(err)
			defer terminal.Close()
			u.must(pty.Setsize(terminal, &pty.Winsize{Rows: 24, Cols: 200}))
			u.add("gpuwork a 600 100 0 7", "gpuwork b")
			runner := u.prepare()
			runner.cmd.Stdin, runner.cmd.Stdout, runner.cmd.Stderr, runner.cmd.SysProcAttr.Setctty = tty, tty, tty, true
			runner.start().watched()
			tty.Close()
			go func() { _, _ = io.Copy(&runner.stderr, terminal) }() // it ends with the terminal

			live := regexp.MustCompile(`\r\x1b\[K1 running, 1 waiting[^\n]* waited \d+s: task 2 needs 1 GPU[^\n]*$`)
			u.Until("the live line", func() bool { return live.MatchString(runner.stderr.String()) })
			if leave == "close" {
				u.must(terminal.Close())
			} else {
				_, err = terminal.WriteString("\x03")
				u.must(err)
			}
			runner.exits(0)
			u.Finish("a")
			u.await(1, "failed 7", "")
			u.ran("a")
		})
	}
}
