package e2e

import (
	"os"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testslurm"
	"gpuqueue/internal/ledger"
)

// siteSuite is what must hold wherever tasks run. Each case gets a queue of its own.
var siteSuite = map[string]func(u user){
	"exit statuses": func(u user) {
		u.add("gpuwork good", "gpuwork bad 0 100 0 7", "gpuwork light #gq gpus=0")
		u.drain(1)
		tasks := u.outcomes("done 0", "failed 7", "done 0")
		u.equal("the codes", codesOf(tasks), []string{"", "exit_status", ""})
		u.contains(u.do("logs", "2"), "bad is working")
		u.equal("the file", u.left(), "")
	},
	"dependencies": func(u user) {
		u.add("gpuwork first 600 100 0 1 #gq name=first", "gpuwork never #gq after=first", "wait", "gpuwork last")
		runner := u.start("--exit-when-empty")
		u.Started("first")
		u.equal("the codes", codesOf(u.tasks())[1:], []string{"after_pending", "below_wait"})
		u.Finish("first")
		runner.exits(1)
		u.equal("the code", u.outcomes("failed 1", "skipped", "done 0")[1].Code, "after_failed")
		u.ran("first", "last")
	},
	"retries keep each attempt": func(u user) {
		u.add("gpuwork try$GPUQUEUE_ATTEMPT 0 100 0 $((2 - GPUQUEUE_ATTEMPT)) #gq retries=3")
		u.drain(0)
		u.ran("try1", "try2")
		u.contains(u.do("logs", "1"), "try1 is working", "attempt 2", "try2 is working")

		attempts := u.attempts()
		host, _ := os.Hostname()
		u.equal("attempts", len(attempts), 2)
		u.equal("the first", []any{attempts[0].State, *attempts[0].ExitCode, attempts[0].ReasonCode, attempts[0].Host, attempts[0].Count}, []any{"failed", 1, "exit_status", host, 1})
		u.equal("the second", []any{attempts[1].State, *attempts[1].ExitCode, attempts[1].ReasonCode}, []any{"done", 0, ""})
	},
	"a time limit": func(u user) {
		u.add("gpuwork slow 600 #gq time=2s")
		u.drain(1, "--grace", "1s")
		slow := u.tasks()[0]
		u.equal("its end", []string{slow.State, slow.Code}, []string{"failed", "timed_out"})
	},
	"the cap": func(u user) {
		u.add("gpuwork huge #gq gpus=30")
		u.drain(1, "--max-per-user", "20")
		u.equal("the code", u.outcomes("invalid")[0].Code, "over_cap")
	},
	"cancel and retry": func(u user) {
		u.add("gpuwork try$GPUQUEUE_ATTEMPT 600")
		u.start()
		first := u.Started("try1")
		u.do("cancel", "1")
		u.Until("its end", func() bool { return u.tasks()[0].Code == "cancelled" && !u.alive(first.PID) })
		u.do("retry", "1")
		u.Finish("try2")
		u.await(1, "done 0", "")
	},
	"a task outlives its runner": func(u user) {
		u.add("gpuwork a 600 100 0 7", "gpuwork b 600 100 0 3")
		runner := u.start()
		u.Started("a")
		u.Started("b")
		runner.kill()
		u.Finish("a")
		u.await(1, "failed 7", "") // collected by a command

		runner = u.start("--exit-when-empty").says("adopted")
		u.Finish("b")
		runner.exits(1)
		u.outcomes("failed 7", "failed 3")
		u.ran("a", "b")
	},
	"a pause": func(u user) {
		u.add("gpuwork a")
		u.do("pause")
		runner := u.start("--exit-when-empty").says("paused")
		u.equal("the code", u.outcomes("waiting")[0].Code, "paused")
		u.do("resume")
		runner.exits(0)
		u.ran("a")
	},
}

func TestTheLocalSite(t *testing.T) {
	t.Parallel()
	for name, test := range siteSuite {
		t.Run(name, func(t *testing.T) { test(newUser(t, 2)) })
	}
}

func TestTheClusterSite(t *testing.T) {
	t.Parallel()
	cluster := testslurm.Start(t, 2)
	for name, test := range siteSuite {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(onCluster(t, cluster))
		})
	}
}

func codesOf(tasks []task) (codes []string) {
	for _, t := range tasks {
		codes = append(codes, t.Code)
	}
	return codes
}

func (u user) attempts() []ledger.Attempt {
	u.t.Helper()
	stored, err := ledger.Open(u.state("ledger.db"), ledger.Options{ReadOnly: true})
	u.must(err)
	defer stored.Close()
	attempts, err := stored.Attempts()
	u.must(err)
	return attempts
}

func TestEachAttemptHasItsOwnPeakMemory(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork try$GPUQUEUE_ATTEMPT 600 $((GPUQUEUE_ATTEMPT == 1 ? 9000 : 2000)) 0 1")
	u.start()
	peakOf := func(name, mib string) {
		u.Started(name)
		u.Until("a peak of "+mib, func() bool { return strings.Contains(u.do("status", "--json", "1"), `"peak_vram_mib": `+mib) })
		u.Finish(name)
		u.await(1, "failed 1", "")
	}
	peakOf("try1", "9000")
	u.do("retry", "1")
	peakOf("try2", "2000")

	attempts := u.attempts()
	u.equal("the peaks", []int64{attempts[0].PeakVRAM >> 20, attempts[1].PeakVRAM >> 20}, []int64{9000, 2000})
	u.contains(strings.Join(attempts[0].Models, ""), "NVIDIA")
}
