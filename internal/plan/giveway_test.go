package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/reason"
)

var filler = opts{Preemptible: true}

func (s *scene) last() *Occupant { return &s.Running[len(s.Running)-1] }

// borrow turns on --borrow.
func (s *scene) borrow(limit, leaveFree int) {
	s.Limits.MaxPerUser = limit
	s.Borrowing = Borrowing{On: true, LeaveFree: leaveFree}
}

// lend runs a preemptible task with a loan on each GPU. The last is the youngest.
func (s *scene) lend(gpus ...int) {
	for _, i := range gpus {
		s.run(time.Hour-time.Duration(s.lastID)*time.Minute, filler, i)
		s.gpu(i).Claims[0].Loan = gpurule.Loan{Cap: s.Limits.MaxPerUser, Most: s.Borrowing.Most}
	}
}

// thirdBorrows gives a third user, whose cap is 1, a task with a loan on each GPU.
func (s *scene) thirdBorrows(ago time.Duration, gpus ...int) {
	for n, i := range gpus {
		s.gpu(i).Claims = []gpustate.Claim{{User: "third", Task: int64(n), Since: s.Now.Add(-ago), Loan: gpurule.Loan{Cap: 1}}}
	}
}

func givingWay(d Decision) string {
	var ids []string
	for _, g := range d.GiveWay {
		ids = append(ids, fmt.Sprint(g.Task.ID))
	}
	slices.Sort(ids)
	return strings.Join(ids, " ")
}

// A roomCase gives the tasks that give way, the starts, and a part of the last task's reason.
type roomCase struct {
	name                 string
	gpus                 int
	build                func(s *scene)
	gone, starts, reason string
}

func checkRoom(t *testing.T, cases []roomCase) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene(c.gpus)
			s.Explain = true
			c.build(s)
			d := OnMachine(s.Input)
			if givingWay(d) != c.gone || startsOf(d) != c.starts {
				t.Errorf("%q give way and %q start, want %q and %q; reasons %v", givingWay(d), startsOf(d), c.gone, c.starts, slices.Collect(d.Reasons.Values()))
			}
			if got := reason.Text(d.Reasons.Get(s.lastID)); !strings.Contains(got, c.reason) {
				t.Errorf("reason %q, want %q", got, c.reason)
			}
		})
	}
}

