package e2e

import (
	"syscall"
	"testing"
)

// saves is a task that works until it is told to save, and then exits with 0. Its next attempt finishes.
func (u user) saves(signal string) string {
	u.write("saves", `[ -e saved ] && exec gpuwork resumed
trap 'echo $GPUQUEUE_ATTEMPT >>saved; exit 0' `+signal+`
gpuwork first 600 & wait`)
	return "bash saves"
}

func init() {
	siteSuite["requeue"] = func(u user) {
		u.add(u.saves("TERM")+" #gq name=a", "gpuwork b #gq after=a")
		runner := u.start("--exit-when-empty")
		u.Started("first")
		u.await(1, "running", "")
		u.contains(u.do("requeue", "--json", "a"), `"giving_way"`)
		u.contains(runner.exits(0), "gave way in attempt 1")
		u.ran("first", "resumed", "b")
		u.contains(u.do("logs", "a"), "first is working", "attempt 2", "resumed is working")

		first := u.attempts()[0]
		u.equal("the first attempt", []string{first.State, first.ReasonCode}, []string{"gave_way", "gave_way"})
	}
}

func TestACrashAtEachStepOfGivingWay(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"amendment-committed", "amendment-sent", "end-committed", "supervisor-stopping", "supervisor-ended", "supervisor-saved", "supervisor-told"} {
		t.Run(step, func(t *testing.T) {
			u := newUser(t, 1)
			u.add(u.saves("USR1")+" #gq name=a signal=USR1", "gpuwork b #gq after=a")
			runner := u.dyingAt(step).start()
			u.Started("first")
			u.do("pause")
			u.prepare("requeue", "a").start().exit() // it fails if the runner dies before it answers
			u.await(1, "waiting", "it gave way")
			runner.kill()

			u.do("resume")
			u.drain(0)
			u.outcomes("done 0", "done 0")
			u.ran("first", "resumed", "b")
			u.equal("the attempts that saved", u.read("saved"), "1\n")
		})
	}
}

func TestRequeueWithNoRunner(t *testing.T) {
	for _, host := range []string{"", "node7"} {
		t.Run("of a task on "+host, func(t *testing.T) {
			u := newUser(t, 1)
			u.add(u.saves("USR1") + " #gq signal=USR1")
			runner := u.start()
			u.Started("first")
			runner.kill()
			if host != "" {
				u.alterAttempts("host", host)
			}

			u.do("requeue", "1")
			u.equal("the code", u.await(1, "waiting", "it gave way").Code, "no_runner")
			u.contains(u.prepare("requeue", "1").start().exits(1), "no chosen task is running (task 1: waiting)")
			u.drain(0)
			u.ran("first", "resumed")
		})
	}
}

func TestAPowerCutWhileATaskGivesWay(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork try$GPUQUEUE_ATTEMPT $((GPUQUEUE_ATTEMPT == 1 ? 600 : 0))")
	runner := u.start()
	first := u.Started("try1")
	runner.kill()
	u.dyingAt("amendment-committed").prepare("requeue", "1").start().exits(killed)
	u.must(syscall.Kill(first.PID, 0))
	u.cutPower()
	u.alterAttempts("boot", "an earlier one")
	u.drain(0)
	u.ran("try1", "try2")
}

func TestTorchrunIsToldOfTheGrace(t *testing.T) {
	u := newUser(t, 1)
	u.add("echo $TORCH_ELASTIC_SHUTDOWN_TIMEOUT >ours")
	u.drain(0, "--grace", "90.5s")
	u.add("echo $TORCH_ELASTIC_SHUTDOWN_TIMEOUT >theirs")
	u.with("TORCH_ELASTIC_SHUTDOWN_TIMEOUT=7").drain(0)
	u.equal("the timeouts", u.read("ours")+u.read("theirs"), "91\n7\n")
}
