package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/gpustate"
	"gpuqueue/internal/dev/property"
	"gpuqueue/internal/reason"
)

// A floor is a lab in which tasks give way. Time stands still but for graces, and tasks end when the test says so.
type floor struct {
	*lab
	t      *rapid.T
	starts map[int64]Start // the last of each task
	events []string        // for a failure's message
	stops  []stop
}

type stop struct {
	by *labRunner
	GiveWay
}

func newFloor(t *rapid.T, gpus int) *floor {
	return &floor{lab: &lab{machine: newScene(gpus)}, t: t, starts: map[int64]Start{}}
}

func (f *floor) fail(format string, args ...any) {
	f.t.Fatalf("%s, on %d GPUs\n%s", fmt.Sprintf(format, args...), f.gpus(), strings.Join(f.events, "\n"))
}

func (f *floor) note(format string, args ...any) {
	f.events = append(f.events, fmt.Sprintf(format, args...))
}

func (f *floor) queue(r *labRunner, need int, o opts) *Candidate {
	c := f.machine.task(need, o)
	if Impossible(c, f.machine.Survey.GPUs, r.Borrowing.LimitsFor(c, r.Limits)) == nil {
		r.Waiting = withTask(r.Waiting, c, &r.Input)
		f.note("%s queues %d for %d-%d: preemptible %v, priority %d, vram %d, on %v %s", r.User, c.ID, need, o.MaxGPUs, o.Preemptible, o.Priority, o.VRAM>>30, o.Devices, o.Group)
	}
	return c
}

// look gives a runner the machine as it sees it. One of the first release sees no loans, and so recalls nothing.
func (f *floor) look(r *labRunner) {
	r.Now = f.machine.Now
	r.Survey = f.survey(r)
	for i := range r.Survey.GPUs {
		for n := range r.Survey.GPUs[i].Claims {
			if c := &r.Survey.GPUs[i].Claims[n]; !r.plain {
				c.Loan = f.starts[c.Task].Loan
			}
		}
	}
}

// turn is one step of a runner. It reports whether anything has changed.
func (f *floor) turn(r *labRunner) bool {
	f.machine.Now = f.machine.Now.Add(time.Millisecond)
	f.look(r)
	d := OnMachine(r.Input)
	for i := range r.Running {
		if debt, changed := d.Debts[r.Running[i].ID]; changed {
			r.Running[i].Debt = debt
		}
	}
	for _, g := range d.GiveWay {
		i := slices.IndexFunc(r.Running, func(o Occupant) bool { return o.Candidate == g.Task })
		if r.Running[i].Leaving || !g.Task.Preemptible && r.Insisting == nil {
			f.fail("task %d must not give way: %s", g.Task.ID, g.Why)
		}
		r.Running[i].Leaving = true
		f.stops = append(f.stops, stop{r, g})
		f.note("%s stops %d: %s", r.User, g.Task.ID, g.Why)
	}
	for _, s := range d.Starts {
		f.start(r, s)
	}

	if len(d.Starts) > 0 || r.Since.IsZero() || d.Next == nil || d.LosesTurn() {
		r.Since = r.Now
	}
	before := wantedBy(r.place)
	r.place = d.Place(r.Since, r.Foreground)
	if r.place != nil {
		r.place.User = r.User
	}
	return len(d.Starts)+len(d.GiveWay) > 0 || before != wantedBy(r.place)
}

func wantedBy(w *gpustate.Waiter) string {
	if w == nil {
		return ""
	}
	return fmt.Sprint(w.Need, w.UUIDs)
}

func (f *floor) start(r *labRunner, s Start) {
	o := Occupant{Candidate: s.Task, Started: r.Now, Debt: s.Debt}
	for _, i := range s.GPUs {
		o.UUIDs = append(o.UUIDs, r.Survey.GPUs[i].UUID)
	}
	r.Running = append(r.Running, o)
	r.shared[o.ID] = s.Shared
	r.Waiting = slices.DeleteFunc(r.Waiting, func(c *Candidate) bool { return c == s.Task })
	f.starts[o.ID] = s
	f.note("%s starts %d on %v, %+v", r.User, o.ID, s.GPUs, s.Debt)

	held := map[string]bool{}
	for _, other := range f.runners {
		for _, o := range other.Running {
			for _, uuid := range o.UUIDs {
				if other.User == r.User && !f.starts[o.ID].Loan.Given() {
					held[uuid] = true
				}
			}
		}
	}
	if limit := r.Limits.MaxPerUser; limit > 0 && len(held) > limit {
		f.fail("%s holds %d GPUs for tasks that would not give them back", r.User, len(held))
	}
}

