package dispatch

import (
	"os"
	"strings"
	"testing"
	"time"

	"gpuqueue/internal/command"
	"gpuqueue/internal/inforce"
	"gpuqueue/internal/limiting"
	"gpuqueue/internal/when"
)

// trySet takes tasks and options as `gpuqueue set` does.
func (d *desk) trySet(typed string) error {
	var tasks, options []string
	for _, word := range strings.Fields(typed) {
		if inforce.IsWord(word) {
			options = append(options, word)
		} else {
			tasks = append(tasks, word)
		}
	}
	words, err := inforce.ParseWords(options, "/", time.Now())
	check(d.t, err)
	_, err = d.ask(request{Verb: string(command.Set), Selection: Selection{Tasks: tasks}, Arguments: command.Arguments{Options: words}})
	return err
}

func (d *desk) set(typed string) {
	d.t.Helper()
	check(d.t, d.trySet(typed))
}

func (d *desk) refuseSet(typed, part string) {
	d.t.Helper()
	if err := d.trySet(typed); err == nil || !strings.Contains(err.Error(), part) {
		d.t.Fatalf("set %s gives %v, want %q", typed, err, part)
	}
}

func (d *desk) limit(wish command.LimitWish) {
	d.t.Helper()
	_, err := d.ask(request{Verb: string(command.Limit), Arguments: command.Arguments{Limit: wish}})
	check(d.t, err)
}

// stepAt takes one step with the wall clock at some time.
func (d *desk) stepAt(at time.Time) { check(d.t, d.r.loop.step(at)) }

// sleepsUntil fails unless the runner does nothing about its tasks until a time, give or take a minute.
func (d *desk) sleepsUntil(want time.Time) {
	d.t.Helper()
	l := d.r.loop
	if got := l.queue.Restraints().Next(); got.Sub(want).Abs() > time.Minute || l.tickPeriod() != 0 || l.scheduler.place != nil {
		d.t.Fatalf("the runner sleeps until %s and not %s, or polls, or stands in line", got, want)
	}
}

func TestWhatIsSetOutlastsARestartAStaleSaveAndARetry(t *testing.T) {
	d := newDesk(t, 1, "true 1 #gq hold=yes", "true 2 #gq hold=yes", "true 3 #gq hold=yes").start()
	check(t, d.r.loop.flush())
	stale := d.text()
	d.set("3 hold=no name=last")
	d.stop()
	d.set("2 hold=no priority=1")
	d.start().expect("waiting waiting running")

	check(t, os.WriteFile(d.config.File, []byte(stale+"true 4\n"), 0o600))
	d.until("the save is read", func() bool { return len(d.status().Tasks) == 4 })
	d.exit(1, 3)
	d.expect("waiting running failed waiting")

	d.do("retry", "last")
	d.exit(0, 2)
	d.expect("waiting done running waiting")
	d.expectReason("1", "set 1 hold=no")
}

func TestSetChangesAllOrNothing(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2 #gq name=a", "true 3 #gq after=a", "true 4 #gq gpus=9", "true 5 #gq time=5")
	d.config.Limits.MaxPerUser = 2
	d.start().expect("running waiting waiting invalid invalid")

	d.refuseSet("1-2 hold=yes", "task 1 is running")
	d.refuseSet("2-3 gpus=3", "would be invalid")
	d.refuseSet("2 hold=yes after=3", "itself")
	d.refuseSet("3 name=a", "itself")
	d.refuseSet("2 after=typo", "no task named")
	d.refuseSet("2 after=prev", "give that task's id")
	d.refuseSet("2 sbatch=--gpus=2", "make them agree")
	d.refuseSet("2 5 hold=yes", "mend line")

	d.set("4 gpus=1 after=3")
	d.exit(0, 1)
	d.expect("done running waiting waiting invalid")
	d.exit(1, 2)
	d.expect("done failed skipped skipped invalid")
}

func TestARunningTaskTakesOnlySomeOptions(t *testing.T) {
	d := newDesk(t, 1, "sleep 60 #gq time=1h").simulate().start()
	d.refuseSet("1 time=2h gpus=1", "its gpus cannot be changed")
	d.refuseSet("1 time=0.001ms", "counts from its start")
	d.set("1 time=1500ms")
	d.until("its new time is up", func() bool { return d.states() == "failed" })
	d.expectReason("1", "1.5s")
}

