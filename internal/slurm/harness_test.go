package slurm

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/dev/testslurm"
	"gpuqueue/queue"
)

// A user has a home, a queue's state in it, and a backend on a real cluster.
type user struct {
	dispatch.Cluster
	t     *testing.T
	slurm *testslurm.Cluster
	home  string
	cfg   Config
	news  map[string]dispatch.Update
}

func newUser(t *testing.T, slurm *testslurm.Cluster) *user {
	u := &user{t: t, slurm: slurm, home: filepath.Join(t.TempDir(), "50%j 'home'")}
	check(t, os.MkdirAll(u.home+"/bin", 0o700))
	t.Cleanup(func() { slurm.EndJobs(u.home) }) // after the backends have closed, and before the home goes
	u.cfg = Config{
		Dir: u.home + "/state", Interval: 300 * time.Millisecond,
		Environ: append([]string{"PATH=" + u.home + "/bin:" + os.Getenv("PATH"), "SQUEUE_PARTITION=urgent"}, slurm.Env...),
	}
	return u
}

// restart stands for a new runner.
func (u *user) restart() *user {
	if u.Cluster != nil {
		check(u.t, u.Close())
	}
	backend, err := New(u.cfg)
	check(u.t, err)
	u.t.Cleanup(func() { _ = backend.Close() })
	u.Cluster, u.news = backend, map[string]dispatch.Update{}
	return u
}

// wrap puts bash in the place of one of Slurm's commands. $real is the true one.
func (u *user) wrap(name, code string) {
	path, err := exec.LookPath(name)
	check(u.t, err)
	script := fmt.Sprintf("#!/bin/bash\nreal=%s home=${0%%/bin/*}\n%s\n", path, code)
	check(u.t, os.WriteFile(u.home+"/bin/"+name, []byte(script), 0o700))
}

func (u *user) job(token string, gpus int, script string, sbatch ...string) dispatch.Job {
	return dispatch.Job{
		Token: token, Task: 1, Attempt: 1, GPUs: gpus, Grace: time.Second, Environ: u.cfg.Environ,
		Options: queue.Options{Sbatch: sbatch},
		Program: queue.Program{Script: script, Dir: u.home, Log: u.home + "/logs/" + token},
	}
}

func (u *user) until(what string, ready func() bool) {
	u.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		for _, update := range u.Poll() {
			if u.news[update.Token].Phase > dispatch.JobRunning {
				u.t.Fatalf("news after the end: %+v", update)
			}
			u.news[update.Token] = update
		}
		if ready() {
			return
		}
		if time.Now().After(deadline) {
			u.t.Fatalf("still waiting for %s; last news: %+v", what, u.news)
		}
	}
}

// await waits until a job is in a phase, with a reason that holds some words.
func (u *user) await(token string, phase dispatch.Phase, words string) dispatch.Update {
	u.t.Helper()
	var got dispatch.Update
	matches := func() bool { return got.Token != "" && got.Phase == phase && strings.Contains(got.Reason, words) }
	u.until(token, func() bool { got = u.news[token]; return matches() || got.Phase > dispatch.JobRunning })
	if !matches() {
		u.t.Fatalf("got %+v, want phase %d with %q", got, phase, words)
	}
	return got
}

func (u *user) exits(token string, code int) dispatch.Update {
	u.t.Helper()
	got := u.await(token, dispatch.JobExited, "")
	if *got.ExitCode != code {
		u.t.Fatalf("%s exited with %d, want %d; log: %s", token, *got.ExitCode, code, u.read("logs/"+token))
	}
	return got
}

func (u *user) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(u.home, name))
	return string(content)
}

func (u *user) touch(name string) { check(u.t, os.WriteFile(filepath.Join(u.home, name), nil, 0o600)) }

func (u *user) id(token string) (id string) {
	u.t.Helper()
	u.until("the id of "+token, func() bool { id = folder(u.cfg.Dir + "/" + token).readID(); return id != "" })
	return id
}

func (u *user) awaitState(id, state string) {
	u.t.Helper()
	u.until("job "+id+" to be "+state, func() bool { return u.slurm.Run("squeue", "-h", "-t", "all", "-o", "%T", "-j", id) == state })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
