package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
	"gpuqueue/internal/dev/testslurm"
)

// onCluster is a user on a login node, which has no driver.
func onCluster(t *testing.T, cluster *testslurm.Cluster) user {
	u := newSerialUser(t, 0)
	t.Cleanup(func() {
		u.EndProcesses() // or a runner or an sbatch could submit another
		cluster.EndJobs(u.Dir)
	})
	u.write(testgpu.Library, "")
	return u.with(cluster.Env...).with("LD_LIBRARY_PATH="+u.Home, "GPUQUEUE_BACKEND=slurm", "GPUQUEUE_INTERVAL=300ms")
}

func newCluster(t *testing.T, nodes int) (user, *testslurm.Cluster) {
	t.Parallel()
	cluster := testslurm.Start(t, nodes)
	return onCluster(t, cluster), cluster
}

func TestSlurmDrainsAFileOverTwoNodes(t *testing.T) {
	u, _ := newCluster(t, 2)
	u.add("echo $SLURMD_NODENAME >>nodes; gpuwork a 600 #gq gpus=5 name=train",
		"echo $SLURMD_NODENAME >>nodes; gpuwork b 600 #gq gpus=5 name=train",
		"gpuwork try$GPUQUEUE_ATTEMPT 0 100 0 $((2 - GPUQUEUE_ATTEMPT)) #gq retries=1",
		"gpuwork report 0 100 0 7 #gq after=train gpus=0",
		"gpuwork never #gq after=prev")
	runner := u.start("--max-per-user", "10", "--exit-when-empty")
	u.Started("a")
	u.Started("b")
	u.equal("nodes", slices.Sorted(strings.FieldsSeq(u.read("nodes"))), []string{"n1", "n2"})
	u.await(3, "waiting", "--max-per-user is 10") // though the nodes have room
	u.ran("a", "b")
	u.Finish("a")
	u.Started("try1")
	u.await(4, "waiting", "train")
	u.Finish("b")
	runner.exits(1)
	u.outcomes("done 0", "done 0", "done 0", "failed 7", "skipped")
	u.ran("a", "b", "try1", "try2", "report")
	u.contains(u.do("logs", "3"), "try1 is working", "try2 is working")
	u.equal("the file", u.left(), "")
}

func TestSlurmReasonsAndCancel(t *testing.T) {
	u, cluster := newCluster(t, 1)
	u.add("gpuwork a 600 #gq gpus=4", "gpuwork b 600 #gq gpus=4", "gpuwork c #gq gpus=8", "gpuwork d #gq gpus=8")
	runner := u.start()
	u.Started("a")
	u.Started("b")
	u.await(3, "waiting", "Resources")
	u.do("cancel", "1", "3")
	u.Until("both to be cancelled", func() bool { tasks := u.tasks(); return tasks[0].State == "cancelled" && tasks[2].State == "cancelled" })
	u.await(4, "waiting", "Resources")
	runner.kill()
	u.do("cancel", "--all")
	u.Until("an empty cluster", func() bool { return cluster.Run("squeue", "-h") == "" })
	u.drain(0)
	for _, task := range u.tasks() {
		u.equal(task.Command, task.State, "cancelled")
	}
	u.ran("a", "b")
}

func TestSlurmControllerDown(t *testing.T) {
	u, cluster := newCluster(t, 1)
	u.add("gpuwork a 600 100 0 7")
	u.start()
	u.Started("a")
	cluster.StopController()
	u.add("gpuwork b")
	u.Finish("a")
	u.await(1, "failed 7", "") // a result needs no controller
	u.await(2, "waiting", "controller")
	cluster.StartController()
	u.await(2, "done 0", "")
	u.ran("a", "b")
}

