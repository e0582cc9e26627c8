package dispatch

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/state"
)

// saving is a puppet whose jobs take until the test says so to end on a Stop.
type saving struct {
	*puppet
	told map[int64]bool
}

func (s saving) Stop(token string) { s.told[s.tasks[token]] = true }

func (d *desk) withSaving() saving {
	s := saving{d.puppet, map[int64]bool{}}
	d.config.NewCluster = func(string) (Cluster, error) { return s, nil }
	return s
}

// saved ends a job that was told to stop. It exits with 0, as a program that has saved may.
func (s saving) saved(d *desk, id int64) {
	d.t.Helper()
	if !s.told[id] {
		d.t.Fatalf("task %d was not told to stop", id)
	}
	delete(s.told, id)
	for token, u := range s.jobs {
		if s.tasks[token] == id && u.Phase == JobRunning {
			s.tell(Update{Token: token, Phase: JobCancelled, ExitCode: new(0), Began: time.Now()})
		}
	}
	d.settle()
}

func (d *desk) expectStarts(want ...int64) {
	d.t.Helper()
	if !slices.Equal(d.started, want) {
		d.t.Fatalf("the starts are %v, want %v; the log:\n%s", d.started, want, &d.log)
	}
}

func TestATaskThatGaveWayReturnsBehindThoseThatItPassed(t *testing.T) {
	for _, restart := range []bool{false, true} {
		d := newDesk(t, 2, "echo gate #gq name=gate", "echo passed #gq after=gate", "echo passer", "echo last")
		s := d.withSaving()
		d.start()
		d.slots = 0
		d.exit(0, 1)
		d.do("requeue", "3")
		d.expectReason("3", "giving way: `gpuqueue requeue`")
		s.saved(d, 3)
		if restart {
			d.start()
		}
		d.expectReason("3", "the cluster is full (it gave way")

		d.slots = 3
		d.settle()
		d.expectStarts(1, 3, 2, 3, 4)
	}
}

func TestGivingWayIsNoFailure(t *testing.T) {
	d := newDesk(t, 1, "echo a #gq name=a retries=1", "echo b #gq after=a")
	d.config.PauseAfter = 1
	s := d.withSaving()
	d.start()
	for range 3 {
		d.do("requeue", "a")
		s.saved(d, 1)
	}
	d.exit(1, 1) // its one retry is left
	d.exit(0, 1)
	d.expect("done running")
	if slices.Contains(d.events, "failed") || slices.Contains(d.events, "paused") {
		t.Errorf("the events are %v", d.events)
	}
}

func TestATaskThatEndedBeforeTheSignalKeepsItsResult(t *testing.T) {
	d := newDesk(t, 2, "echo a", "echo b")
	d.withSaving()
	d.start().do("requeue", "1-2")
	d.exit(0, 1)
	d.exit(3, 2)
	d.expect("done failed")
}

func TestTheLastOfCancelAndRetryCounts(t *testing.T) {
	d := newDesk(t, 2, "echo a", "echo b #gq name=b", "echo c #gq after=b")
	s := d.withSaving()
	d.start().do("requeue", "1")
	d.do("cancel", "1-2")
	if result := d.do("requeue", "1"); len(result.Tasks) > 0 || len(result.Notes) != 1 {
		t.Errorf("a task that is being cancelled was requeued: %+v", result)
	}
	d.do("retry", "b")
	s.saved(d, 1)
	s.saved(d, 2)
	d.expect("cancelled running waiting")
	d.expectStarts(1, 2, 2)
}

func TestNoSignalIsSentBeforeTheDecisionIsStored(t *testing.T) {
	d := newDesk(t, 1, "echo a")
	s := d.withSaving()
	d.start().jam()
	if _, err := d.ask(request{Verb: "requeue", Selection: Selection{Tasks: []string{"1"}}}); err == nil || s.told[1] {
		t.Fatalf("the error is %v, and it was told: %t", err, s.told[1])
	}
	d.unjam()
	s.saved(d, 1)
	d.expectStarts(1, 1)
}

// Whatever crashes come between the steps of giving way, a task is done only if it exited unasked, and runs once more for each time that it gave way.
func TestGivingWayLosesNoTask(t *testing.T) {
	root, err := os.MkdirTemp("/dev/shm", "gpuqueue-test") // commits there cost nothing
	if err != nil {
		root = t.TempDir()
	}
	defer os.RemoveAll(root)
	property.Check(t, func(rt *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		check(rt, err)
		defer os.RemoveAll(dir)
		d := deskIn(rt, dir, 2)
		defer d.stop()
		s := d.withSaving()
		d.add("echo a #gq name=a", "echo b", "echo c #gq after=a")
		d.start()

		runs := map[int64]int{1: 1, 2: 1, 3: 1}
		for range property.Between(rt, 1, 4) {
			id := rapid.SampledFrom(d.running()).Draw(rt, "task")
			switch property.Between(rt, 0, 3) {
			case 0: // the runner dies between the commit and the signal
				d.r.loop.queue.Requeue(state.Selection{Tasks: []string{fmt.Sprint(id)}}, time.Now())
				check(rt, d.r.loop.queue.Commit())
				d.start()
			case 1:
				d.stop()
				d.do("requeue", fmt.Sprint(id))
			default:
				d.do("requeue", fmt.Sprint(id))
			}
			if property.OneIn(rt, 3) {
				d.stop()
			}
			s.saved(d, id)
			runs[id]++
			if d.r == nil && property.OneIn(rt, 2) {
				d.status()
			}
			if d.r == nil {
				d.start()
			}
			d.expect("running running waiting")
		}

		d.exit(0, 1, 2, 3)
		d.expect("done done done")
		for _, id := range d.started {
			runs[id]--
		}
		if runs[1] != 0 || runs[2] != 0 || runs[3] != 0 {
			rt.Fatalf("the starts are %v", d.started)
		}
	})
}

func TestAClusterRefusesASignalThatItCannotSend(t *testing.T) {
	d := newDesk(t, 2, "echo a #gq signal=USR1", "echo b #gq signal=TERM").start()
	d.expect("invalid running")
	d.expectReason("1", "Slurm stops a job with TERM")
}
