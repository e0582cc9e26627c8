package e2e

import (
	"fmt"
	"os"
	"slices"
	"testing"
)

func (u user) dyingAt(step string) user { return u.with("GPUQUEUE_CRASH_AT=" + step) }

func TestRunnerKilledAtEachStep(t *testing.T) {
	t.Parallel()
	rewrite := []string{"rewrite-written", "rewrite-committed", "rewrite-linked", "rewrite-swapped", "rewrite-kept"}
	for _, step := range append(rewrite, "start-claimed", "start-committed", "start-sent", "end-committed") {
		t.Run(step, func(t *testing.T) { killAmidAppends(newUser(t, 2), step) })
	}
	for _, step := range append(rewrite, "rewrite-linked-in") {
		t.Run("bindfs/"+step, func(t *testing.T) { killAmidAppends(newUser(t, 2).onBindfs(), step) })
	}
	for _, step := range []string{"start-committed", "rewrite-swapped"} {
		t.Run("yaml/"+step, func(t *testing.T) { killAmidAppends(newUser(t, 2).onFile("tasks.yaml"), step) })
	}
}

// killAmidAppends kills a new queue's runner at a step, and then the one that
// recovers. Lines come from echo, and from a writer that holds the first file throughout.
func killAmidAppends(u user, step string) {
	var want []string
	line := func(name string) string {
		want = append(want, name)
		if u.file == u.path("tasks.yaml") {
			return "- gpuwork " + name + " 0.02"
		}
		return "gpuwork " + name + " 0.02"
	}
	u.add("# mine", line("twin"), line("twin"))
	holder, err := os.OpenFile(u.queue(), os.O_WRONLY|os.O_APPEND, 0)
	u.must(err)
	defer holder.Close()
	both := func(when string, round int) {
		u.add(line(fmt.Sprint("echo-", when, round)))
		_, err := fmt.Fprintln(holder, line(fmt.Sprint("held-", when, round)))
		u.must(err)
	}
	for round := range 2 {
		runner := u.dyingAt(step).start()
		both("during", round)
		runner.exits(killed)
		both("after", round)
	}
	runner := u.start()
	both("last", 0)
	u.must(holder.Close())
	u.Until("every line to run", func() bool { return len(u.Runs()) >= len(want) })
	u.untilLeft("# mine\n")
	runner.kill()
	u.drain(0) // anything that was read twice would run now
	u.ran(want...)
	u.outcomes(slices.Repeat([]string{"done 0"}, len(want))...)
	u.unshared()
}

func TestSupervisorKilledAtEachStep(t *testing.T) {
	t.Parallel()
	for step, want := range map[string]struct {
		outcome string
		ran     []string
	}{
		"supervisor-marked":   {"lost", nil},
		"supervisor-started":  {"lost", []string{"a"}},
		"supervisor-ended":    {"lost", []string{"a"}},
		"supervisor-saved":    {"failed 7", []string{"a"}},
		"supervisor-released": {"failed 7", []string{"a"}},
		"supervisor-told":     {"failed 7", []string{"a"}},
	} {
		t.Run(step, func(t *testing.T) {
			u := newUser(t, 1)
			u.add("gpuwork a 0.1 100 0 7")
			u.dyingAt(step).drain(1)
			u.add("gpuwork b")
			u.drain(0)
			u.outcomes(want.outcome, "done 0")
			u.ran(append(want.ran, "b")...)
			u.unshared()
		})
	}
	t.Run("supervisor-received", func(t *testing.T) {
		u := newUser(t, 1)
		u.add("gpuwork a")
		runner := u.dyingAt("supervisor-received").start()
		u.await(1, "waiting", "trying again")
		u.untilLeft("")
		u.add("gpuwork b")
		runner.kill()
		u.ran()
		u.drain(0)
		u.equal("attempts", u.outcomes("done 0", "done 0")[0].Attempts, 1)
		u.ran("a", "b")
	})
}

func TestATaskKeepsItsGPUWithoutItsSupervisor(t *testing.T) {
	u := newUser(t, 1).with("GPUWORK_UTIL=0")
	u.add("gpuwork a 600 0 #gq retries=1", "gpuwork b")
	runner := u.dyingAt("supervisor-started").start()
	u.Started("a")
	runner.kill()
	runner = u.start("--exit-when-empty")
	u.await(2, "waiting", "running your tasks")
	u.Finish("a")
	runner.exits(1)
	u.outcomes("lost", "done 0") // it may have succeeded, so retries does not apply
	u.ran("a", "b")
	u.unshared()
}