// quiet lets all plan until nothing changes.
func (f *floor) quiet() {
	for round := 0; ; round++ {
		changed := false
		for _, r := range f.runners {
			changed = f.turn(r) || changed
		}
		if !changed {
			return
		}
		if round > 50 {
			f.fail("the runners never come to rest")
		}
	}
}

func (f *floor) end(r *labRunner, id int64) {
	i := slices.IndexFunc(r.Running, func(o Occupant) bool { return o.ID == id })
	if o := r.Running[i]; o.Leaving {
		r.Waiting = withTask(r.Waiting, o.Candidate, &r.Input)
	}
	r.Running = slices.Delete(r.Running, i, i+1)
	f.note("%d ends", id)
}

// grace ends those that are leaving now, one by one and in any order. It reports whether there were any.
func (f *floor) grace() bool {
	var leaving []stop
	for _, r := range f.runners {
		for _, o := range r.Running {
			if o.Leaving {
				leaving = append(leaving, stop{r, GiveWay{Task: o.Candidate}})
			}
		}
	}
	for _, s := range rapid.Permutation(leaving).Draw(f.t, "ends") {
		f.end(s.by, s.Task.ID)
		f.quiet()
	}
	return len(leaving) > 0
}

// rest goes on until no task is leaving. Tasks that stopped each other in turn would never get there.
func (f *floor) rest() {
	f.quiet()
	for graces := 0; f.grace(); graces++ {
		if graces > 20 {
			f.fail("tasks keep giving way")
		}
	}
}

func (f *floor) endOne() {
	r := rapid.SampledFrom(f.runners).Draw(f.t, "runner")
	if len(r.Running) > 0 {
		f.end(r, r.Running[property.Between(f.t, 0, len(r.Running)-1)].ID)
	}
}

func (f *floor) drawRunner(user string) *labRunner {
	t := f.t
	r := f.addRunner(user, Limits{Patience: 24 * time.Hour, MaxPerUser: property.Between(t, 0, 3), LeaveFree: property.Between(t, 0, 4) / 4})
	if r.Limits.MaxPerUser > 0 && property.OneIn(t, 2) {
		r.Borrowing = Borrowing{On: true, LeaveFree: property.Between(t, 0, 1)}
	}
	f.note("%s has %+v, %+v", user, r.Limits, r.Borrowing)
	return r
}

func (f *floor) drawTask(r *labRunner) {
	t := f.t
	o := opts{Preemptible: !property.OneIn(t, 3), Priority: property.Between(t, 0, 4) / 3}
	need := 1
	if property.OneIn(t, 3) {
		need = property.Between(t, 2, 4)
	}
	if property.OneIn(t, 8) {
		o.MaxGPUs = need + 1
	}
	if property.OneIn(t, 4) {
		o.VRAM = sized(int64(property.Between(t, 2, 5)) * 10).VRAM
	}
	if property.OneIn(t, 8) {
		o.Devices = []string{fmt.Sprint(property.Between(t, 0, 2)), fmt.Sprint(property.Between(t, 0, 2))}
	}
	if property.OneIn(t, 8) {
		o.Group = "array"
		o.GroupLimit = 2
	}
	f.queue(r, need, o)
}

func (f *floor) runs(id int64) bool {
	return slices.ContainsFunc(f.runners, func(r *labRunner) bool {
		return slices.ContainsFunc(r.Running, func(o Occupant) bool { return o.ID == id })
	})
}

