package e2e

import (
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
)

var packing = []string{"--defaults", "vram=auto", "--warm-up", "300ms", "--interval", "50ms"}

func TestASweepIsPackedAndWhatIsLearnedLasts(t *testing.T) {
	for file, sweep := range map[string]string{
		"q.txt":  "for m in cnn mlp vit; do gpuwork $m 600 8192; done #gq each",
		"q.yaml": "- run: gpuwork {m} 600 8192\n  matrix: {m: [cnn, mlp, vit]}",
	} {
		t.Run(file, func(t *testing.T) {
			u := newUser(t, 1).with("GPUWORK_UTIL=40").onFile(file)
			u.add(sweep)
			runner := u.start(packing...)
			u.Started("mlp")
			u.await(3, "waiting", "needs 1 GPU with 8.8G and 40% of its time free")
			runner.kill()

			const learned = "seen to use up to 8G"
			u.contains(u.do("status"), "tasks 1-3 (vram=auto): "+learned)
			u.Finish("cnn")
			u.start("--defaults", "vram=auto")
			u.Started("vit")
			u.contains(u.do("show", "1"), learned, "40% load")
		})
	}
}

func TestTheYoungestGivesWayOnAFullCard(t *testing.T) {
	u := newUser(t, 1).with("GPUWORK_UTIL=10")
	u.SetGPU(0, func(g *testgpu.GPU) { g.Total = 20000 })
	u.add("gpuwork s1 600 2000", "gpuwork s2 600 17000")
	u.start(packing...)
	u.await(2, "waiting", "it gave way: GPU 0 was nearly full")
	u.ran("s1", "s2")
	u.Finish("s1")
	u.equal("the attempts", u.await(2, "running", "").Attempts, 2)
}

func TestAFailureAfterSharingGetsOneRerunAlone(t *testing.T) {
	u := newUser(t, 1).with("GPUWORK_UTIL=10")
	u.add("gpuwork s1 600 2000 0 0", "gpuwork s2 0 2000 0 7")
	runner := u.start(append(packing, "--exit-when-empty")...)
	u.await(2, "waiting", "to itself, since sharing one went wrong")
	u.Finish("s1")
	u.equal("the reruns", strings.Count(runner.exits(1), "after sharing a GPU: exit status 7"), 1)
	u.outcomes("done 0", "failed 7")
	u.ran("s1", "s2", "s2")
}

func TestAnotherQueueStaysOffAPackedGPU(t *testing.T) {
	u := newUser(t, 1).with("GPUWORK_UTIL=10")
	u.add("gpuwork s1 600 2000", "gpuwork s2 600 2000")
	u.start(packing...)
	u.Started("s2")

	other := u.onFile("other.txt")
	other.add("gpuwork s3 600 2000", "gpuwork sized 600 2000 #gq vram=2G")
	other.start(append(packing, "--per-gpu", "8")...)
	other.await(1, "waiting", "running your tasks")
	other.await(2, "waiting", "running your tasks")
	u.ran("s1", "s2")
}
