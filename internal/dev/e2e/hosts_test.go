package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// onNode7 is the same user on another host, which shares the files and has sockets of its own.
func (u user) onNode7() user {
	if out, err := exec.Command("unshare", "--uts", "--net", "true").CombinedOutput(); err != nil {
		u.t.Skipf("a second host needs namespaces: %v %s", err, out)
	}
	return u.under("unshare", "--uts", "--net", "sh", "-c", `hostname node7 && exec "$@"`, "-")
}

func (p *process) signal(s syscall.Signal) {
	p.u.t.Helper()
	p.u.must(p.cmd.Process.Signal(s))
}

// permit returns the path of the queue's permit, once its owner is idle.
func (u user) permit() (path string) {
	u.Until("an idle owner", func() bool {
		found, _ := filepath.Glob(u.state("permit.idle.*"))
		path = strings.Join(found, "")
		return len(found) == 1
	})
	return path
}

// stopWhenIdle stops a runner between two steps.
func (p *process) stopWhenIdle() {
	p.u.Until("the runner to stop while idle", func() bool {
		p.signal(syscall.SIGCONT)
		permit := p.u.permit()
		p.signal(syscall.SIGSTOP)
		p.u.untilStopped(p.cmd.Process.Pid)
		_, err := os.Stat(permit)
		return err == nil
	})
}

func TestCommandsWorkFromAnotherHost(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(user) user{
		"a shared file system":    user.onBindfs,
		"a disk that is exported": func(u user) user { return u },
	} {
		t.Run(name, func(t *testing.T) {
			u := place(newUser(t, 1))
			u.add("gpuwork bad 0 100 0 3", "gpuwork long 600", "gpuwork doomed", "gpuwork last")
			u.onNode7().start()
			long := u.Started("long")

			u.contains(u.start().exits(2), "already has a runner", "on node7")
			u.contains(u.outcomes("failed 3", "running", "waiting", "waiting")[2].Reason, "running your tasks")
			u.do("pause")
			u.do("cancel", "2", "3")
			u.await(2, "cancelled 143", "")
			u.equal("it still runs", u.alive(long.PID), false)
			u.await(4, "waiting", "paused")
			u.equal("the new task's id", u.do("add", "gpuwork", "urgent"), "5\n")
			u.do("bump", "5")
			u.do("resume")
			u.do("wait", "4", "5")
			u.equal("the first to start", u.Runs()[2].Name, "urgent")
			u.do("retry", "1")
			u.prepare("wait").start().exits(1)
			u.ran("bad", "bad", "long", "urgent", "last")

			u.do("prune", "--all")
			u.outcomes()
			left, err := os.ReadDir(u.state("requests"))
			u.must(err)
			u.equal("files left among the requests", len(left), 0)
		})
	}
}

func TestACommandThatWasKilledIsNotCarriedOutLater(t *testing.T) {
	u := newUser(t, 1).onBindfs()
	u.add("gpuwork a 600")
	runner := u.onNode7().start()
	u.Started("a")
	runner.stopWhenIdle()

	cancel := u.prepare("cancel", "1").start()
	posted := func() bool {
		found, _ := filepath.Glob(u.state("requests/*.request"))
		return len(found) > 0
	}
	u.Until("the request", posted)
	cancel.kill()
	runner.signal(syscall.SIGCONT)
	u.Until("the request to be dropped", func() bool { return !posted() })
	u.Finish("a")
	u.await(1, "done 0", "")
}

func TestTheRunnerMovesToAnotherHost(t *testing.T) {
	u := newUser(t, 1).onBindfs()
	u.add("gpuwork a 600 100 0 7", "gpuwork b #gq after=1")
	runner := u.onNode7().start()
	u.Started("a")
	runner.kill()

	u.start().says("runs on node7")
	u.Finish("a")
	u.await(2, "skipped", "")
	u.outcomes("failed 7", "skipped")
	u.ran("a")
}

// loseLock leaves a stopped runner as NFS leaves one that was cut off: its lock keeps nobody out.
func (p *process) loseLock() {
	p.stopWhenIdle()
	p.u.must(os.Remove(p.u.state("lock")))
}

