package dispatch

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/durations"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/queue"
)

// This file is the planner as other programs see it; the runner calls internal/plan itself.
// The types are copies and not aliases, so that the planner can grow without exporting more.

// Limits are the user's rules for placing tasks. The ledger stores them under their field names.
type Limits struct {
	MaxPerUser      int // distinct GPUs over all of the user's work; 0 for no cap
	PerGPU          int // tasks on one GPU; 0 means 1
	LeaveFree       int // idle GPUs to leave for colleagues
	ShareWithOthers bool
	Order           string        // first (or ""), last, random, load or memory
	Patience        time.Duration // 0 keeps strict order
}

// A Candidate is a waiting task, as Plan sees it.
type Candidate struct {
	ID int64
	*queue.Options
	Need  int       // the least GPUs it needs: Options.GPUs, or the default
	Since time.Time // when it was queued
	Kind  uint64    // equal for tasks that should take about as long
	Alone bool      // it ran out of memory while sharing
	// Held marks a task that something other than GPUs keeps back, such as a
	// dependency. Plan passes over it and gives it no reason.
	Held bool
	// Front is when Decision.Fronts listed it, and zero until then. Patience runs
	// from here: from Since, a day-old queue would allow no guess at all.
	Front time.Time
}

// An Occupant is a running task of this queue.
type Occupant struct {
	*Candidate
	Started time.Time
	UUIDs   []string
}

// Input is everything that Plan decides from.
type Input struct {
	Now     time.Time
	Waiting []*Candidate // those that need GPUs, by priority, then file order
	Light   []*Candidate // those that need none, in the same order
	Running []Occupant
	Survey  gpustate.Survey // its claims include those of Running
	Limits  Limits
	History *History // may be nil

	LightSlots int       // how many tasks without a GPU may run at once
	Since      time.Time // the caller's own place in line, as in gpustate.Waiter
	User       string    // the caller, as gpustate.Process names users
	Foreground bool      // the caller is `gpuqueue run`
	Seed       uint64    // for the random order
	// Explain asks for every task's reason. Without it Plan stops as soon as nothing more can start.
	Explain bool
}

// A Decision says which tasks start now and why others wait.
type Decision struct {
	Starts []Start
	// Next is the first task that waits for GPUs, Reason says why, and Wanted
	// lists the GPUs it could use, for the caller's place in line. A task that
	// outside work blocks is Next only if none close behind it has better hopes.
	// Post Wanted as it is: at the cap, its entries are marked for the user's own runners.
	Next   *Candidate
	Reason string
	Wanted []string
	// Fronts lists the tasks that have just reached the front of the queue and
	// must wait there. The caller sets their Front to Now.
	Fronts []*Candidate
	// Reasons has, under Explain, every task that is neither held nor started.
	Reasons map[int64]string
}

// A Start puts a task on GPUs.
type Start struct {
	Task   *Candidate
	GPUs   []int // positions in Survey.GPUs, ascending
	Shared bool  // the user's other sharing tasks may join it
	Joins  bool  // it lands beside other work: a task, or with ShareWithOthers a colleague
}

// History remembers how long finished tasks took. The zero value is empty.
type History durations.History

// Add records a task that succeeded.
func (h *History) Add(kind uint64, gpus int, took time.Duration) {
	(*durations.History)(h).Add(kind, gpus, took)
}

// Plan says which tasks start now and why the others wait. It does no I/O,
// reads no clock and changes nothing that it is given.
func Plan(in Input) Decision {
	running := make([]plan.Occupant, len(in.Running))
	for i, o := range in.Running {
		c := o.forPlanner()
		running[i] = plan.Occupant{Candidate: &c, Started: o.Started, UUIDs: o.UUIDs}
	}
	waiting := copyForPlanner(in.Waiting)
	light := copyForPlanner(in.Light)
	d := plan.OnMachine(plan.Input{
		Now:        in.Now,
		Waiting:    waiting,
		Light:      light,
		Running:    running,
		Survey:     in.Survey,
		Limits:     plan.Limits(in.Limits),
		History:    (*durations.History)(in.History),
		LightLimit: in.LightSlots,
		Since:      in.Since,
		User:       in.User,
		Foreground: in.Foreground,
		Seed:       in.Seed,
		Explain:    in.Explain,
	})

	original := func(c *plan.Candidate) *Candidate {
		if i := slices.Index(light, c); i >= 0 {
			return in.Light[i]
		}
		return in.Waiting[slices.Index(waiting, c)]
	}
	decision := Decision{Reason: reason.Text(d.Reason), Wanted: d.Wanted}
	if in.Explain {
		decision.Reasons = textsOf(&d.Reasons, slices.Concat(waiting, light))
	}
	if d.Next != nil {
		decision.Next = original(d.Next)
	}
	for _, s := range d.Starts {
		decision.Starts = append(decision.Starts, Start{Task: original(s.Task), GPUs: s.GPUs, Shared: s.Shared, Joins: s.Joins})
	}
	for _, c := range d.Fronts {
		decision.Fronts = append(decision.Fronts, original(c))
	}
	return decision
}

func copyForPlanner(tasks []*Candidate) []*plan.Candidate {
	copies := make([]plan.Candidate, len(tasks))
	list := make([]*plan.Candidate, len(tasks))
	for i, c := range tasks {
		copies[i] = c.forPlanner()
		list[i] = &copies[i]
	}
	return list
}

func (c *Candidate) forPlanner() plan.Candidate {
	return plan.Candidate{
		ID:      c.ID,
		Options: (*plan.Options)(c.Options),
		Need:    c.Need,
		Kind:    c.Kind,
		Alone:   c.Alone,
		Held:    c.Held,
		Front:   c.Front,
	}
}

// textsOf puts the reasons of some tasks into words.
func textsOf(reasons *reason.ByID, tasks []*plan.Candidate) map[int64]string {
	words := wording{}
	texts := make(map[int64]string, reasons.Len())
	for _, c := range tasks {
		if why := reasons.Get(c.ID); why != nil {
			texts[c.ID] = words.of(why)
		}
	}
	return texts
}
