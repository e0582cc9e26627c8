package e2e

import (
	"strings"
	"testing"

	"gpuqueue/internal/dev/testgpu"
)

// strayScript works on GPU 0, whatever its task was given.
const strayScript = `CUDA_VISIBLE_DEVICES=0 exec gpuwork "$@"`

func TestATaskOnAGPUThatItMayNotHaveIsStopped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		prepare func(u user)
		flags   []string
		options string
		want    string
	}{
		"outside work":   {prepare: func(u user) { u.Occupy(0, testgpu.Work{}) }, want: "was in use by"},
		"unlisted work":  {prepare: func(u user) { u.SetGPU(0, func(g *testgpu.GPU) { g.Used = 30000 }) }, want: "memory of other work"},
		"another task's": {prepare: func(u user) { u.add("gpuwork first 600") }, want: "was task 1's"},
		"a run's":        {prepare: func(u user) { u.start("run", "--", "gpuwork", "first", "600").says("CUDA") }, want: "was claimed by"},
		"excluded":       {flags: []string{"--exclude", "0"}, want: "ruled out by --exclude"},
		"over the cap":   {flags: []string{"--max-per-user", "1", "--order", "last"}, want: "--max-per-user 1"},
		"without a GPU":  {flags: []string{"--exclude", "0"}, options: " gpus=0", want: "gpus=0"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 2)
			if c.prepare != nil {
				c.prepare(u)
			}
			defer u.EndProcesses() // what `run` has started holds its output open
			u.write("fit.sh", strayScript)
			u.add("bash fit.sh stray 600 2000 #gq retries=2" + c.options)
			u.start(c.flags...).says("failed after")

			tasks := u.tasks()
			stray := tasks[len(tasks)-1]
			u.equal("its end", []any{stray.State, stray.Code, stray.Attempts}, []any{"failed", "escaped", 1})
			u.contains(stray.Reason, "GPU 0", "CUDA_VISIBLE_DEVICES=0", c.want)
			u.equal("it lives", u.alive(u.Started("stray").PID), false)
		})
	}
}

func TestTheVerdictOutlastsTheRunner(t *testing.T) {
	u := newUser(t, 2)
	u.write("fit.sh", "trap 'touch asked' TERM; (trap '' TERM; "+strayScript+") & until wait; do :; done")
	u.add("bash fit.sh stray 600 2000 #gq retries=2")
	runner := u.start("--exclude", "0", "--grace", "10m")
	u.Until("the signal", func() bool { return u.Command("test", "-e", "asked").Run() == nil })
	runner.kill()
	u.Finish("stray")
	u.await(1, "failed 0", "stopped for using GPU 0")
}

func TestAnIdleGPUIsClaimedForTheTaskThatTakesIt(t *testing.T) {
	u := newUser(t, 2)
	claims := func() int { return strings.Count(u.do("gpus", "--json"), `"task": 1`) }
	u.write("fit.sh", strayScript)
	u.add("bash fit.sh stray 600 2000")
	runner := u.start("--order", "last").says("is now claimed for the task")
	u.Until("the claim", func() bool { return claims() == 2 })

	// Whoever comes later changes nothing, nor does a restart.
	late := u.Occupy(0, testgpu.Work{})
	runner.kill()
	u.start("--settle", "0")
	u.Until("the claim to be back", func() bool { return claims() == 2 })
	late.Stop()

	u.add("gpuwork pair #gq gpus=2")
	u.await(2, "waiting", "2 running your tasks")
	u.Finish("stray")
	u.await(2, "done 0", "")
	u.equal("its GPUs", u.await(1, "done 0", "").GPUs, []int{1, 0})
	u.contains(u.do("status", "1", "--json"), "it used GPU 0")
}

func TestOfTwoTasksOnOneIdleGPUOneGoesOn(t *testing.T) {
	u := newUser(t, 3)
	u.write("fit.sh", strayScript)
	u.add("bash fit.sh a 600 2000", "bash fit.sh b 600 2000")
	u.start("--order", "last", "--interval", "1s").says("failed after")
	tasks := u.tasks()
	if states := tasks[0].State + tasks[1].State; states != "runningfailed" && states != "failedrunning" {
		t.Error(states)
	}
}

func TestNoTaskIsStoppedOnADoubt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		line     string
		hostPIDs bool
	}{
		"mask=no":         {line: "bash fit.sh stray 600 2000 #gq mask=no"},
		"under 1 GiB":     {line: "bash fit.sh stray 600 1023"},
		"it only renders": {line: "GPUWORK_KIND=G bash fit.sh stray 600 2000"},
		"the host's ids":  {line: "bash fit.sh stray 600 2000", hostPIDs: true},
		"a nested run":    {line: "PROGRAM run --only 0 -- gpuwork stray 600 2000"},
		"and no variable": {line: "PROGRAM run --only 0 -- env -u GPUQUEUE_TASK_ID gpuwork stray 600 2000"},
	} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, 4)
			u.SetGPU(3, func(g *testgpu.GPU) { g.HostPIDs = c.hostPIDs })
			u.Occupy(3, testgpu.Work{})
			u.write("fit.sh", strayScript)
			u.add(strings.Replace(c.line, "PROGRAM", u.program[0], 1))
			runner := u.start("--exclude", "0")
			u.Until("it to be on GPU 0", func() bool { return strings.Contains(u.read(u.state("logs/1.log")), "working on 0") })

			// A later task's peak shows that the GPUs have been read since.
			u.add("gpuwork witness 600 777")
			u.Until("a reading", func() bool { return strings.Contains(u.do("status", "--json"), `"peak_vram_mib": 777`) })
			u.Finish("stray")
			runner.says("task 1 done")
		})
	}
}
