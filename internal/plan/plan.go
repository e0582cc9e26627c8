package plan

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/task"
)

// Limits are the user's rules for placing tasks.
type Limits struct {
	MaxPerUser      int // distinct GPUs over all of the user's work; 0 for no cap
	PerGPU          int // tasks on one GPU; 0 means 1
	LeaveFree       int // idle GPUs to leave for colleagues
	ShareWithOthers bool
	Order           string        // first (or ""), last, random, load or memory
	Patience        time.Duration // 0 keeps strict order
}

// Options are what a task asks for.
type Options = task.Options

// A Candidate is a waiting task.
type Candidate struct {
	ID int64
	*Options
	Need  int    // the least GPUs it needs: Options.GPUs, or the default
	Kind  uint64 // equal for tasks that should take about as long; see durations.KindOf
	Alone bool   // sharing went wrong for it
	// PackKind is set for a task of a queue that has vram=auto.
	PackKind pack.Kind
	// Held marks a task that something other than GPUs keeps back, such as a
	// dependency. It is left out of the plan, and gets no reason.
	Held bool
	// Front is when Decision.Fronts listed it, and zero until then. Patience runs from here.
	// If it ran from when a task was queued, every task of a day-old queue would be overdue.
	Front time.Time
}

// An Occupant is a running task of this queue.
type Occupant struct {
	*Candidate
	Started time.Time
	UUIDs   []string
	Leaving bool // it has been told to stop or to give way, and still holds its GPUs
	ForGood bool // it is Leaving, and will not wait again
	Debt    Debt
}

// Input is everything that a plan is made from.
type Input struct {
	Now     time.Time
	Waiting []*Candidate // those that need GPUs: bumped ones, then by priority, then in file order
	Light   []*Candidate // those that need none, in the same order
	Running []Occupant
	Survey  gpustate.Survey // its claims include those of Running
	Limits  Limits
	History *durations.History // may be nil
	Learned *pack.Book         // likewise
	Bumped  []int64            // the ids of the tasks that `gpuqueue bump` has put first
	// Compare gives the order of Waiting, and the place in it to which a running task would return.
	// Without it tasks go by priority, then by id.
	Compare   func(a, b *Candidate) int `json:"-"`
	Borrowing Borrowing
	// Insisting has the ids of bumped tasks for which any of Running may give way, as under `bump --now`. It implies Explain.
	Insisting []int64
	Paused    bool // no task may start, but running ones still give way to others

	LightLimit int       // how many tasks without a GPU may run at once
	Since      time.Time // the caller's own place in line, as in gpustate.Waiter
	User       string    // the caller, as gpustate.Process names users
	Foreground bool      // the caller is `gpuqueue run`
	Seed       uint64    // for the random order
	// Explain asks for every task's reason. Without it planning stops as soon as nothing more can start.
	Explain bool
}

func (in *Input) compare(a, b *Candidate) int {
	if in.Compare != nil {
		return in.Compare(a, b)
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID))
}

// A Decision says which tasks start now and why others wait.
type Decision struct {
	Starts []Start
	// GiveWay lists the running tasks that must stop and wait again. None of them is Leaving already.
	GiveWay []GiveWay
	// Debts has, by id, those of running tasks that have changed.
	Debts map[int64]Debt

	// Next is the first task that waits for GPUs, and Reason says why. A task that
	// outside work blocks is Next only if all those close behind it are blocked too.
	Next   *Candidate
	Reason reason.Reason
	// Wanted lists the GPUs that Next could use, with marks. Place posts it as it is.
	Wanted []string
	// OverdueSince is the Front of Next, once that is overdue among others who compete.
	// The caller's place in line must then be no younger, whatever else it has started.
	OverdueSince time.Time

	// Fronts lists the tasks that have just reached the front of the queue and
	// must wait there. The caller sets their Front to Now.
	Fronts []*Candidate
	// Reasons has, under Explain, every task that is neither held nor started.
	Reasons reason.ByID
}

// A Start puts a task on GPUs.
type Start struct {
	Task   *Candidate
	GPUs   []int        // positions in Survey.GPUs, ascending
	Shared bool         // the user's other sharing tasks may join it
	Packed bool         // the queue's other tasks with vram=auto may
	Joins  bool         // it lands beside other work: a task, or with ShareWithOthers a colleague
	Loan   gpurule.Loan // for its claim
	Debt   Debt
}

// A GiveWay takes a task off its GPUs.
type GiveWay struct {
	Task *Candidate
	Why  reason.Reason
	For  *gpustate.Waiter // nil unless it is for a waiter
}

// LosesTurn reports whether the caller's wait starts anew though it has got no GPU. It has had some while a waiter
// waited, and gives them back: were it then ahead of that waiter, it would take them again.
func (d Decision) LosesTurn() bool {
	return slices.ContainsFunc(d.GiveWay, func(g GiveWay) bool { return g.For != nil })
}

// Place returns the caller's place in line, or nil if it takes none.
func (d Decision) Place(since time.Time, foreground bool) *gpustate.Waiter {
	if d.Next == nil || len(d.Wanted) == 0 {
		return nil
	}
	return &gpustate.Waiter{Foreground: foreground, Since: since, Need: d.Next.Need, UUIDs: d.Wanted}
}

// OnMachine says which tasks start now on this machine's GPUs, and why the others wait.
func OnMachine(in Input) Decision {
	in.Explain = in.Explain || len(in.Insisting) > 0
	if in.Paused {
		in.Waiting = nil
		in.Light = nil
	}
	if in.Survey.Problem != "" {
		d := newDraft(&in)
		d.startLight(unlimited, nil)
		d.refuseAll(reason.DriverProblem{Problem: in.Survey.Problem})
		return d.Decision
	}

	in = withBorrowed(in)
	if !mayClear(&in) {
		return place(in, promises{}).finish()
	}
	k := newClearing(in)
	k.forWaiters()
	whyNot := k.forInsisting()
	k.forTasks()
	k.forEndedLoans()
	k.forHandWork()
	d := k.decide(in)
	for id, why := range whyNot {
		d.Reasons.Set(id, why)
	}
	return d
}

// place decides the starts.
func place(in Input, coming promises) *planner {
	d := newDraft(&in)
	d.startLight(unlimited, nil)
	p := newPlanner(d, coming)
	p.offerGPUs()
	if in.Borrowing.On && !in.Borrowing.Suspended && in.Limits.MaxPerUser > 0 {
		borrower{p}.offerGPUs()
	}
	return p
}
