package slurm

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"gpuqueue/dispatch"
)

// withoutSlurm is a user whose sbatch lasts while the file "busy" exists, and whose Slurm has no jobs.
func withoutSlurm(t *testing.T) *user {
	u := &user{t: t, home: t.TempDir()}
	u.cfg = Config{Dir: u.home + "/state", Interval: time.Hour, Environ: []string{"PATH=" + u.home + ":" + os.Getenv("PATH")}}
	for name, code := range map[string]string{
		"sbatch":  ": >up; while [ -e busy ]; do sleep 0.05; done; echo 7",
		"squeue":  ":",
		"scancel": ":",
	} {
		check(t, os.WriteFile(filepath.Join(u.home, name), []byte("#!/bin/sh\n"+code+"\n"), 0o700))
	}
	return u.restart()
}

func TestAFolderThatHangsHoldsUpNoCallOfTheRunner(t *testing.T) {
	u := withoutSlurm(t)
	f := folder(u.cfg.Dir + "/hung")
	check(t, os.Mkdir(string(f), 0o700))
	check(t, f.write(idFile, "5\n"))
	check(t, os.Symlink("1 job 5 1700000000 0 1", f.path(markFile)))
	u.Adopt(dispatch.Job{Token: "hung"})

	// Opening a FIFO returns once the backend has opened it too, whose read then waits for this end.
	check(t, syscall.Mkfifo(f.path(resultFile), 0o600))
	fifo, err := os.OpenFile(f.path(resultFile), os.O_WRONLY, 0)
	check(t, err)
	defer fifo.Close()
	check(t, os.Remove(f.path(resultFile)))

	answered := make(chan []dispatch.Update, 1)
	go func() {
		u.Room()
		u.Forget("other")
		answered <- u.Poll()
	}()
	select {
	case updates := <-answered:
		if len(updates) != 1 || updates[0].Phase != dispatch.JobRunning {
			t.Errorf("got %+v", updates)
		}
	case <-time.After(30 * time.Second):
		t.Error("the runner waits for a job's folder")
	}
}

func TestCloseEndsTheLoopsButNotAnSbatch(t *testing.T) {
	u := withoutSlurm(t)
	u.touch("busy")
	u.Start(u.job("a", 1, "true"))
	u.until("sbatch", func() bool { return !folder(u.home).lacks("up") })
	check(t, u.Close())

	stacks := make([]byte, 1<<20)
	stacks = stacks[:runtime.Stack(stacks, true)]
	if strings.Contains(string(stacks), "(*cluster).submitLoop(") {
		t.Errorf("the loop outlives Close:\n%s", stacks)
	}
	check(t, os.Remove(u.home+"/busy"))
	if id := u.id("a"); id != "7" {
		t.Errorf("sbatch left the id %q", id)
	}
}
