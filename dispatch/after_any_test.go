package dispatch

import "testing"

func TestAfterAnyWaitsForEveryKindOfEnd(t *testing.T) {
	for _, ref := range []string{"a", "1-4", "1,2,3,prev", "*", "a*"} {
		t.Run(ref, func(t *testing.T) {
			d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=a after=1", "true 3 #gq name=a after=4", "true 4 #gq name=a", "true 5 #gq after-any="+ref).start()
			d.exit(1, 1)
			d.do("cancel", "3")
			d.expect("failed skipped cancelled running waiting")
			d.expectReason("5", "to end")
			d.start().expect("failed skipped cancelled running waiting")
			d.exit(1, 4)
			d.expect("failed skipped cancelled failed running")
		})
	}
}

func TestAfterAnyWaitsOutRetriesAndInvalidTasks(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a retries=1", "true 2 #gq name=a gpus=many", "true 3 #gq after-any=1", "true 4 #gq after-any=a", "true 5 #gq after-any=b").start()
	d.exit(1, 1)
	d.expect("running invalid waiting waiting waiting")
	d.exit(1, 1)
	d.expect("failed invalid running waiting waiting")
	d.expectReason("4", "invalid")
	d.do("cancel", "2")
	d.expect("failed cancelled running running waiting")
}

func TestAfterAndAfterAnyBothHold(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a", "true 2 #gq name=b", "true 3 #gq after=a after-any=b", "true 4 #gq after=b after-any=b").start()
	d.exit(1, 2)
	d.expect("running failed waiting skipped")
	d.exit(0, 1)
	d.expect("done failed running skipped")
}

func TestAPatternNeverMeansTheTaskItself(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=fit-table after=fit*", "true 2 #gq name=fit1", "true 3 #gq name=refit", "true 4 #gq after=fit*").start()
	d.add("true 5 #gq name=fit2")
	d.exit(0, 2)
	d.expect("waiting done running waiting running")
	d.exit(0, 5)
	d.expect("running done running waiting done")
	d.exit(0, 1)
	d.expect("done done running running done")
}

func TestTasksThatFitEachOthersPatternsAreACycle(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=a1 after-any=a*", "true 2 #gq name=a2 after-any=a*", "true 3 #gq name=a3").start()
	d.expect("invalid invalid running")
	d.expectReason("1", "after-any=a* makes a cycle")
}

func TestAPatternMeansItsUnfinishedTasksElseItsLastBatch(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=s[1]?-old").start()
	d.exit(1, 1)
	d.add("true 2 #gq after=s[1]?-*", "true 3 #gq after=s1*")
	d.expect("failed skipped waiting")
	check(t, d.r.loop.flush())
	d.add("true 4 #gq name=s[1]?-new", "true 5 #gq after=s[1]?-*,3")
	d.exit(0, 4)
	d.do("prune", "4")
	d.start().expect("failed skipped waiting done waiting")
}

func TestANameThatHoldsAStarMeansOnlyItself(t *testing.T) {
	d := newDesk(t, 9, "true 1 #gq name=2*3", "true 2 #gq name=2x3", "true 3", "true 4 #gq name=2y3 after=2*3,3").start()
	d.exit(1, 2)
	d.exit(0, 1)
	d.start().exit(0, 3)
	d.expect("done failed done running")
}