func TestDefaultsHoldForGuestsButNotForAnAttemptThatHasBegun(t *testing.T) {
	d := newDesk(t, 2, "true 1").start()
	d.config.Rules.Defaults = "retries=1 hold=yes"
	d.start().add("true 2 #gq hold=no", "true 3 #gq hold=no retries=0")
	d.exit(1, 1, 2, 3)
	d.expect("failed running failed")

	d.stop()
	d.add("true 4")
	d.expectReason("4", "on hold")
}

func TestOnlyAHoldLetsTheRunnerExit(t *testing.T) {
	d := newDesk(t, 1, "true 1 #gq hold=yes", "true 2 #gq begin=1h after=1", "true 3 #gq begin=2020-01-01").start()
	d.exit(0, 3)
	if !d.r.loop.queue.Drained() {
		t.Error("the runner waits for a task on hold")
	}

	d.set("2 after=")
	inAnHour := time.Now().Add(time.Hour)
	d.start().sleepsUntil(inAnHour)
	if d.r.loop.queue.Drained() || d.status().Left != 0 {
		t.Error("the runner does not wait for a begin, or shows a time left")
	}
	d.stepAt(inAnHour)
	d.settle()
	d.expect("waiting running done")
}

func TestAClockThatIsSetBackKeepsATaskWaiting(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2 #gq begin=1h").start()
	d.stepAt(time.Now().Add(2 * time.Hour))
	d.exit(0, 1)
	d.expect("done waiting")
}

func TestTasksStartOnlyWithinTheHoursAndPreemptibleOnesLeaveAtTheirEnd(t *testing.T) {
	opens := time.Now().Add(3 * time.Hour)
	closes := opens.Add(3 * time.Hour)
	d := newDesk(t, 2, "sleep 60", "sleep 60 #gq preemptible=yes").simulate()
	d.config.Rules.Hours, _ = when.ParseHours(opens.Format("15:04:05-") + closes.Format("15:04:05"))
	d.start().sleepsUntil(opens)
	d.expectReason("1", "outside --hours")
	if d.r.loop.queue.Drained() {
		t.Error("the runner does not wait for the hours")
	}

	d.stepAt(opens)
	if n := len(d.r.loop.queue.UnderWay()); n != 2 {
		t.Fatalf("%d tasks have started", n)
	}
	d.stepAt(closes)
	d.until("one has given way", func() bool { return d.states() == "running waiting" })
	if !strings.Contains(d.log.String(), "--hours ended") {
		t.Errorf("the log does not say why:\n%s", &d.log)
	}
	d.do("cancel", "1")
}

func TestALimitBlocksOnlyWhatItMustAndEndsByItself(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq gpus=2", "true 2", "true 3", "true 4 #gq gpus=0")
	d.config.Limits = Limits{MaxPerUser: 3} // in strict order
	until := time.Now().Add(time.Hour)
	d.limit(command.LimitWish{Limit: limiting.Limit{MaxPerUser: new(0), Until: until}})
	d.start().expect("waiting waiting waiting running")
	d.exit(0, 4)
	d.sleepsUntil(until)

	d.limit(command.LimitWish{Limit: limiting.Limit{MaxPerUser: new(1)}})
	d.expect("waiting running waiting done")
	d.expectReason("1", "limited by --max-per-user 1 until")
	d.expectReason("3", "limited by")

	d.limit(command.LimitWish{Limit: limiting.Limit{MaxPerUser: new(8)}})
	d.add(repeat(3, "true")...)
	if held := len(d.running()); held > 3 {
		t.Errorf("a limit has loosened the cap to %d", held)
	}

	d.stepAt(until)
	d.expectLogged(1, "the limit has ended")
	if limited := d.start().status().Limited; limited != nil {
		t.Errorf("after its end and a restart: %v", limited)
	}
}

func TestAPauseEndsByItselfUnlessAnotherFollows(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2")
	until := time.Now().Add(time.Hour)
	pause := request{Verb: string(command.PauseUntil), Arguments: command.Arguments{Until: until}}
	_, err := d.ask(pause)
	check(t, err)
	d.start().sleepsUntil(until)
	d.expectReason("1", "paused until")
	d.stepAt(until)
	d.settle()
	d.expect("running waiting")

	_, err = d.ask(pause)
	check(t, err)
	d.do("pause")
	d.exit(0, 1)
	d.stepAt(until)
	d.expect("done waiting")
}

func TestAPauseThatCannotBeSavedSaysThatItHolds(t *testing.T) {
	d := newDesk(t, 1, "true 1", "true 2").start()
	d.jam()
	d.exit(0, 1)
	if notes := d.do("pause").Notes; len(notes) != 1 {
		t.Errorf("its notes are %q", notes)
	}
	d.unjam()
	d.start().expect("done waiting")
}