func TestPreemptibleTasks(t *testing.T) {
	type waiter = gpustate.Waiter
	urgent := opts{Priority: 1}
	checkRoom(t, []roomCase{
		{name: "it passes a reservation", gpus: 2, starts: "3@1", build: func(s *scene) {
			s.run(time.Hour, opts{}, 0)
			s.Bumped = []int64{s.wait(2, opts{}).ID}
			s.wait(1, filler)
		}},
		{name: "it stays while that would not help", gpus: 2, build: func(s *scene) {
			s.wait(2, opts{})
			s.run(time.Hour, opts{}, 0)
			s.run(time.Minute, filler, 1)
		}},
		{name: "the youngest go for the reservation", gpus: 4, gone: "3", build: func(s *scene) {
			s.wait(2, opts{})
			s.run(time.Hour, filler, 0)
			s.run(time.Minute, filler, 1)
			s.run(time.Minute, opts{}, 2)
		}},
		{name: "one that the others can do without is spared", gpus: 3, gone: "1", build: func(s *scene) {
			s.run(time.Hour, filler, 0, 1)
			s.run(time.Minute, filler, 2)
			s.wait(2, urgent)
		}},
		{name: "it does not go for a later task of its priority", gpus: 2, build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.wait(2, opts{})
		}},
		{name: "nor for an earlier one without a reservation", gpus: 1, build: func(s *scene) {
			s.wait(1, opts{})
			s.run(time.Hour, filler, 0)
		}},
		{name: "nor for one that is held", gpus: 1, build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.wait(1, urgent).Held = true
		}},
		{name: "several urgent tasks get room at once", gpus: 3, gone: "2 3", reason: "being stopped", build: func(s *scene) {
			for i := range 3 {
				s.run(time.Hour-time.Duration(i), filler, i)
			}
			s.waitMany(2, urgent)
		}},
		{name: "one that is leaving is room that is coming", gpus: 2, build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.run(time.Hour, opts{}, 1)
			s.last().Leaving = true
			s.wait(1, urgent)
		}},
		{name: "so is a GPU that a task has just left", gpus: 2, build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.gpu(1).State = gpustate.Occupied
			s.gpu(1).Settles = time.Second
			s.wait(1, urgent)
		}},
		{name: "the first GPU to be freed goes to no filler", gpus: 2, reason: "held for task 1 (it is about to start)", build: func(s *scene) {
			s.wait(2, opts{})
			s.run(time.Hour, filler, 0)
			s.last().Leaving = true
			s.wait(1, filler)
		}},
		{name: "only the one on the device goes", gpus: 2, gone: "1", build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.run(time.Minute, filler, 1)
			s.wait(1, opts{Priority: 1, Devices: []string{"0"}})
		}},
		{name: "as few go as leave the memory", gpus: 1, gone: "2", build: func(s *scene) {
			s.run(time.Hour, opts{Preemptible: true, VRAM: sized(30).VRAM}, 0)
			s.run(time.Minute, opts{Preemptible: true, VRAM: sized(30).VRAM}, 0)
			s.wait(1, opts{Priority: 1, VRAM: sized(40).VRAM})
		}},
		{name: "it makes room under the cap", gpus: 2, gone: "1", build: func(s *scene) {
			s.Limits.MaxPerUser = 1
			s.run(time.Hour, filler, 0)
			s.wait(1, urgent)
		}},
		{name: "a range gets its least", gpus: 2, gone: "2", build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.run(time.Minute, filler, 1)
			s.wait(1, opts{Priority: 1, MaxGPUs: 2})
		}},
		{name: "the GPU waits too while an array makes room", gpus: 2, gone: "1", build: func(s *scene) {
			s.run(time.Hour, opts{Preemptible: true, Group: "a", GroupLimit: 1}, 0)
			s.wait(1, opts{Priority: 1, Group: "a", GroupLimit: 1, Devices: []string{"1"}})
			s.wait(1, filler)
		}},
		{name: "one without a GPU goes only for its like", gpus: 1, gone: "2", build: func(s *scene) {
			s.run(time.Hour, opts{})
			s.run(time.Hour, filler)
			s.run(time.Minute, filler, 0)
			s.wait(0, urgent)
		}},
		{name: "no guess passes on the strength of a filler's time", gpus: 3, build: func(s *scene) {
			s.wait(3, opts{})
			s.run(0, timed(time.Hour), 0)
			s.run(0, opts{Preemptible: true, Time: 9 * time.Hour}, 1)
			s.wait(1, timed(2*time.Hour))
		}},
		{name: "it goes for the user's run", gpus: 1, gone: "1", build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.line(waiter{Need: 1, Mine: true, Foreground: true})
		}},
		{name: "but not for a colleague whom it has not passed", gpus: 1, build: func(s *scene) {
			s.run(time.Second, filler, 0)
			s.line(waiter{Need: 1, Foreground: true})
		}},
		{name: "it passes a colleague, and goes for them", gpus: 2, gone: "1", build: func(s *scene) {
			s.claim(0)
			s.gpu(0).Claims[0].User = "third"
			s.line(waiter{Need: 2})
			s.wait(1, filler)
			start := OnMachine(s.Input).Starts[0]
			s.apply(Decision{Starts: []Start{start}})
			s.last().Debt = start.Debt
			s.Since = s.Now
			s.gpu(0).Claims = nil
		}},
		{name: "it passes no colleague whose room is coming", gpus: 2, reason: "held for other", build: func(s *scene) {
			s.claim(0)
			s.line(waiter{Need: 2, UUIDs: []string{"GPU-00ab", "GPU-01ab", comingMark}})
			s.wait(1, filler)
		}},
	})
}

