package e2e

import (
	"encoding/json"
	"strings"
	"testing"
)

// going is what status --json says of a running task's output.
type going struct {
	Progress      *float64
	SecondsLeft   *int   `json:"seconds_left"`
	SilentSeconds *int   `json:"silent_seconds"`
	LastLine      string `json:"last_line"`
}

func (u user) going() going {
	var status struct{ Tasks []going }
	u.must(json.Unmarshal([]byte(u.do("status", "--json")), &status))
	return status.Tasks[0]
}

func TestProgressIsShownWithOrWithoutARunner(t *testing.T) {
	u := newUser(t, 1)
	u.write("fit.sh", `printf '\r 25%%|#  | 100/400 [16:40<50:00, 10.0s/it]'; gpuwork a 600 >/dev/null
printf '\r 99%%|###| 399/400 [16:40<00:01, 1.0s/it]'; gpuwork b 600 >/dev/null`)
	u.add("bash fit.sh > out-{id}.txt")
	runner := u.start()
	u.Started("a")
	g := u.going()
	u.equal("its progress", []any{*g.Progress, *g.SecondsLeft > 2900, strings.HasPrefix(g.LastLine, "25%")}, []any{0.25, true, true})

	runner.kill()
	u.Finish("a")
	u.Started("b")
	u.Until("the bar to stand still", func() bool { return *u.going().SilentSeconds >= 1 })
	g = u.going()
	u.equal("when it hangs", []any{*g.Progress, g.SecondsLeft == nil}, []any{0.9975, true})
}

func TestAStalledTaskIsStoppedAndAWorkerIsNot(t *testing.T) {
	u := newUser(t, 3)
	u.add("GPUWORK_UTIL=0 gpuwork hung$GPUQUEUE_ATTEMPT 600 #gq stall=1s retries=1",
		"gpuwork quiet 600 #gq stall=2s",
		"while sleep 0.1; do echo on; done > talk.log #gq stall=2s",
		"sleep 600 #gq gpus=0")
	u.start("--interval", "100ms")
	u.Started("quiet")
	u.do("set", "4", "stall=1s")
	u.await(4, "failed 143", "stalled: silent for 1s")
	hung := u.await(1, "failed 143", "stalled: silent with idle GPUs for 1s")
	u.equal("its end", []any{hung.Code, hung.Attempts}, []any{"stalled", 2})
	u.outcomes("failed 143", "running", "running", "failed 143")
}

func TestARunawayLogIsStopped(t *testing.T) {
	u := newUser(t, 1)
	u.write("old.log", strings.Repeat("old\n", 1<<20))
	u.add("while sleep 0.05; do yes | head -c 200000; done #gq retries=1", "sleep 0.5 #gq log=old.log")
	u.drain(1, "--max-log", "1M", "--interval", "1h")
	runaway := u.outcomes("failed 143", "done 0")[0]
	u.equal("its end", []any{runaway.Code, runaway.Attempts}, []any{"log_too_large", 1})
}

func TestAFailureIsToldByItsCause(t *testing.T) {
	u := newUser(t, 1)
	u.add("echo 'KeyError: 3'; echo ====; exit 1 #gq log=all.log", "exit 2 #gq log=all.log", "sh -c 'kill -SEGV $$'",
		"test $GPUQUEUE_ATTEMPT = 2 || echo 'KeyError: 4'; exit 3 #gq retries=1")
	said := u.drain(1, "--on-event", `echo "$GPUQUEUE_EVENT_MESSAGE" >> events`)

	var reasons []string
	for _, task := range u.outcomes("failed 1", "failed 2", "failed 139", "failed 3") {
		u.equal("its code", task.Code, "exit_status")
		reasons = append(reasons, task.Reason)
	}
	u.equal("the reasons", reasons, []string{"exit status 1: KeyError: 3", "exit status 2", "exit status 139 (SIGSEGV, segmentation fault)", "exit status 3"})
	u.contains(said, "exit status 1: KeyError: 3; its log", "attempt 1 failed (exit status 3: KeyError: 4)")
	u.contains(u.read("events"), "on GPU 0: exit status 1: KeyError: 3")
}

func TestTasksThatWriteOneLogTogetherGetNoMetrics(t *testing.T) {
	u := newUser(t, 2)
	u.add("echo acc: 0.25; gpuwork a 600 #gq log=all.log", "echo acc: 0.75 #gq log=all.log", "seq 20000; echo acc: 0.125")
	runner := u.start("--exit-when-empty")
	u.await(3, "done 0", "")
	u.Finish("a")
	runner.exits(0)

	table := u.do("results")
	u.contains(table, "0.125", "put {id} in its name")
	u.equal("a mixed number is shown", strings.Contains(table, "0.75"), false)

	u.equal("a bookmark is kept", u.read(u.state("readings/3.0")) != "", true)
	u.do("prune", "--all")
	u.equal("after prune", u.read(u.state("readings/3.0")), "")
}

func TestUnderSlurmAStallIsRefusedWhereGPUsCannotBeSeen(t *testing.T) {
	u, _ := newCluster(t, 1)
	u.add("gpuwork never #gq stall=1s", "sleep 600 #gq gpus=0 stall=1s", "echo 'KeyError: 3'; exit 1")
	u.drain(1, "--grace", "1s")
	tasks := u.tasks()
	u.equal("the codes", codesOf(tasks), []string{"stall_unseen", "stalled", "exit_status"})
	u.contains(tasks[2].Reason, "KeyError: 3")
}
