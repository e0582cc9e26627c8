package dispatch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

func TestOrderIsBumpThenPriorityThenFile(t *testing.T) {
	d := newDesk(t, 0, "true 1", "true 2 #gq priority=1", "true 3", "true 4", "wait", "true 5 #gq priority=9").start()
	d.do("bump", "4")
	var places []int
	for _, task := range d.status().Tasks {
		places = append(places, task.Place)
	}
	if want := []int{3, 2, 4, 1, 5}; !slices.Equal(places, want) {
		t.Errorf("status has the places %v, not %v", places, want)
	}
	d.slots = 1
	d.start().exit(0, 4, 2, 1, 3, 5)
}

func TestAStartThatNeverBeganIsNoAttempt(t *testing.T) {
	d := newDesk(t, 1, "true").start()
	d.stop()
	clear(d.jobs)
	d.start().exit(0, 1)
	if got := d.status().Tasks[0]; got.State != Done || got.Attempts != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestAnAttemptThatNoLongerFitsIsInvalid(t *testing.T) {
	d := newDesk(t, 9, "true #gq gpus=4 retries=1").start()
	d.config.Limits.MaxPerUser = 2
	d.start().exit(1, 1)
	d.expect("invalid")
	d.expectLogged(1, "is invalid")
	if !d.r.loop.queue.Drained() {
		t.Error("the runner would never end")
	}
}

func TestPauseAfterQuickFailures(t *testing.T) {
	for name, resume := range map[string]func(*desk){
		"resume": func(d *desk) { d.do("resume") },
		"append": func(d *desk) { d.add("true 7") },
		"retry":  func(d *desk) { d.do("retry", "4") },
	} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t, 1, repeat(6, "true")...)
			d.config.PauseAfter = 2
			d.start().exit(1, 1)
			d.exit(0, 2)
			d.exit(1, 3, 4)
			check(t, d.r.loop.flush()) // the runner's own rewrite is no change
			d.settle()
			d.expect("failed done failed failed waiting waiting")
			d.expectReason("5", "paused after 2 tasks")
			resume(d)
			d.exit(1, d.running()...)
			if len(d.running()) != 1 || strings.Count(fmt.Sprint(d.events), "paused") != 1 {
				t.Errorf("%s, with the events %v", d.states(), d.events)
			}
		})
	}
}

func TestNothingStartsOrLeavesTheFileWhileCommitsFail(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2", "true 3").start()
	d.jam()
	d.exit(0, 1)
	d.hurry()
	d.hurry()
	d.expect("done waiting waiting")
	d.expectReason("2", "no room")
	if err := d.r.loop.flush(); err == nil || !strings.Contains(d.text(), "true 2") || len(d.started) != 1 || d.r.loop.queue.Drained() {
		t.Errorf("started %v, and the file has:\n%s", d.started, d.text())
	}
	if _, err := d.ask(request{Verb: "cancel", Selection: Selection{Tasks: []string{"3"}}}); err == nil {
		t.Error("a cancel that is not saved is reported as done")
	}
	d.unjam()
	d.start().expect("done running cancelled")
	d.expectLogged(1, "state cannot be written")
	d.expectLogged(1, "can be written again")
}

func TestAStartThatKeepsFailingIsReportedOnceAndLeavesTheLine(t *testing.T) {
	d := newDesk(t, 1).simulate().start()
	check(t, os.Rename(d.state("results"), d.state("aside")))
	check(t, os.WriteFile(d.state("results"), nil, 0o600))
	d.add("true", "true")
	d.hurry()
	d.hurry()
	d.expectLogged(1, "state cannot be written")
	d.expectLogged(0, "can be written again")
	if d.r.loop.scheduler.place != nil {
		t.Error("it keeps a place in line")
	}
	check(t, os.Remove(d.state("results"))) // the runner makes it again
	d.hurry()
	d.until("both are done", func() bool { return d.states() == "done done" })
}

func TestAFailedRewriteStopsNoTask(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2").start()
	for range 2 {
		d.r.loop.rewriter.draft = d.r.loop.queue.File().Draft(time.Now())
		d.r.loop.finishRewrite(os.ErrPermission)
	}
	d.exit(0, 1)
	d.expect("done running")
	d.expectLogged(1, "until it can be rewritten")
}

