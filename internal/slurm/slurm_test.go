package slurm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/dev/testslurm"
)

const untilGo = "until [ -e go ]; do sleep 0.1; done"

func TestJobs(t *testing.T) {
	slurm := testslurm.Start(t, 2)
	for name, test := range map[string]func(*testing.T, *user){
		"program":        testProgram,
		"two nodes":      testTwoNodes,
		"endings":        testEndings,
		"pre-emption":    testPreemption,
		"batch signals":  testBatchSignals,
		"hidden GPUs":    testHiddenGPUs,
		"room":           testRoom,
		"stop":           testStop,
		"submit limit":   testSubmitLimit,
		"lost answer":    testLostAnswer,
		"late arrival":   testLateArrival,
		"sbatch at work": testSbatchInFlight,
		"forgotten":      testForgotten,
		"slow squeue":    testSlowSqueue,
	} {
		t.Run(name, func(t *testing.T) { test(t, newUser(t, slurm)) })
	}
}

func testProgram(t *testing.T, u *user) {
	u.cfg.Args = []string{"--gres=gpu:K20", "--comment=site"}
	u.restart()
	job := u.job("a", 2, `echo "$PWD|$OWN|$RUNNER|$CUDA_VISIBLE_DEVICES|$((MASTER_PORT - PET_MASTER_PORT))|$(trap -p)"
		squeue -h -p p -j $SLURM_JOB_ID -o '%j %l %k %b'; echo oops >&2; exit 7`)
	job.Options.Name, job.Options.Time = "my-name", time.Hour
	job.Environ = append(slices.Clone(job.Environ), "RUNNER=r", "CUDA_VISIBLE_DEVICES=9")
	job.Program.Env = []string{"OWN=$(x) 'y'\n#SBATCH -p no"}
	job.Program.Log, job.Program.ErrLog = u.home+"/%j.out", u.home+"/new/%j.err"
	check(t, os.WriteFile(job.Program.Log, []byte("before\n"), 0o600))
	u.Start(job)
	got := u.exits("a", 7)
	want := "before\n" + u.home + "|$(x) 'y'\n#SBATCH -p no|r|0,1|0|\nmy-name 1:00:00 site gres:gpu:K20:2\n"
	if log := strings.ReplaceAll(u.read("%j.out"), "gres/", "gres:"); log != want || u.read("new/%j.err") != "oops\n" {
		t.Errorf("log %q, want %q; errors %q", log, want, u.read("new/%j.err"))
	}
	if !slices.Equal(got.GPUs, []int{0, 1}) || got.Began.IsZero() || got.Ended.Before(got.Began) {
		t.Errorf("got %+v", got)
	}
	u.Forget("a")
	if left, _ := os.ReadDir(u.cfg.Dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func testTwoNodes(t *testing.T, u *user) {
	u.wrap("squeue", `echo >>"$home/calls"; exec $real "$@"`)
	u.restart()
	began := time.Now()
	for i := range 8 {
		u.Start(u.job(fmt.Sprint(i), 4, `echo $SLURMD_NODENAME:$CUDA_VISIBLE_DEVICES $MASTER_PORT >>ran; `+untilGo))
	}
	u.until("four jobs", func() bool { return strings.Count(u.read("ran"), "\n") == 4 })
	if words := strings.Fields(u.read("ran")); len(slices.Compact(slices.Sorted(slices.Values(words)))) != 8 || !strings.Contains(u.read("ran"), "n2:") {
		t.Errorf("jobs share GPUs or ports: %q", words)
	}
	u.await("4", dispatch.JobPending, "(Resources)")
	u.touch("go")
	for i := range 8 {
		u.exits(fmt.Sprint(i), 0)
	}
	if calls, most := len(u.read("calls")), int(time.Since(began)/u.cfg.Interval)+1; calls > most || strings.Count(u.read("ran"), "\n") != 8 {
		t.Errorf("%d calls of squeue in %d intervals; ran:\n%s", calls, most, u.read("ran"))
	}
	u.Start(u.job("wide", 4, "srun printenv SLURMD_NODENAME | sort", "--nodes=2", "--gres=gpu:2"))
	u.exits("wide", 0)
	if u.read("logs/wide") != "n1\nn2\n" {
		t.Errorf("ranks ran on %q", u.read("logs/wide"))
	}
}

func testEndings(_ *testing.T, u *user) {
	u.restart()
	slow, nowhere := u.job("slow", 1, "sleep 100"), u.job("nowhere", 1, "true")
	slow.Options.Time, nowhere.Program.Dir = 500*time.Millisecond, u.home+"/missing"
	for _, job := range []dispatch.Job{
		u.job("rejected", 1, "true", "--partition=nope"), u.job("greedy", 9, "true"), u.job("array", 1, "true", "-a1-3"),
		slow, nowhere, u.job("held", 1, "true", "--hold"), u.job("killed", 0, "kill -KILL $$"),
		u.job("running", 1, "trap 'exit 0' TERM; touch up; sleep 100 & wait"), u.job("silent", 0, "kill -KILL $PPID"),
	} {
		u.Start(job)
	}
	u.await("rejected", dispatch.JobFailed, "Invalid partition name")
	u.await("greedy", dispatch.JobFailed, "Requested node configuration is not available")
	u.await("array", dispatch.JobFailed, "could not follow")
	u.await("slow", dispatch.JobFailed, "timed out")
	u.await("nowhere", dispatch.JobFailed, "No such file or directory")
	u.exits("killed", 137)
	u.await("silent", dispatch.JobFailed, "left no result")
	u.await("held", dispatch.JobPending, "JobHeld")
	u.until("the trap", func() bool { return !folder(u.home).lacks("up") })
	u.slurm.Run("scancel", u.id("held"), u.id("running"))
	u.await("held", dispatch.JobCancelled, "CANCELLED")
	u.await("running", dispatch.JobCancelled, "CANCELLED")
}

func testPreemption(_ *testing.T, u *user) {
	u.restart().Start(u.job("low", 8, "sleep 100", "-w", "n1"))
	u.await("low", dispatch.JobRunning, "")
	u.Start(u.job("high", 8, "true", "-w", "n1", "-p", "urgent"))
	u.await("low", dispatch.JobFailed, "PREEMPTED")
	u.exits("high", 0)
}

func testRoom(t *testing.T, u *user) {
	u.cfg.MaxPending = 2
	u.wrap("squeue", `echo >>"$home/calls"; exec $real "$@"`)
	byHand := u.slurm.Run("sbatch", "--parsable", "--hold", "-a", "1-2", "-n", "3", "--gpus-per-task=1", "--wrap", "true")
	u.restart()
	time.Sleep(2 * u.cfg.Interval) // for something not to happen
	if calls, room := u.read("calls"), u.Room(); calls != "" || room.Jobs != 0 || room.Reason == "" {
		t.Fatalf("before it was asked: %d calls, %+v", len(calls), room)
	}
	<-u.Changed()
	if room := u.Room(); room != (dispatch.Room{Held: 6, Jobs: 2}) {
		t.Fatalf("got %+v", room)
	}
	u.Start(u.job("a", 2, "true", "--hold"))
	u.Start(u.job("b", 1, "true", "--hold"))
	want := dispatch.Room{Held: 9, Reason: "2 jobs already pending in Slurm"}
	before := u.Room()
	u.await("b", dispatch.JobPending, "JobHeld")
	if after := u.Room(); before != want || after != want {
		t.Errorf("got %+v, then %+v", before, after)
	}
	u.slurm.Run("scancel", byHand)
	u.Stop("a")
	u.Stop("b")
	u.until("room", func() bool { return u.Room() == dispatch.Room{Jobs: 2} })
}

func testStop(t *testing.T, u *user) {
	running, held := u.job("running", 1, "sleep 100"), u.job("held", 1, "touch ran", "--hold")
	u.restart().Start(running)
	u.Start(held)
	u.await("running", dispatch.JobRunning, "")
	u.await("held", dispatch.JobPending, "JobHeld")
	u.restart()
	for _, token := range []string{"running", "held"} {
		u.Adopt(dispatch.Job{Token: token})
		u.Stop(token)
	}
	u.restart()
	for _, token := range []string{"running", "held"} {
		u.awaitState(u.id(token), "CANCELLED")
		u.Adopt(dispatch.Job{Token: token})
		u.await(token, dispatch.JobCancelled, "")
	}
	if !folder(u.home).lacks("ran") {
		t.Error("a stopped job ran")
	}
}

func testSubmitLimit(t *testing.T, u *user) {
	u.wrap("sbatch", `[ -e "$home/go" ] && exec $real "$@"
		echo "sbatch: error: QOSMaxSubmitJobPerUserLimit
sbatch: error: Batch job submission failed: Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)" >&2; exit 1`)
	u.restart().Start(u.job("a", 1, "true"))
	u.await("a", dispatch.JobPending, "QOSMaxSubmitJobPerUserLimit")
	check(t, u.Sync(t.Context()))
	if room := u.Room(); room.Jobs != 0 || !strings.Contains(room.Reason, "QOSMaxSubmit") {
		t.Errorf("got %+v", room)
	}
	u.touch("go")
	u.exits("a", 0)
}

const timedOut = `echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`

func testLostAnswer(_ *testing.T, u *user) {
	u.wrap("sbatch", `$real "$@" >"$home/id"; `+timedOut)
	u.restart().Start(u.job("a", 1, "true", "--hold"))
	u.await("a", dispatch.JobPending, "JobHeld")
	u.slurm.Run("scontrol", "release", strings.TrimSpace(u.read("id")))
	u.exits("a", 0)
}

// A request that reaches the controller after its job was given up must not run the task.
func testLateArrival(t *testing.T, u *user) {
	u.wrap("sbatch", `cp "${@: -1}" "$home/copy"; `+timedOut)
	u.restart().Start(u.job("a", 1, "touch ran"))
	u.await("a", dispatch.JobUnbegun, "")
	u.restart().Adopt(dispatch.Job{Token: "a"})
	u.await("a", dispatch.JobUnbegun, "")
	u.awaitState(u.slurm.Run("sbatch", "--parsable", u.home+"/copy"), "FAILED")
	waiting := u.slurm.Run("sbatch", "--parsable", "--hold", u.cfg.Dir+"/a/"+batchFile)
	u.Forget("a")
	u.awaitState(u.slurm.Run("sbatch", "--parsable", u.home+"/copy"), "FAILED")
	check(t, u.Sync(t.Context()))
	u.awaitState(waiting, "CANCELLED")
	if !folder(u.home).lacks("ran") {
		t.Error("the task ran")
	}
}

func testSbatchInFlight(t *testing.T, u *user) {
	u.wrap("sbatch", `touch up; `+untilGo+`; exec $real "$@"`)
	u.restart().Start(u.job("a", 1, "echo ran"))
	u.Start(u.job("b", 1, "echo ran"))
	u.until("sbatch", func() bool { return !folder(u.home).lacks("up") })
	u.restart().Adopt(dispatch.Job{Token: "a"})
	u.Adopt(dispatch.Job{Token: "b"})
	check(t, u.Sync(t.Context()))
	u.await("b", dispatch.JobUnbegun, "")
	u.await("a", dispatch.JobPending, "being submitted")
	u.touch("go")
	u.exits("a", 0)
	if u.read("logs/a") != "ran\n" || u.read("logs/b") != "" {
		t.Errorf("logs %q and %q", u.read("logs/a"), u.read("logs/b"))
	}
}

func testForgotten(t *testing.T, u *user) {
	u.restart()
	for token, script := range map[string]string{"done": "exit 3", "vanished": "kill -KILL $PPID", "cancelled": "sleep 100"} {
		u.Start(u.job(token, 1, untilGo+"; "+script))
		u.await(token, dispatch.JobRunning, "")
	}
	u.Start(u.job("held", 1, "true", "--hold"))
	held := u.id("held")
	u.restart().touch("go")
	u.slurm.Run("scancel", held, u.id("cancelled"))
	u.until("the end", func() bool { return u.slurm.Run("squeue", "-h") == "" })

	u.wrap("squeue", "true") // Slurm takes minutes to forget
	u.restart()
	for _, token := range []string{"done", "vanished", "cancelled", "held"} {
		u.Adopt(dispatch.Job{Token: token})
	}
	u.exits("done", 3)
	u.await("cancelled", dispatch.JobCancelled, "CANCELLED AT")
	u.await("held", dispatch.JobCancelled, "before it began")
	if got := u.await("vanished", dispatch.JobLost, "no result"); got.ExitCode != nil {
		t.Errorf("exit code %d, which nobody saw", *got.ExitCode)
	}
}

func testSlowSqueue(t *testing.T, u *user) {
	u.wrap("squeue", `while [ -e "$home/slow" ]; do sleep 0.1; done; exec $real "$@"`)
	u.restart().until("room", func() bool { return u.Room().Jobs > 0 })
	u.touch("slow")
	u.Start(u.job("a", 1, "exit 4"))
	u.exits("a", 4)
	u.until("a pause", func() bool { room := u.Room(); return room.Jobs == 0 && strings.Contains(room.Reason, "squeue") })
	check(t, os.Remove(u.home+"/slow"))
	u.until("room", func() bool { return u.Room().Jobs > 0 })
}

func TestControllerDown(t *testing.T) {
	u := newUser(t, testslurm.Start(t, 1, "MessageTimeout=2")).restart()
	u.Start(u.job("running", 1, "sleep 100"))
	u.await("running", dispatch.JobRunning, "")
	u.slurm.StopController()
	u.Start(u.job("new", 1, "echo ran"))
	u.until("a pause", func() bool {
		room := u.Room()
		return room.Jobs == 0 && strings.Contains(room.Reason, "Unable to contact")
	})
	u.await("new", dispatch.JobPending, "Unable to contact")
	u.await("running", dispatch.JobRunning, "")
	u.Stop("running")
	if err := u.Close(); err == nil {
		t.Error("Close hides that the job was not cancelled")
	}

	u.slurm.StartController()
	u.Cluster = nil
	u.restart().Adopt(dispatch.Job{Token: "running"})
	u.Adopt(dispatch.Job{Token: "new"})
	u.await("running", dispatch.JobCancelled, "")
	u.await("new", dispatch.JobUnbegun, "")
}

func TestNewRefuses(t *testing.T) {
	for want, cfg := range map[string]Config{
		"needs sbatch":     {Environ: []string{"PATH=" + t.TempDir()}},
		"--clusters":       {Args: []string{"--clusters=other"}},
		"--gpus would":     {Args: []string{"-p", "x", "-G2"}},
		"is not an option": {Args: []string{"gpu"}},
	} {
		cfg.Dir = t.TempDir()
		if _, err := New(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
