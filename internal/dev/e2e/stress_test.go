package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpuqueue/internal/dev/testgpu"
)

func (u user) isSupervisor(pid int) bool {
	return u.read(fmt.Sprintf("/proc/%d/comm", pid)) == "gq-supervisor\n"
}

// spare waits until a runner has a supervisor, and returns it.
func (u user) spare() (pid int) {
	u.t.Helper()
	u.Until("a supervisor", func() bool {
		for _, pid = range u.PIDs() {
			if u.isSupervisor(pid) {
				return true
			}
		}
		return false
	})
	return pid
}

// hungMount mounts "far", which hangs between freeze and thaw.
func (u user) hungMount() (freeze, thaw func()) {
	server := u.mountBindfs("far")
	signal := func(s syscall.Signal) func() {
		return func() { u.must(server.cmd.Process.Signal(s)) }
	}
	u.t.Cleanup(signal(syscall.SIGCONT))
	return signal(syscall.SIGSTOP), signal(syscall.SIGCONT)
}

func TestALateStartKeepsOffAGPUThatWasTakenMeanwhile(t *testing.T) {
	u := newUser(t, 1).with("GPUQUEUE_SETTLE=0s")
	runner := u.start()
	spare := u.spare()
	u.must(syscall.Kill(spare, syscall.SIGSTOP))
	u.add("gpuwork mine")
	runner.says("task 1 started")
	u.must(runner.cmd.Process.Signal(syscall.SIGSTOP))
	if !strings.Contains(u.read(fmt.Sprintf("/proc/%d/status", spare)), "stopped") {
		t.Skip("the machine is so slow that the runner woke the supervisor first")
	}

	outside := u.Occupy(0, testgpu.Work{})
	time.Sleep(300 * time.Millisecond) // the reading's life
	u.must(runner.cmd.Process.Signal(syscall.SIGCONT))
	u.await(1, "waiting", "used by your own process")
	u.equal("it ran", strings.Contains(fmt.Sprint(u.Names()), "mine"), false)

	outside.Stop()
	u.equal("attempts", u.await(1, "done 0", "").Attempts, 1)
}

func TestATaskStartsOnACardThatIsSlowerThanAReadingLasts(t *testing.T) {
	u := newUser(t, 1)
	u.SetGPU(0, func(g *testgpu.GPU) { g.Slow = 400 * time.Millisecond })
	runner := u.start()
	u.must(syscall.Kill(u.spare(), syscall.SIGSTOP))
	u.add("gpuwork a")
	runner.says("task 1 done")
	u.equal("starts", strings.Count(runner.stderr.String(), "task 1 started"), 1)
}

func TestATimeLimitHoldsWithoutItsSupervisor(t *testing.T) {
	for _, c := range []struct {
		name    string
		signal  syscall.Signal
		outcome string
		then    func(user, *process)
	}{
		{"killed", syscall.SIGKILL, "failed", func(user, *process) {}},
		{"stopped", syscall.SIGSTOP, "failed 143", func(user, *process) {}},
		{"a later runner", syscall.SIGKILL, "failed", func(u user, r *process) { r.kill(); u.start() }},
		{"only commands", syscall.SIGKILL, "failed", func(_ user, r *process) { r.kill() }},
	} {
		t.Run(c.name, func(t *testing.T) {
			u := newUser(t, 1)
			u.add("gpuwork a 600 #gq time=4s")
			runner := u.start()
			task := u.Started("a").PID
			u.must(syscall.Kill(u.parentOf(task), c.signal))
			c.then(u, runner)

			u.await(1, c.outcome, "time limit of 4s")
			u.equal("it still runs", u.alive(task), false)
		})
	}
}

func TestTasksWaitForRoomInTheLogDirAndOthersPass(t *testing.T) {
	u := newUser(t, 1)
	free := u.onSmallDisk().fillDisk()
	u.add("gpuwork a", "gpuwork b", "gpuwork c #gq log=c.log")
	runner := u.start("--log-dir", u.path("disk/logs"), "--exit-when-empty")
	u.await(3, "done 0", "")
	u.await(2, "waiting", "no room for its log")
	u.ran("c")

	free()
	u.equal("reports", strings.Count(runner.exits(0), "no room"), 1)
	u.equal("the order", u.Started("a").Start.Before(u.Started("b").Start), true)
	u.equal("the log", u.read("disk/logs/1.log"), "a is working on 0\n")
}

