// Package plan decides which tasks start where.
package plan

import (
	"slices"
	"time"

	"gpuqueue/gpustate"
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

// A Candidate is a waiting task, as Plan sees it.
type Candidate struct {
	ID int64
	*Options
	Need  int       // the least GPUs it needs: Options.GPUs, or the default
	Since time.Time // when it was queued
	Kind  uint64    // equal for tasks that should take about as long; see KindOf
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

	Bumped []int64 // the ids of the tasks that `gpuqueue bump` has put first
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

	// OverdueSince is the Front of Next, once that is overdue. The caller's place in line is then no younger.
	OverdueSince time.Time
}

// A Start puts a task on GPUs.
type Start struct {
	Task   *Candidate
	GPUs   []int // positions in Survey.GPUs, ascending
	Shared bool  // the user's other sharing tasks may join it
	Joins  bool  // it lands beside other work: a task, or with ShareWithOthers a colleague
}

// Place returns the caller's place in line, or nil if it takes none.
func (d Decision) Place(since time.Time, foreground bool) *gpustate.Waiter {
	if d.Next == nil || len(d.Wanted) == 0 {
		return nil
	}
	return &gpustate.Waiter{Foreground: foreground, Since: since, Need: d.Next.Need, UUIDs: d.Wanted}
}

// OnMachine says which tasks start now and why the others wait. It does no I/O,
// reads no clock and changes nothing that it is given.
func OnMachine(in Input) Decision {
	t := newTally(&in)
	t.startLight(len(in.Light), "")
	if in.Survey.Problem != "" {
		t.refuseRest(in.Survey.Problem)
	} else if len(in.Waiting) > 0 {
		p := newPlanner(t)
		p.walk()
		p.explain()
		p.markPlace()
	}
	return t.Decision
}

// lookahead bounds the search for a Next that outside work does not block,
// so that a full machine costs the same however long the queue is.
const lookahead = 32

// walk offers the GPUs to each task in turn.
func (p *planner) walk() {
	hopeful, refused := false, 0
	for _, c := range p.in.Waiting {
		if c.Held || p.groupFull(c) {
			continue
		}
		pool := p.poolFor(c)
		if p.open && p.tryStart(c, pool) {
			continue
		}
		if refused++; p.Next == nil || !hopeful && p.attainable(c, pool) {
			p.Next, hopeful = c, p.attainable(c, pool)
		}
		if p.in.Limits.Patience == 0 {
			return
		}
		if p.open {
			p.reserve(c, pool)
		} else if hopeful || refused >= lookahead {
			return
		}
	}
}

// A tally is a Decision in the making, with the counts that hold on any backend.
type tally struct {
	Decision
	in      *Input
	groups  map[string]int // running tasks of each limited group
	started map[*Candidate]bool
}

func newTally(in *Input) *tally {
	t := &tally{in: in, groups: map[string]int{}, started: map[*Candidate]bool{}}
	if in.Explain {
		t.Reasons = make(map[int64]string, len(in.Waiting)+len(in.Light))
	}
	for _, o := range in.Running {
		if o.GroupLimit > 0 {
			t.groups[o.Group]++
		}
	}
	return t
}

func (t *tally) groupFull(c *Candidate) bool {
	return c.GroupLimit > 0 && t.groups[c.Group] >= c.GroupLimit
}

// overdue reports whether a task at the front has waited there beyond the user's patience.
func (t *tally) overdue(c *Candidate) bool {
	if c.Front.IsZero() {
		if !slices.Contains(t.Fronts, c) {
			t.Fronts = append(t.Fronts, c)
		}
		return false
	}
	return t.in.Now.Sub(c.Front) >= t.in.Limits.Patience
}

func (t *tally) bumped(c *Candidate) bool { return slices.Contains(t.in.Bumped, c.ID) }

// urgentReservation returns the reservation that keeps guesses from passing c,
// if c was bumped or has a higher priority than some task that waits.
func (t *tally) urgentReservation(c *Candidate) (r reservation, urgent bool) {
	bumped := t.bumped(c)
	lowest := t.in.Waiting[len(t.in.Waiting)-1].Priority
	return reservation{task: c, rule: passWithinLimits, lowerOnly: !bumped}, bumped || c.Priority > lowest
}

func (t *tally) add(s Start) {
	t.Starts = append(t.Starts, s)
	t.started[s.Task] = true
	if s.Task.GroupLimit > 0 {
		t.groups[s.Task.Group]++
	}
}

// startLight starts up to most tasks that need no GPU; beyond says why no more.
func (t *tally) startLight(most int, beyond string) {
	if len(t.in.Light) == 0 {
		return
	}
	free := t.in.LightSlots
	for _, o := range t.in.Running {
		if o.Need == 0 {
			free--
		}
	}
	if free <= most {
		most, beyond = free, lightReason(t.in.LightSlots)
	}
	for _, c := range t.in.Light {
		if most <= 0 {
			break
		}
		if !c.Held && !t.groupFull(c) {
			t.add(Start{Task: c})
			most--
		}
	}
	t.giveReasons(t.in.Light, func(*Candidate) string { return beyond })
}

// refuseRest gives every task that still waits for GPUs the same reason.
func (t *tally) refuseRest(reason string) {
	for _, c := range t.in.Waiting {
		if !c.Held && !t.started[c] && !t.groupFull(c) {
			t.Next, t.Reason = c, reason
			break
		}
	}
	t.giveReasons(t.in.Waiting, func(*Candidate) string { return reason })
}