func TestARunnerThatLostItsLockReadsTheStateAnew(t *testing.T) {
	u := newUser(t, 1).onBindfs()
	u.add("gpuwork a 600 100 0 7", "gpuwork cancelled", "gpuwork b")
	runner := u.onNode7().start()
	u.Started("a")
	u.untilLeft("gpuwork cancelled\ngpuwork b\n")
	runner.loseLock()

	u.do("cancel", "2")
	u.Finish("a")
	runner.signal(syscall.SIGCONT)
	runner.says("the lock is held again")
	u.await(3, "done 0", "")
	u.outcomes("failed 7", "cancelled", "done 0")
	u.ran("a", "b")
	u.contains(u.start().exits(2), "already has a runner")
}

func TestARunnerThatWasReplacedEnds(t *testing.T) {
	u := newUser(t, 2).onBindfs()
	first := u.onNode7().start().says("running ")
	first.loseLock()

	names, lines := works("t", 6, "")
	u.add(lines...)
	u.start().says("task 1 started")
	first.signal(syscall.SIGCONT)
	u.contains(first.exits(2), "lost its lock", "already has a runner")
	u.do("wait")
	u.ran(names...)
}

func TestTakingOverFromAHostThatIsGone(t *testing.T) {
	u := newUser(t, 1).onBindfs()
	first := u.onNode7().start().says("running ")
	u.contains(u.start("--take-over").exits(2), "alive", "node7")

	first.stopWhenIdle() // its locks stay, as those of a dead host do on NFS 3
	u.add("gpuwork a")
	u.contains(u.start().exits(2), "If node7 is gone for good", "--take-over")
	u.drain(0, "--take-over")
	u.add("gpuwork b")
	u.start()
	u.await(2, "done 0", "")

	first.signal(syscall.SIGCONT)
	u.contains(first.exits(2), "lost its lock")
	u.ran("a", "b")
}

// tree describes every file below a directory, so that any change shows.
func (u user) tree(dir string) map[string]string {
	files := map[string]string{}
	u.must(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[path] = info.ModTime().String() + u.read(path)
		}
		return err
	}))
	return files
}

func TestAColleagueLeavesNothingBesideTheFile(t *testing.T) {
	u := newUser(t, 1)
	if os.Geteuid() != 0 {
		t.Skip("acting as two accounts needs root")
	}
	owner, other := u.colleague(61001), u.colleague(61002)
	shared := filepath.Join(filepath.Dir(owner.dir), "project")
	u.must(os.Mkdir(shared, 0o755))
	u.must(os.Chmod(shared, os.ModeSticky|0o777))
	owner = owner.onFile(shared + "/queue.txt")
	other = other.onFile(owner.file)
	owner.add("gpuwork a")

	before := u.tree(shared)
	other.outcomes("waiting")
	u.onFile(owner.file).outcomes("waiting") // as under sudo
	u.contains(other.prepare("pause").start().exits(2), "belongs to")
	u.contains(other.start().exits(2), "belongs to another user")
	u.equal("the folder", u.tree(shared), before)

	owner.drain(0)
	u.ran("a")
	u.contains(other.prepare("status").start().exits(2), "only they can see", "gpuqueue check")
	other.do("check")
}

func TestCompletionWritesNothing(t *testing.T) {
	u := newUser(t, 1)
	complete := func() string {
		before := u.tree(u.Home)
		offered := u.do("__complete", "logs", "")
		u.equal("the home", u.tree(u.Home), before)
		return offered
	}
	u.add("gpuwork a #gq name=ended")
	u.contains(complete(), "ended")
	u.drain(0)
	u.add("gpuwork b #gq name=unread")
	u.contains(complete(), "ended\nunread")
}

// untilStopped waits until every thread of a process has taken a STOP.
func (u user) untilStopped(pid int) {
	u.Until("the process to stop", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		return !slices.ContainsFunc(threads, func(stat string) bool { return !strings.Contains(u.read(stat), ") T ") })
	})
}