func TestBumpNow(t *testing.T) {
	insist := func(s *scene, need int, o opts) {
		s.Insisting = []int64{s.wait(need, o).ID}
		s.Bumped = s.Insisting
		s.Waiting[0].Priority = 1 // as the order of a bump
	}
	checkRoom(t, []roomCase{
		{name: "preemptible ones first, then the youngest", gpus: 3, gone: "1 3", build: func(s *scene) {
			s.run(time.Hour, filler, 0)
			s.run(time.Minute, opts{}, 1)
			s.run(time.Second, opts{}, 2)
			insist(s, 2, opts{})
		}},
		{name: "none if it starts anyway", gpus: 2, starts: "2@1", build: func(s *scene) {
			s.run(time.Hour, opts{}, 0)
			insist(s, 1, opts{})
		}},
		{name: "none if that would not do", gpus: 2, reason: "1 idle, 1 used by another user", build: func(s *scene) {
			s.run(time.Hour, opts{}, 0)
			s.occupy(1, 10)
			insist(s, 2, opts{})
		}},
		{name: "one of its array", gpus: 3, gone: "1", reason: "being stopped", build: func(s *scene) {
			array := opts{Group: "a", GroupLimit: 1}
			s.run(time.Hour, array, 0)
			s.run(time.Minute, opts{}, 1)
			insist(s, 1, array)
		}},
	})
}

func TestBorrowing(t *testing.T) {
	type waiter = gpustate.Waiter
	checkRoom(t, []roomCase{
		{name: "all but one GPU", gpus: 4, starts: "1@0 2@1 3@2", reason: "--borrow leaves 1 idle", build: func(s *scene) {
			s.borrow(1, 1)
			s.waitMany(4, filler)
		}},
		{name: "the cap itself may take the last", gpus: 2, starts: "1@0 2@1", build: func(s *scene) {
			s.borrow(2, 1)
			s.waitMany(2, filler)
		}},
		{name: "only preemptible tasks borrow", gpus: 3, starts: "1@0 3@1", build: func(s *scene) {
			s.borrow(1, 0)
			s.waitMany(2, opts{})
			s.wait(1, filler)
		}},
		{name: "not beyond the ceiling", gpus: 4, starts: "1@0 2@1", reason: "may not go beyond 2", build: func(s *scene) {
			s.borrow(1, 0)
			s.Borrowing.Most = 2
			s.waitMany(3, filler)
		}},
		{name: "nothing that a waiter asks for", gpus: 3, starts: "2@2", reason: "someone in line wants", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0)
			s.line(waiter{Need: 2, Holds: 5, UUIDs: []string{"GPU-00ab", "GPU-01ab"}})
			s.waitMany(2, filler)
		}},
		{name: "the youngest goes back, whoever holds more", gpus: 3, gone: "3", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1, 2)
			s.line(waiter{Need: 1, Holds: 5})
		}},
		{name: "none for a task that the cap too would keep out", gpus: 3, build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1, 2)
			s.line(waiter{Need: 3})
		}},
		{name: "none for a colleague at their own cap", gpus: 2, build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.line(waiter{Need: 1, UUIDs: []string{"cap1-GPU-00ab", "cap1-GPU-01ab"}})
		}},
		{name: "a GPU that settles is none for the colleague", gpus: 3, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.gpu(2).State = gpustate.Settling
			s.gpu(2).Settles = time.Minute
			s.line(waiter{Need: 1})
		}},
		{name: "one that the borrower excludes is", gpus: 3, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.gpu(2).State = gpustate.Excluded
			s.line(waiter{Need: 2})
		}},
		{name: "two borrowers make room together", gpus: 4, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.thirdBorrows(time.Minute, 2, 3)
			s.line(waiter{Need: 2})
		}},
		{name: "and leave it to the youngest", gpus: 4, build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.thirdBorrows(time.Minute, 2, 3)
			s.line(waiter{Need: 1})
		}},
		{name: "a recall takes only what is borrowed", gpus: 3, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1, 2)
			s.line(waiter{Need: 3, UUIDs: []string{recallMark + "GPU-00ab", recallMark + "GPU-01ab"}})
		}},
		{name: "one goes back to keep a GPU idle", gpus: 4, gone: "3", build: func(s *scene) {
			s.borrow(1, 1)
			s.lend(0, 1, 2)
			s.occupy(3, 10)
		}},
		{name: "but none within the cap", gpus: 2, build: func(s *scene) {
			s.borrow(1, 1)
			s.lend(0)
			s.occupy(1, 10)
		}},
		{name: "another task gets the cap", gpus: 3, starts: "3@2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.wait(1, opts{})
		}},
		{name: "even from the end of a long queue", gpus: 2, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.waitMany(1000, filler)
			s.wait(1, opts{})
		}},
		{name: "a paused queue gives back, and starts nothing", gpus: 3, gone: "2", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1)
			s.wait(1, opts{})
			s.line(waiter{Need: 2, Holds: 5})
			s.Paused = true
		}},
		{name: "all goes back while borrowing is suspended", gpus: 4, gone: "2 3", build: func(s *scene) {
			s.borrow(1, 0)
			s.lend(0, 1, 2)
			s.wait(1, filler)
			s.Borrowing.Suspended = true
		}},
	})
}

