package e2e

import "testing"

func TestSlurmTakesBackAWaitingJobThatIsChangedOrBeyondALimit(t *testing.T) {
	u, cluster := newCluster(t, 1)
	u.add("gpuwork a 600 #gq gpus=6", "gpuwork b #gq gpus=4", "gpuwork c #gq gpus=4")
	u.start()
	u.Started("a")
	u.await(2, "waiting", "Resources")
	u.contains(u.start("set", "1", "time=1h").exits(2), "Slurm")
	u.contains(u.start("limit", "--exclude", "0").exits(2), "Slurm")

	u.do("set", "2", "hold=yes")
	u.await(2, "waiting", "on hold")
	u.do("limit", "--max-per-user", "7")
	u.await(3, "waiting", "limited")
	u.equal("the jobs that wait", cluster.Run("squeue", "-h", "-t", "pending"), "")

	u.do("set", "2", "hold=no", "gpus=1")
	u.equal("its attempts", u.await(2, "done 0", "").Attempts, 1)
	u.ran("a", "b")
}

func TestBorrowingKeepsWithinALimit(t *testing.T) {
	u := newUser(t, 4)
	_, lines := works("t", 4, "600 #gq preemptible=yes")
	u.add(lines...)
	u.do("limit", "--max-per-user", "2")
	u.start("--max-per-user", "1", "--borrow", "--leave-free", "0")
	u.await(2, "running", "borrowed")
	u.await(3, "waiting", "")
	u.equal("the third's attempts", u.tasks()[2].Attempts, 0)
	u.contains(u.start("set", "2", "preemptible=no").exits(2), "borrowed")

	u.do("limit", "--clear")
	u.await(4, "running", "borrowed")
}
