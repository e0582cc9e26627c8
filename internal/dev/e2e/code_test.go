package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuqueue/internal/dev/testrepo"
)

// inProject puts the user into a repository whose fit.sh is the given script. The task file stays at home.
func (u user) inProject(script string) (user, testrepo.Repo) {
	repo := testrepo.New(u.t, u.path("project"), "echo old >lib; cat >fit.sh <<'END'\n"+script+"\nEND")
	u.file = u.queue()
	u.dir = repo.Dir
	return u, repo
}

type source struct {
	Code     string
	Dirty    *bool
	Warnings []string
}

func (u user) sources() []source {
	u.t.Helper()
	var status struct{ Tasks []source }
	u.must(json.Unmarshal([]byte(u.do("status", "--all", "--json")), &status))
	return status.Tasks
}

const noCopies = "find . -path '*gpuqueue*'"

func TestABurstOfTasksGetsOneCodeFromFewRunsOfGit(t *testing.T) {
	u, repo := newUser(t, 2).inProject("echo $1 >out$1; echo $1 >>all")
	u.file = u.path("queue.txt")
	repo.Do(`mkdir ../bin; printf '#!/bin/sh\necho >>%s/../runs\nexec %s "$@"' "$PWD" "$(type -P git)" >../bin/git; chmod +x ../bin/git`)
	u.add("#gq each", "for i in {1..60}; do sh fit.sh $i; done")
	u.with("PATH=" + u.path("../bin") + ":" + os.Getenv("PATH")).drain(0)

	sources := u.sources()
	for _, s := range sources {
		if s.Code == "" || s.Code != sources[0].Code || *s.Dirty {
			t.Fatalf("got %+v after %+v", s, sources[0])
		}
	}
	if runs := len(u.read("../runs")); runs == 0 || runs > 6 {
		t.Errorf("git ran %d times", runs)
	}
}

func TestEachAttemptKeepsItsOwnCode(t *testing.T) {
	u, repo := newUser(t, 1).inProject("exit 1")
	u.start()
	u.add("sh fit.sh")
	u.await(1, "failed 1", "")
	first := u.sources()[0]
	repo.Do("echo 'echo mended' >fit.sh")
	u.do("retry", "1")
	u.await(1, "done 0", "")

	second := u.sources()[0]
	if first.Code == "" || second.Code == first.Code || *first.Dirty || !*second.Dirty {
		t.Fatalf("got %+v, then %+v", first, second)
	}
	u.contains(u.do("show", "--json", "1"), first.Code, second.Code)
	u.contains(u.do("show", "--diff", "1"), "+echo mended")
	u.do("prune", "--all")
	repo.Prints("ls "+u.state("code/diffs"), "")
}

func TestASnapshotLastsUntilItIsTakenAnew(t *testing.T) {
	u, repo := newUser(t, 1).inProject("cat lib >>seen; exit 1")
	u.add("# none yet")
	u.do("pause")
	u.start().says("paused")
	u.do("add", "--snapshot", "yes", "--retries", "1", "--", "sh", "fit.sh")
	repo.Do("echo new >lib")
	if u.sources()[0].Code == "" {
		t.Error("a waiting task shows no code")
	}
	u.do("resume")
	u.await(1, "failed 1", "")

	u.do("pause")
	u.contains(u.prepare("retry", "1").start().exits(0), "gpuqueue set 1 snapshot=yes")
	u.do("set", "1", "snapshot=yes", "retries=0")
	repo.Do("echo newer >lib")
	u.do("resume")
	u.await(1, "failed 1", "")
	repo.Prints("cat seen; "+noCopies, "old old new")

	u.do("prune", "--all")
	repo.Prints("cat seen; ls "+u.state("code/stored"), "old old new")
}

func TestASweepSharesOneSnapshotAndDependantsFindItsOutputs(t *testing.T) {
	u, repo := newUser(t, 2).inProject("cat lib >out$1; echo new >$GPUQUEUE_PROJECT/lib")
	u.dir = u.Home
	u.add("cd project", "#gq each name=fit", "for i in 1 2 3; do sh fit.sh $i; done", "cat out? >all #gq after=fit snapshot=no")
	u.drain(0, "--defaults", "snapshot=yes")
	repo.Prints("cat all; ls "+u.state("code/stored")+" | wc -l", "old old old 1")
}

