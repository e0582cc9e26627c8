package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
)

const eccError = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1"

// withBadCard writes a script fit.sh that does as gpuwork does, except on GPU 1 until a file named mended exists.
func (u user) withBadCard(fault string) {
	u.write("fit.sh", "if [[ $CUDA_VISIBLE_DEVICES = *1* && ! -e mended ]]; then "+fault+"; fi\nexec gpuwork \"$@\"\n")
}

var recordEvents = []string{"--on-event", `echo "$GPUQUEUE_EVENT: $GPUQUEUE_EVENT_MESSAGE" >>events`}

func (u user) toldOf(event string) {
	u.t.Helper()
	u.Until("the event "+event, func() bool { return strings.Contains(u.read("events"), event) })
}

func TestAHardwareErrorSetsItsCardAside(t *testing.T) {
	u := newUser(t, 2)
	u.withBadCard(eccError)
	u.add("bash fit.sh a 600", "bash fit.sh b", "bash fit.sh c")
	runner := u.start(recordEvents...)
	u.toldOf("paused: GPU 1 is set aside (task 2 had a hardware error on it: uncorrectable ECC error)")
	u.await(2, "waiting", "1 set aside")
	runner.kill()

	for _, command := range []string{"status", "gpus"} {
		u.contains(strings.Join(strings.Fields(u.do(command)), " "), "set aside (task 2", "gpuqueue resume")
	}
	doctor := u.start("doctor")
	doctor.exits(1)
	u.contains(doctor.stdout.String(), "set aside")

	u.Finish("a")
	u.add("bash fit.sh pair #gq gpus=2", "bash fit.sh d")
	u.contains(u.drain(1, "--patience", "0"), "GPU 1 is set aside", "1 task cannot start")
	tasks := u.outcomes("done 0", "done 0", "done 0", "waiting", "done 0")
	u.equal("attempts", []int{tasks[1].Attempts, tasks[2].Attempts}, []int{2, 1})

	u.start()
	u.equal("the code", u.await(4, "waiting", "GPU 1 is set aside").Code, "set_aside")
	u.write("mended", "")
	u.do("resume")
	u.await(4, "done 0", "")
}

func TestTheRerunCostsNoRetry(t *testing.T) {
	u := newUser(t, 2)
	u.write("fit.sh", "case $GPUQUEUE_ATTEMPT in 1) "+eccError+";; 2) exit 3;; esac")
	u.add("bash fit.sh #gq retries=1")
	u.drain(0)
	u.equal("attempts", u.outcomes("done 0")[0].Attempts, 3)
}

func TestATaskThatNoOtherCardSuitsFails(t *testing.T) {
	u := newUser(t, 2)
	u.withBadCard(eccError)
	u.add("bash fit.sh a #gq device=1")
	u.drain(1)
	u.equal("the code", u.outcomes("failed 1")[0].Code, "hardware_error")
	u.contains(u.do("status"), "GPU 1 is set aside")
}

func TestAScriptThatCriesWolfOnEveryCardCondemnsNone(t *testing.T) {
	u := newUser(t, 2)
	u.write("fit.sh", "touch $1; until [[ -e a && -e b ]]; do sleep 0.05; done; "+eccError)
	u.add("bash fit.sh a", "bash fit.sh b", "gpuwork pair #gq gpus=2")
	u.drain(1)
	for _, task := range u.outcomes("failed 1", "failed 1", "done 0")[:2] {
		u.equal("attempts", task.Attempts, 2)
		u.contains(task.Reason, "neither is blamed")
	}
}

func TestACardThatFailsEverythingIsSetAside(t *testing.T) {
	u := newUser(t, 2)
	u.withBadCard("exit 1")
	u.add("bash fit.sh 0 600")
	for i := 1; i < 20; i++ {
		u.add(fmt.Sprint("bash fit.sh ", i, " 0"))
	}
	runner := u.start().says("paused after 5")
	u.Finish("0")
	runner.says("GPU 1 is set aside (5 tasks in a row").says("the queue is empty: 15 done, 5 failed")
}

func TestTheDriverSetsACardAside(t *testing.T) {
	u := newUser(t, 2)
	u.add("gpuwork a 600")
	u.start(recordEvents...)
	u.Started("a")
	u.SetGPU(1, func(g *testgpu.GPU) { g.Recovery = 1 })
	u.add("gpuwork b")
	u.toldOf("paused: GPU 1 is set aside (the driver says that it needs a reset)")
	u.await(2, "waiting", "needs a reset")
	u.SetGPU(1, func(g *testgpu.GPU) { g.Recovery = 0 })
	u.equal("b's GPUs", u.await(2, "done 0", "").GPUs, []int{1})
}

func TestATaskGetsIndicesOrUUIDsAndNeverBoth(t *testing.T) {
	u := newUser(t, 3)
	u.SetGPU(1, func(g *testgpu.GPU) { g.Lost = true })
	u.add("gpuwork pair #gq gpus=2", "gpuwork one")
	u.drain(0)
	u.equal("the pair's devices", u.Started("pair").Devices, testgpu.UUID(0)+","+testgpu.UUID(2))
	u.equal("the other's", u.Started("one").Devices, "0")
}
