package dispatch

import (
	"strings"
	"testing"

	"gpuqueue/queue"
)

func TestAfterByNameIDRangeAndPrev(t *testing.T) {
	for _, ref := range []string{"a", "1,2", "1-2", "1,prev"} {
		t.Run(ref, func(t *testing.T) {
			d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=a", "true 3 #gq after="+ref, "true 4 #gq after=prev").start()
			d.exit(0, 1)
			d.expect("done running waiting waiting")
			d.exit(1, 2)
			d.expect("done failed skipped skipped")
			d.expectReason("3", "retry 2")
			if got := d.do("retry", "2"); len(got.Tasks) != 3 {
				t.Errorf("retry revived %+v", got)
			}
			d.start().expect("done running waiting waiting")
			d.exit(0, 2, 3, 4)
			if got := Summary(d.status().Counts); got != "3 done" {
				t.Errorf("this run has %s", got)
			}
		})
	}
}

func TestAfterWaitsForWhatIsNotQueuedYet(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq after=trian", "true 2 #gq after=3-4", "true 3 #gq name=train").start()
	d.exit(0, 3)
	d.expect("waiting waiting done")
	d.expectReason("2", "not queued yet")
	d.add("true 4 #gq name=train")
	d.expectReason("1", "train")
	d.exit(0, 4)
	d.expect("waiting running done done")
	d.edit("trian", "train")
	d.expect("running running done done")
}

func TestANameMeansItsUnfinishedTasksElseItsLastBatch(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=a", "true 3").start()
	d.exit(1, 1)
	d.add("true 4 #gq after=a,3")
	d.exit(0, 2)
	d.add("true 5 #gq after=a")
	d.start().expect("failed done running waiting skipped")
	check(t, d.r.loop.flush())
	d.add("true 6 #gq name=a")
	d.do("retry", "5")
	d.exit(0, 3, 6)
	d.expect("failed done done running running done")
}

func TestAFailureCountsForATaskThatWasInvalidMeanwhile(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=a", "true 3 #gq after=a gpus=3")
	d.config.Limits.MaxPerUser = 2
	d.start().exit(1, 1)
	d.exit(0, 2)
	d.expect("failed done invalid")
	d.config.Limits.MaxPerUser = 3
	d.start().expect("failed done skipped")
}

func TestATaskAppendedAsTheRunnerStartsSeesWhatItCollected(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a").start()
	d.stop()
	d.exit(0, 1)
	r, err := Open(d.config)
	check(t, err)
	d.r = r
	d.add("true 2 #gq after=a")
	d.expect("done running")
}

func TestRetryRevivesOnlyWhatNothingElseSkips(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=a", "true 3 #gq after=a").start()
	d.exit(1, 1, 2)
	if got := d.do("retry", "1"); len(got.Tasks) != 1 || len(got.Notes) != 1 || !strings.Contains(got.Notes[0], "needs task 2") {
		t.Errorf("retry said %+v", got)
	}
	d.exit(0, 1)
	if got := d.do("retry", "3"); len(got.Tasks) != 0 {
		t.Errorf("retry queued %+v", got.Tasks)
	}
	d.do("retry", "a")
	d.expect("done running waiting")
}

func TestRetryRevivesATaskBehindPathsOfUnequalLength(t *testing.T) {
	d := newDesk(t, 9, "true 1", "true 2 #gq after=1", "true 3 #gq after=1", "true 4 #gq after=3", "true 5 #gq after=4", "true 6 #gq after=2,5").start()
	d.exit(1, 1)
	d.do("retry", "1")
	d.expect("running waiting waiting waiting waiting waiting")
}

func TestTasksRetriedTogetherKeepTheirOrder(t *testing.T) {
	d := newDesk(t, 9, "true 1", "true 2 #gq after=1").start()
	d.exit(0, 1, 2)
	d.do("retry", "1-2")
	d.start().expect("running waiting")
	d.exit(0, 1, 2)
	d.do("prune", "1")
	d.do("retry", "2")
	d.expect("running")
}

func TestALongChainIsSkippedAndRevivedInAFewLogLines(t *testing.T) {
	d := newDesk(t, 9, repeat(2000, "true #gq after=prev")...).start()
	d.exit(1, 1)
	if got := len(d.do("retry", "1").Tasks); got != 2000 {
		t.Errorf("retry revived %d", got)
	}
	d.expectLogged(1, "it needs task")
	d.expectLogged(1, "2000 tasks queued again: 1-2000")
}

func TestACycleIsInvalidUntilItIsBroken(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a after=b", "true 2 #gq name=b after=a", "true 3 #gq after=a", "true 4 #gq after=z", "wait", "true 5 #gq name=z after=7", "true 6").start()
	d.expect("invalid invalid waiting invalid waiting waiting")
	d.expectReason("3", "invalid")
	d.expectLogged(3, "makes a cycle")
	d.do("cancel", "2", "5")
	d.expect("skipped cancelled skipped skipped cancelled running")
}

func TestACycleThroughAWaitEndsWithTheWait(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq after=3", "true 2", "wait", "true 3").start()
	d.expect("invalid running waiting")
	d.exit(0, 2)
	d.expect("waiting done running")
}

func TestCancellingAChainSkipsNoneOfIt(t *testing.T) {
	d := newDesk(t, 0, repeat(3, "true #gq after=prev")...).start()
	d.do("cancel", "1-2")
	d.expect("cancelled cancelled skipped")
}

func TestPruneKeepsWhatAWaitingTaskNeeds(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a", "true 2", "true 3", "true 4 #gq after=a,3").start()
	d.exit(0, 1, 2)
	if got := d.do("prune").Tasks; len(got) != 1 || *got[0].ID != 2 {
		t.Errorf("pruned %+v", got)
	}
	d.exit(0, 3, 4)
	d.do("prune")
	d.expect("")
}

func TestWaitHoldsThroughRetriesAndThenLeavesTheFile(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq retries=1", "wait", "true 2").start()
	d.exit(1, 1)
	d.start().expect("running waiting")
	d.expectReason("2", "`wait`")
	d.exit(1, 1)
	d.expect("failed running")
	check(t, d.r.loop.flush())
	if strings.Contains(d.text(), "wait") {
		t.Errorf("the file has:\n%s", d.text())
	}
}

func TestABumpedTaskHoldsOnlyTheWaitBelowIt(t *testing.T) {
	d := newDesk(t, 9, "true 1", "wait", "true 2", "wait", "true 3", "true 4", "wait", "true 5").start()
	d.do("bump", "4")
	d.start().exit(0, 1, 2, 3)
	d.expect("done done done running waiting")
}

func TestARetriedTaskStaysBelowItsWait(t *testing.T) {
	d := newDesk(t, 9, "true 1", "wait", "true 2").start()
	d.do("bump", "2")
	d.exit(1, 2)
	d.do("retry", "2")
	d.expect("running waiting")
	d.exit(0, 1)
	d.expect("done running")
}

func TestPreviewFindsCyclesAndUnknownNames(t *testing.T) {
	d := newDesk(t, 0, "true #gq name=a after=a", "true #gq after=b", "true #gq gpus=3")
	defs, _, err := queue.Check(d.config.File, queue.Config{})
	check(t, err)
	got := Preview(defs, 1, Limits{MaxPerUser: 2}, "/")
	if got[0].State != Invalid || got[1].State != Waiting || len(got[1].Warnings) != 1 || got[2].State != Invalid {
		t.Errorf("got %+v", got)
	}
}