func TestATaskWaitsForAProcess(t *testing.T) {
	u := newUser(t, 1).colleague(60417) // root has no such limit
	u.start()
	u.add("gpuwork first 600")
	first := u.parentOf(u.Started("first").PID)
	// A spare that was made while the limits are set would escape them.
	u.Until("a spare supervisor", func() bool {
		return slices.ContainsFunc(u.PIDs(), func(pid int) bool { return pid != first && u.isSupervisor(pid) })
	})
	limit := func(soft string) {
		for _, pid := range u.PIDs() {
			cmd := u.Command("prlimit", "--pid", fmt.Sprint(pid), "--nproc="+soft+":")
			u.As(u.uid, cmd)
			_ = cmd.Run() // a supervisor may just have gone
		}
	}
	limit("1")

	// Neither the runner nor the supervisor can make a thread now.
	u.do("cancel", "1")
	u.await(1, "cancelled 143", "")

	u.add("gpuwork second")
	u.await(2, "waiting", "no process to spare")
	limit("1000")
	u.equal("attempts", u.await(2, "done 0", "").Attempts, 1)
}

func TestFoldersThatVanishAreMadeAgain(t *testing.T) {
	u := newUser(t, 1)
	runner := u.start("--simulate", "1", "--log-dir", u.path("out"))
	u.add("true")
	runner.says("task 1 done")
	for _, dir := range []string{u.state("results"), u.state("logs"), u.state("simulated-claims"), u.path("out")} {
		u.must(os.RemoveAll(dir))
	}
	u.add("echo again")
	runner.says("task 2 done")
	u.equal("the log", u.read("out/2.log"), "again\n")
}

func TestAFullLockDirIsReportedAsSuch(t *testing.T) {
	u := newUser(t, 1)
	free := u.onSmallDisk().fillDisk()
	u.add("gpuwork a", "true #gq gpus=0")
	runner := u.start("--lock-dir", u.path("disk"), "--exit-when-empty")
	u.await(2, "done 0", "")
	reason := u.await(1, "waiting", "lock directory").Reason
	u.equal("it blames the state", strings.Contains(reason, "state cannot"), false)
	free()
	runner.exits(0)
}

func TestAHungMountHoldsOnlyItsOwnTasks(t *testing.T) {
	u := newUser(t, 1)
	freeze, thaw := u.hungMount()
	u.write("far/job.slurm", "#!/bin/sh\ngpuwork script\n")
	u.must(os.Symlink("far", u.path("link")))
	runner := u.start()
	// A process that is caught writing to the mount cannot be killed, and would rightly keep its GPU.
	u.add("gpuwork early 600 100 0 3 >/dev/null #gq log=far/early.log")
	u.Started("early")

	freeze()
	u.add("gpuwork dir #gq dir=link", "gpuwork log #gq log=far/new/a.log", "gpuwork doomed #gq dir=far", "gpuwork well", "sbatch far/job.slurm")
	u.do("cancel", "1")
	u.await(5, "done 0", "")
	for id := 2; id <= 4; id++ {
		u.await(id, "waiting", "does not answer")
	}
	u.await(6, "invalid", "does not answer")
	u.do("cancel", "4")

	thaw()
	for _, id := range []int{2, 3} {
		u.await(id, "done 0", "")
	}
	u.Started("script")
	u.ran("early", "dir", "log", "well", "script")
	u.equal("the runner has ended", runner.over(), false)
}

func TestRunSaysAtOnceThatItsTimeIsUp(t *testing.T) {
	u := newUser(t, 1)
	run := u.start("run", "--time", "2s", "--grace", "10m", "--", "bash", "-c", "trap '' TERM; exec sleep 600 >&- 2>&-")
	run.says("time limit of 2s is up")
	u.equal("it has ended", run.over(), false)
}

func TestAGlobOnAHungMountIsListedOnceItAnswers(t *testing.T) {
	u := newUser(t, 1).onFile("tasks.yaml")
	freeze, thaw := u.hungMount()
	freeze()
	u.add("- run: gpuwork {file}", "  matrix:", "    file: {glob: far/m*}", "- run: gpuwork well")
	u.start()
	u.await(2, "done 0", "")
	u.await(1, "invalid", "does not answer")
	thaw()
	u.Started("far/mounted")
}

func TestAnArrayWhoseScriptHangsAtARestartRunsNothingTwice(t *testing.T) {
	u := newUser(t, 1)
	freeze, thaw := u.hungMount()
	u.write("far/job.slurm", "#!/bin/bash\n#SBATCH --array=1-3\ngpuwork a$SLURM_ARRAY_TASK_ID 600\n")
	u.add("sbatch far/job.slurm")
	runner := u.start()
	u.Started("a1")
	runner.kill()

	freeze()
	runner = u.start()
	time.Sleep(2 * time.Second) // longer than the wait for a script that was only appended
	thaw()
	runner.says("adopted")
	for _, name := range []string{"a1", "a2", "a3"} {
		u.Started(name)
		u.Finish(name)
	}
	u.do("wait")
	u.ran("a1", "a2", "a3")
}