func TestAWaiterRecallsWhatItWouldUse(t *testing.T) {
	s := newScene(5)
	s.Limits.LeaveFree = 1
	s.thirdBorrows(time.Hour, 0, 1, 2, 3)
	s.wait(1, opts{})
	s.wait(1, opts{})
	want := []string{recallMark + "GPU-03ab", recallMark + "GPU-02ab", comingMark, leaveMark + "1"}
	if got := OnMachine(s.Input).Wanted; !slices.Equal(got, want) {
		t.Errorf("its place has %v, want %v", got, want)
	}

	s.Waiting = nil
	s.borrow(1, 0)
	s.lend(4)
	s.wait(1, filler)
	if got := OnMachine(s.Input).Wanted; got != nil {
		t.Errorf("one that could only borrow asks for %v", got)
	}
}

func TestAnOlderTaskMovesIntoTheCap(t *testing.T) {
	s := newScene(3)
	s.borrow(1, 0)
	s.lend(1, 2)
	for i := range s.Running {
		s.Running[i].Debt = Debt{Borrowed: true, HasBorrowed: true}
	}
	debts := OnMachine(s.Input).Debts
	if debt, changed := debts[1]; !changed || debt.Borrowed || !debt.HasBorrowed || len(debts) != 1 {
		t.Errorf("the debts become %+v", debts)
	}
}

func TestATaskMayNeedMoreThanTheCapOnlyIfItBorrows(t *testing.T) {
	s := newScene(4)
	s.borrow(1, 1)
	for _, c := range []struct {
		task     *Candidate
		possible bool
	}{{s.task(3, filler), true}, {s.task(4, filler), false}, {s.task(2, opts{}), false}} {
		if why := Impossible(c.task, s.Survey.GPUs, s.Borrowing.LimitsFor(c.task, s.Limits)); (why == nil) != c.possible {
			t.Errorf("task %d: %v", c.task.ID, why)
		}
	}
}

func BenchmarkGiveWay(b *testing.B) {
	for _, c := range []struct {
		name  string
		build func(s *scene)
	}{
		{"full", func(s *scene) { s.lend(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) }},
		{"borrowing", func(s *scene) { s.borrow(4, 1); s.lend(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14) }},
		{"urgent", func(s *scene) {
			s.lend(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
			s.wait(16, opts{Priority: 1})
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newScene(16)
			c.build(s)
			s.waitMany(10_000, filler)
			for b.Loop() {
				OnMachine(s.Input)
			}
		})
	}
}
