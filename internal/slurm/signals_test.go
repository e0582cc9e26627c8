package slurm

import (
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/queue"
)

// scancel --batch sends a signal as --signal=B: does, without a minute's wait for the time limit.
func testBatchSignals(_ *testing.T, u *user) {
	u.restart()
	for _, c := range []struct {
		token, signal, status string
		limit                 time.Duration
		want                  int
	}{
		{"saved", "TERM", "0", 0, 0},
		{"failed", "TERM", "3", 0, 3},
		{"interrupted", "INT", "0", 0, 0},
		{"limited", "USR1", "4", 90 * time.Second, 4},
	} {
		job := u.job(c.token, 0, "trap 'exit "+c.status+"' "+c.signal+"; touch "+c.token+"; while :; do sleep 0.1; done")
		job.Options.Time = c.limit
		u.Start(job)
		u.until("the trap", func() bool { return !folder(u.home).lacks(c.token) })
		u.slurm.Run("scancel", "--batch", "--signal="+c.signal, u.id(c.token))
		u.exits(c.token, c.want)
	}
}

func testHiddenGPUs(t *testing.T, u *user) {
	u.restart()
	const show = "echo ${CUDA_VISIBLE_DEVICES-unset}."
	whole := u.job("whole", 0, show, "--exclusive")
	whole.Options.NoMask = true
	u.Start(whole)
	u.Start(u.job("none", 0, show, "--exclusive"))
	u.exits("whole", 0)
	u.exits("none", 0)
	if whole, none := u.read("logs/whole"), u.read("logs/none"); whole == ".\n" || none != ".\n" {
		t.Errorf("the jobs saw %q and, with gpus=0, %q", whole, none)
	}
}

func TestAPartOfAGPUIsTheTasksRequest(t *testing.T) {
	for _, c := range []struct {
		site, own string
		gpus      int
		want      string
	}{
		{"", "--gres=shard:1", 1, "--gres=shard:1"},
		{"--gres=gpu:a100", "--gres=mps:50", 1, "--gres=mps:50"},
		{"--gres=shard:2", "", 1, "--gres=shard:2"},
		{"--gres=shard:2", "", 2, "--gres=gpu:2"},
	} {
		job := dispatch.Job{GPUs: c.gpus, Options: queue.Options{Sbatch: strings.Fields(c.own)}}
		if args := sbatchArgs(job, strings.Fields(c.site), "dir"); !slices.Contains(args, c.want) {
			t.Errorf("%+v gives %q", c, args)
		}
	}
}

func TestPassingRefusalsAreTriedAgain(t *testing.T) {
	for _, message := range []string{"Rate limit exceeded, please retry later", "System submissions disabled"} {
		if got := classify("sbatch: error: Batch job submission failed: " + message); got.later == "" {
			t.Errorf("%q gives %+v", message, got)
		}
	}
}