func TestTheRunnerLooksUpOnlyWhenThatCanHelp(t *testing.T) {
	d := newDesk(t, 1).simulate()
	d.config.Interval = time.Minute
	d.start()
	expect := func(when string, period time.Duration) {
		t.Helper()
		l := d.r.loop
		l.nextWake(time.Now())
		if tick := l.alarms.tick; l.tickPeriod() != period || tick.IsZero() != (period == 0) || time.Until(tick) > period {
			t.Errorf("%s: a tick every %v, the next at %v", when, l.tickPeriod(), tick)
		}
	}
	d.add("true #gq bogus=1", "true #gq after=nobody")
	expect("with a bad line and an unknown name", 0)
	d.do("pause")
	d.add("true")
	expect("paused", 0)
	d.add("true #gq gpus=2")
	expect("with too few cards", time.Minute)
	d.colleague()
	d.do("resume")
	expect("in line", time.Second)
}

// colleague claims the first pretend GPU from outside the queue.
func (d *desk) colleague() (*gpustate.Machine, *gpustate.Hold) {
	config := d.config.Machine
	config.LockDir, config.Queue = d.state("simulated-claims"), "other"
	m, err := gpustate.Open(config)
	check(d.t, err)
	hold, err := m.Claim(gpustate.Request{Task: 1, UUIDs: []string{m.Survey().GPUs[0].UUID}})
	check(d.t, err)
	d.t.(testing.TB).Cleanup(func() { hold.Release(); m.Close() })
	return m, hold
}

func TestOnlyGettingAGPUCostsThePlaceInLine(t *testing.T) {
	d := newDesk(t, 1).simulate().start()
	m, hold := d.colleague()
	since := func() time.Time {
		t.Helper()
		waiters := m.Survey().Waiters
		if len(waiters) != 1 {
			t.Fatalf("the line is %+v", waiters)
		}
		return waiters[0].Since
	}
	d.add("true")
	first := since()
	d.add("true #gq gpus=0")
	d.until("the second is done", func() bool { return d.states() == "waiting done" })
	if !since().Equal(first) {
		t.Error("a task without GPUs cost the place")
	}
	hold.Release()
	d.until("the first is done", func() bool { return d.states() == "done done" })
	if got := m.Survey().Waiters; len(got) != 0 {
		t.Errorf("the line is %+v", got)
	}
}

func TestAGPUIsTakenUntilItsTasksEndIsCollected(t *testing.T) {
	d := newDesk(t, 1, gated(1), "true").simulate().start()
	d.open()
	for deadline := time.Now().Add(20 * time.Second); !d.r.site.gpus.Survey().GPUs[0].Idle(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the claim stays")
		}
	}
	reasons := d.r.loop.scheduler.reasons(true)
	if reasons.Get(2) == nil {
		t.Error("the next task would start before the failure is known")
	}
}

func TestAnInvalidTaskRunsWhenCardsAppear(t *testing.T) {
	d := newDesk(t, 1, "true #gq gpus=2").simulate().start()
	d.expect("invalid")
	config := d.config.Machine
	config.Simulate, config.LockDir = 2, d.state("simulated-claims")
	more, err := gpustate.Open(config)
	check(t, err)
	d.r.site.gpus.Close()
	d.r.site.gpus = more
	check(t, d.r.loop.site.Close())
	d.r.loop.site, err = d.r.site.open(d.r.loop.queue, d.r.narrator, d.r.loop.tracker)
	check(t, err)
	d.r.loop.alarms.tick = time.Now()
	d.until("it is done", func() bool { return d.states() == "done" })
}