func TestNothingIsStoppedInVain(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		f := newFloor(t, property.Between(t, 1, 6))
		r := f.drawRunner("owner")
		for range 25 {
			f.stops = nil
			f.starts = startsOfRunning(f.starts, r)
			switch {
			case property.OneIn(t, 4):
				f.endOne()
			case property.OneIn(t, 8):
				c := f.queue(r, property.Between(t, 1, 3), opts{Priority: 10 + int(f.machine.lastID)})
				r.Bumped = append(r.Bumped, c.ID)
				r.Insisting = []int64{c.ID}
				f.turn(r)
				r.Insisting = nil
			default:
				f.drawTask(r)
			}
			f.rest()

			for _, s := range f.stops {
				for id := range f.machine.lastID + 1 {
					if _, started := f.starts[id]; s.Why == reason.ForTask(id) && !started {
						f.fail("task %d gave way to %d, which has not started", s.Task.ID, id)
					}
				}
			}
		}
	})
}

func startsOfRunning(starts map[int64]Start, r *labRunner) map[int64]Start {
	kept := map[int64]Start{}
	for _, o := range r.Running {
		kept[o.ID] = starts[o.ID]
	}
	return kept
}

// Whatever several users and queues do, they come to rest, and then what is borrowed keeps nobody from their cap.
func TestNoTwoTasksStopEachOtherInTurn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		f := newFloor(t, property.Between(t, 2, 8))
		for i := range property.Between(t, 2, 3) {
			f.drawRunner(fmt.Sprint("user", i))
		}
		if first := f.runners[0]; property.OneIn(t, 3) {
			f.addRunner(first.User, first.Limits).Borrowing = first.Borrowing
		}
		for range 25 {
			if property.OneIn(t, 4) {
				f.endOne()
			} else {
				f.drawTask(rapid.SampledFrom(f.runners).Draw(t, "runner"))
			}
			f.rest()
			for _, r := range f.runners {
				f.checkNoWorseOff(r)
			}
		}
	})
}

// checkNoWorseOff fails if a runner would start a task within its cap, were its colleagues' borrowed tasks gone.
func (f *floor) checkNoWorseOff(r *labRunner) {
	f.look(r)
	in := withBorrowed(r.Input)
	borrowed := slices.DeleteFunc(tenantsOf(&in), func(t *tenant) bool { return !t.borrowed || t.claim.Mine })
	for _, s := range place(without(in, borrowed), promises{}).Starts {
		if !s.Debt.Borrowed {
			f.fail("task %d of %s waits for borrowed GPUs", s.Task.ID, r.User)
		}
	}
}

// The same things happen on two machines, but on one of them the cap is kept.
func TestAColleagueStartsNoLaterThanWithTheCapKept(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		gpus := property.Between(t, 2, 8)
		limits := Limits{Patience: 24 * time.Hour, MaxPerUser: property.Between(t, 1, gpus-1)}
		borrowers := property.Between(t, 1, 2)
		own := property.Between(t, 0, limits.MaxPerUser)
		fillers := property.Between(t, 1, gpus)
		leaveFree := property.Between(t, 0, 1)
		need := property.Between(t, 1, gpus)
		released := property.OneIn(t, 2)
		foreground := property.OneIn(t, 4)

		var floors [2]*floor
		var theirs *Candidate
		for n := range floors {
			f := newFloor(t, gpus)
			floors[n] = f
			for i := range borrowers {
				r := f.addRunner(fmt.Sprint("borrower", i), limits)
				for range own {
					f.queue(r, 1, opts{})
				}
			}
			f.rest()
			for _, r := range f.runners {
				r.Borrowing = Borrowing{On: n == 1, LeaveFree: leaveFree * n}
				for range fillers {
					f.queue(r, 1, filler)
				}
				f.rest()
			}
			colleague := f.addRunner("colleague", Limits{Patience: limits.Patience})
			colleague.plain = released
			colleague.Foreground = foreground
			theirs = f.queue(colleague, need, opts{})
		}

		for id := int64(1); id <= int64(own*borrowers)+1; id++ {
			for _, f := range floors {
				f.quiet()
				for range borrowers { // one cannot know what another still owes for a task that has moved into the cap
					f.grace()
				}
			}
			if floors[0].runs(theirs.ID) && !floors[1].runs(theirs.ID) {
				floors[1].fail("with the cap kept, the colleague has started:\n%s\n\nwith borrowing:", strings.Join(floors[0].events, "\n"))
			}
			for _, f := range floors {
				if id <= int64(own*borrowers) && f.runs(id) {
					f.end(f.runners[(int(id)-1)/own], id)
				}
			}
		}
	})
}