func TestOutputsComeBackHoweverAnAttemptEnds(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(user, *process){
		"no runner": func(u user, runner *process) {
			runner.kill()
			u.Finish("a")
			u.Until("the outputs", func() bool { return u.read("out") != "" })
			u.await(1, "done 0", "")
		},
		"cancel": func(u user, _ *process) {
			u.do("cancel", "1")
			u.await(1, "cancelled 143", "")
		},
		"giving way": func(u user, _ *process) {
			u.do("pause")
			u.do("requeue", "1")
			u.await(1, "waiting", "")
		},
		"power cut": func(u user, runner *process) {
			runner.kill()
			u.cutPower()
			u.alterAttempts("boot", "an-earlier-boot")
			u.await(1, "lost", "")
		},
	} {
		t.Run(name, func(t *testing.T) {
			u, repo := newUser(t, 1).inProject("echo 1 >out; echo task >lib; exec gpuwork a 600")
			u.add("sh fit.sh #gq snapshot=yes")
			runner := u.start()
			u.Started("a")
			repo.Do("echo user >lib")
			end(u, runner)
			repo.Prints("cat out lib lib.gq-1; "+noCopies, "1 user task")
			u.contains(u.do("show", "1"), "lib.gq-1")
		})
	}
}

func TestWhatATaskLeavesRunningKeepsItsCopy(t *testing.T) {
	u, repo := newUser(t, 1).inProject("echo 1 >out; (gpuwork a 600; echo 2 >>out; cat lib >late) &")
	u.add("sh fit.sh #gq snapshot=yes")
	u.drain(0)
	repo.Prints("cat out; echo new >lib", "1")
	u.Started("a")
	u.Finish("a")
	u.Until("the copy to go", func() bool { return repo.Do("ls .git | grep gpuqueue || :") == "" })
	repo.Prints("cat out late", "1 2 old")
}

func TestASnapshotsSupervisorKilledAtEachStep(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"supervisor-ended", "collect-planned", "collect-recorded", "collect-moved", "collect-done", "copy-retired"} {
		t.Run(step, func(t *testing.T) {
			u, repo := newUser(t, 1).inProject("echo task >lib; echo task >mine; mkdir d; echo 1 >d/out; echo user >$GPUQUEUE_PROJECT/mine; gpuwork a 600")
			u.add("sh fit.sh #gq snapshot=yes")
			runner := u.dyingAt(step).start()
			u.Started("a")
			runner.kill()
			u.Finish("a")
			u.await(1, "lost", "")
			repo.Prints("cat lib* mine* d/*; "+noCopies, "task user task 1")
			u.contains(u.do("show", "1"), "mine.gq-1")
		})
	}
	for _, step := range []string{"snapshot-written", "copy-ordered", "copy-built"} {
		t.Run(step, func(t *testing.T) {
			u, repo := newUser(t, 1).inProject("cat lib >>out")
			u.add("sh fit.sh #gq snapshot=yes")
			runner := u.dyingAt(step).start()
			u.Until("the kill", func() bool {
				orders, _ := filepath.Glob(u.state("code/copies/1-*"))
				return runner.over() || len(orders) > 0
			})
			runner.kill()
			u.drain(0)
			repo.Prints("cat out; "+noCopies, "old")
		})
	}
}

func TestASnapshotThatCannotBeTakenSaysWhatToDo(t *testing.T) {
	u := newUser(t, 1)
	u.must(os.Mkdir(u.path("project"), 0o755))
	u.contains(u.prepare("run", "--snapshot", "yes", "--", "true").start().exits(2), "gpuqueue add --snapshot yes")
	u.add("cd project", "sh fit.sh #gq snapshot=yes", "gpuwork other")
	u.start()
	u.await(2, "done 0", "")
	refused := u.await(1, "invalid", "`git init`")

	_, advice, _ := strings.Cut(refused.Reason, "run `gpuqueue ")
	advice, _, _ = strings.Cut(advice, "`")
	u.inProject("cat " + u.path("project/lib"))
	u.do(strings.Fields(advice)...)
	u.await(1, "done 0", "")
	if warnings := u.sources()[0].Warnings; !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, "fit.sh names code") }) {
		t.Errorf("got %q", warnings)
	}
}

func TestSlurmRecordsCodeAndRefusesSnapshots(t *testing.T) {
	u, _ := newCluster(t, 1)
	u, _ = u.inProject("true")
	u.add("sh fit.sh", "sh fit.sh #gq snapshot=yes")
	u.drain(1)
	u.equal("the reason", u.outcomes("done 0", "invalid")[1].Code, "snapshot_on_cluster")
	if u.sources()[0].Code == "" {
		t.Error("the job has no code")
	}
}