func TestAnSbatchLineRunsOnceItsScriptIsMended(t *testing.T) {
	d := newDesk(t, 9, "sbatch a.slurm", "true", "wait", "sbatch b.slurm").start()
	write := func(name, directive string) {
		check(t, os.WriteFile(filepath.Join(d.config.Dir, name), []byte("#!/bin/sh\n#SBATCH "+directive+"\ntrue\n"), 0o600))
	}
	d.expect("invalid running invalid")
	write("a.slurm", "--time=soon")
	write("b.slurm", "--gpus=2")
	d.exit(0, 2)
	d.expect("invalid done running")
	d.expectReason("1", "soon")
	write("a.slurm", "--array=1-2")
	d.r.loop.alarms.scripts = time.Now()
	d.settle()
	d.start().expect("done running running running")
	if len(d.started) != 4 || !d.r.loop.alarms.scripts.IsZero() {
		t.Errorf("started %v, and looks again at %v", d.started, d.r.loop.alarms.scripts)
	}
}

func TestAnAttemptThatCannotBeginWaitsWithAReason(t *testing.T) {
	d := newDesk(t, 1, "true").start()
	token := d.r.loop.queue.Task(1).Stored().Token
	d.tell(Update{Token: token, Phase: JobPending, Reason: "Resources"})
	d.settle()
	d.expect("waiting")
	d.expectReason("1", "Resources")
	d.tell(Update{Token: token, Phase: JobRunning})
	d.settle()
	d.expect("running")
}

func TestAClusterIsAskedForRoomOnlyWhileTasksCouldStart(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2 #gq after=1", "true 3 #gq bogus=1").start()
	d.asked = 0
	d.r.loop.alarms.tick = time.Now()
	d.expect("running waiting invalid")
	d.do("pause")
	d.add("true 4")
	if d.status(); d.asked != 0 {
		t.Errorf("asked %d times", d.asked)
	}
	d.do("resume")
	d.expectReason("4", "the cluster is full")
}

func TestATaskGivenUpAsLostRetriesAfresh(t *testing.T) {
	d := newDesk(t, 2, "true").start()
	q := d.r.loop.queue
	q.Cancel(state.Selection{}, false, time.Now()) // by an earlier runner, which could still reach it
	q.Adopt(q.Task(1), state.Whereabouts{Elsewhere: reason.AtAnotherSite{Host: "node2"}, OutOfReach: true})
	if got := d.do("cancel", "1"); len(got.Tasks) != 0 || len(got.Notes) != 1 {
		t.Errorf("cancel said %+v", got)
	}
	_, err := d.ask(request{Verb: "cancel", Force: true})
	check(t, err)
	d.expect("lost")
	clear(d.jobs)
	_, err = d.ask(request{Verb: "retry", Commands: map[int64]string{1: "false #gq name=mended"}})
	check(t, err)
	d.exit(1, 1)
	if got := d.status("mended").Tasks[0]; got.State != Failed || got.Attempts != 2 || got.Command != "false" {
		t.Errorf("got %+v", got)
	}
}

func TestDeletedLinesAreRemovedAndCanBeRetried(t *testing.T) {
	d := newDesk(t, 0, repeat(20, "true")...).start()
	d.edit(strings.Repeat("true\n", 20), "")
	d.expectLogged(1, "20 tasks removed (deleted from the file): 1-20")
	d.do("retry", "7")
	if got := Summary(d.status().Counts); got != "1 waiting, 19 removed" {
		t.Errorf("got %s", got)
	}
}

func TestSelection(t *testing.T) {
	d := newDesk(t, 2, "true one #gq name=a", "true two", "true three #gq name=a", "true four", "true five").start()
	d.exit(1, 1)
	d.exit(0, 2)
	for want, q := range map[string]request{
		"1 3":     {Selection: Selection{Tasks: []string{"a"}}},
		"2 3 5":   {Selection: Selection{Tasks: []string{"2-3", "005", "3"}}},
		"4 5":     {Selection: Selection{Match: "f"}},
		"1 5":     {Selection: Selection{States: []State{Failed, Waiting}}},
		"3 4 5":   {Selection: Selection{Since: time.Nanosecond}},
		"1 2":     {View: View{Waiting: -1, Ended: 1}},
		"no task": {Selection: Selection{Tasks: []string{"6-9"}}},
	} {
		q.Verb = "status"
		a, err := d.ask(q)
		var ids []string
		for _, task := range a.Status.Tasks {
			ids = append(ids, fmt.Sprint(*task.ID))
		}
		if got := strings.Join(ids, " "); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %q and %v, want %s", got, err, want)
		}
	}
}
