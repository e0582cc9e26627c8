package dispatch

import (
	"os"
	"testing"
)

const pipelines = "#gq each split after=prev\nfor s in 1 2; do\n  true fit $s\n  true score $s\ndone"

func TestEachPipelineOfASplitLoopGoesItsOwnWay(t *testing.T) {
	d := newDesk(t, 9, "true prepare", pipelines, "true table #gq after-any=prev").start()
	d.expect("running waiting waiting waiting waiting waiting")
	d.exit(0, 1)
	d.expect("done running waiting running waiting waiting")
	d.exit(1, 2)
	d.start().expect("done failed skipped running waiting waiting")
	d.exit(0, 4)
	d.do("retry", "2")
	d.exit(0, 5)
	d.expect("done running waiting done done waiting")
	d.exit(0, 2, 3)
	d.expect("done done done done done running")
}

func TestAHalfDrainedSplitLoopRunsNothingTwice(t *testing.T) {
	d := newDesk(t, 9, pipelines).start()
	check(t, d.r.loop.flush())
	stale, err := os.ReadFile(d.config.File)
	check(t, err)
	d.exit(0, 1)
	d.expect("done running running waiting")

	// An edit keeps the tasks that have started, and what prev means.
	d.edit("for s in 1 2;", "for s in 0 1 2;")
	d.expect("done running running waiting running waiting")
	d.exit(0, 2, 3, 4, 5, 6)
	check(t, d.r.loop.flush())

	check(t, os.WriteFile(d.config.File, stale, 0o600))
	d.start()
	d.until("the save is read", func() bool { saving, _ := d.r.loop.queue.File().Unsettled(); return !saving })
	d.expect("done done done done done done")
}

func TestAnEditOfTheFirstEntryKeepsWhatPrevMeans(t *testing.T) {
	d := newDesk(t, 9, "true prepare", pipelines).start()
	d.edit("true fit", "true fit --fast")
	d.exit(0, 1)
	d.expect("done removed waiting removed waiting running running")
}