func TestSlurmLongSweepStaysInTheFile(t *testing.T) {
	u, cluster := newCluster(t, 1)
	_, lines := works("s", 10_000, "600 #gq gpus=8")
	u.add(lines...)
	u.start("--max-pending", "3")
	u.Started("s0")
	u.untilLeft(strings.Join(lines[4:], "\n") + "\n")
	u.must(u.Command("sed", "-i", "/gpuwork s4 /d", u.queue()).Run())
	u.Finish("s0")
	u.untilLeft(strings.Join(lines[6:], "\n") + "\n")
	u.Until("one job running and three pending", func() bool { return cluster.Run("squeue", "-h", "-S", "i", "-o", "%t") == "R\nPD\nPD\nPD" })
	u.contains(u.do("status", "5"), "removed")
}

// These share a cluster, each with a queue of its own.
func TestSlurmJobs(t *testing.T) {
	t.Parallel()
	cluster := testslurm.Start(t, 2)
	run := func(name string, test func(u user)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(onCluster(t, cluster))
		})
	}
	run("rejected", func(u user) {
		u.add("gpuwork a #gq sbatch=--partition=nowhere", "gpuwork b")
		u.drain(1)
		u.contains(u.outcomes("failed", "done 0")[0].Reason, "partition")
		u.ran("b")
	})
	run("sbatch line", func(u user) {
		u.must(os.Mkdir(u.path("project"), 0o755))
		u.write("project/gpu.slurm", "#!/bin/bash\n#SBATCH --gres=gpu:K20:2\n#SBATCH -J fold\n"+
			"echo $1 $SLURM_JOB_NAME $SLURM_GPUS_ON_NODE $SLURM_CLUSTER_NAME\nexit 3\n")
		u.add("cd project", "sbatch gpu.slurm resnet")
		u.drain(1)
		u.outcomes("failed 3")
		u.equal("the output", u.read("project/slurm-1.out"), "resnet fold 2 test\n")
	})
	for _, step := range []string{"start-committed", "slurm-start", "slurm-written", "slurm-prepared", "slurm-sending", "slurm-sent", "slurm-answered", "end-committed"} {
		run("killed at "+step, func(u user) {
			u.add("gpuwork a")
			u.dyingAt(step).start().exits(killed)
			u.add("gpuwork b")
			u.drain(0)
			u.outcomes("done 0", "done 0")
			u.ranOnCluster(cluster, "a", "b")
		})
	}
	run("killed at slurm-fenced", func(u user) {
		u.add("gpuwork a")
		u.dyingAt("slurm-prepared").start().exits(killed)
		u.dyingAt("slurm-fenced").start().exits(killed)
		u.drain(0)
		u.outcomes("done 0")
		u.ranOnCluster(cluster, "a")
	})
	run("killed at slurm-cancelling", func(u user) {
		u.add("gpuwork a 600")
		runner := u.dyingAt("slurm-cancelling").start()
		u.Started("a")
		u.prepare("cancel", "1").start().exit() // the runner may die before it answers
		runner.exits(killed)
		u.drain(0)
		u.equal("state", u.tasks()[0].State, "cancelled")
		u.ranOnCluster(cluster, "a")
	})
}

// ranOnCluster is ran, once Slurm holds no job of this user's that could still add a run.
func (u user) ranOnCluster(cluster *testslurm.Cluster, names ...string) {
	u.t.Helper()
	u.Until("the jobs to leave Slurm", func() bool {
		return !strings.Contains(cluster.Run("squeue", "-h", "-o", "%o"), fmt.Sprint(u.Home, "/"))
	})
	u.ran(names...)
}

// A job that is still pending when its test ends would start as the others are killed, and write to a home that is being removed.
func TestSlurmJobsEndWithTheirTest(t *testing.T) {
	t.Parallel()
	cluster := testslurm.Start(t, 1)
	t.Run("a test that leaves jobs", func(t *testing.T) {
		u := onCluster(t, cluster)
		u.add("gpuwork a 600 #gq gpus=8", "gpuwork b 600 #gq gpus=8")
		u.start()
		u.await(2, "waiting", "Resources")
	})
	if left := cluster.Run("squeue", "-h"); left != "" {
		t.Errorf("jobs outlive their test:\n%s", left)
	}
}
