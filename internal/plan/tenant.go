package plan

import (
	"cmp"
	"slices"
	"time"

	"gpuqueue/gpustate"
)

// A tenant is a running task that could be taken away: one of the caller's, or anyone's that has a loan.
type tenant struct {
	own      *Occupant      // nil if it is another queue's
	claim    gpustate.Claim // one of its claims, if it has any
	gpus     []int          // positions in the survey
	started  time.Time
	borrowed bool
}

func sameTask(a, b gpustate.Claim) bool {
	return a.Task == b.Task && a.Queue == b.Queue && a.User == b.User
}

// withLoans lists the tasks that have a loan, oldest first.
func withLoans(gpus []gpustate.GPU) (tenants []*tenant) {
	for i := range gpus {
		for _, c := range gpus[i].Claims {
			if !c.Loan.Given() {
				continue
			}
			at := slices.IndexFunc(tenants, func(t *tenant) bool { return sameTask(t.claim, c) })
			if at < 0 {
				at = len(tenants)
				tenants = append(tenants, &tenant{claim: c, started: c.Since, borrowed: c.Loan.Borrowed})
			}
			tenants[at].gpus = append(tenants[at].gpus, i)
		}
	}
	slices.SortFunc(tenants, compareAges)
	return tenants
}

func compareAges(a, b *tenant) int {
	return cmp.Or(a.started.Compare(b.started), cmp.Compare(a.claim.Task, b.claim.Task), cmp.Compare(a.claim.User, b.claim.User))
}

// tenantsOf lists the tenants in the order in which they are asked to go: those on borrowed GPUs,
// then the other preemptible ones, then the rest, and among each the youngest first.
// All runners put the borrowed ones in the same order, so that they agree on whose must go.
func tenantsOf(in *Input) []*tenant {
	gpus := in.Survey.GPUs
	tenants := slices.DeleteFunc(withLoans(gpus), func(t *tenant) bool {
		return occupantOf(t.claim, &gpus[t.gpus[0]], in) >= 0
	})
	for n := range in.Running {
		tenants = append(tenants, ownTenant(n, in))
	}

	rank := func(t *tenant) int {
		switch {
		case t.borrowed:
			return 0
		case t.own == nil || t.own.Preemptible:
			return 1
		}
		return 2
	}
	slices.SortFunc(tenants, func(a, b *tenant) int { return cmp.Or(rank(a)-rank(b), compareAges(b, a)) })
	return tenants
}

func ownTenant(n int, in *Input) *tenant {
	o := &in.Running[n]
	t := &tenant{own: o, claim: gpustate.Claim{Task: o.ID}, started: o.Started}
	for i := range in.Survey.GPUs {
		g := &in.Survey.GPUs[i]
		for _, c := range g.Claims {
			if c.Task != o.ID || occupantOf(c, g, in) != n {
				continue
			}
			if t.gpus == nil && c.Loan.Given() {
				t.started = c.Since // as others see it
			}
			t.claim = c
			t.borrowed = c.Loan.Borrowed
			t.gpus = append(t.gpus, i)
		}
	}
	return t
}

// comingWithin is how soon a GPU must settle to count as room that is coming.
const comingWithin = 10 * time.Second

// isComing reports whether a GPU without claims is about to be idle, as one is that a task has just left.
func isComing(g *gpustate.GPU) bool {
	return len(g.Claims) == 0 && g.Settles > 0 && g.Settles <= comingWithin
}

// without returns the machine as it will be once some tenants have gone. Those of the caller's that will wait again do so.
func without(in Input, gone []*tenant) Input {
	in.Survey.GPUs = slices.Clone(in.Survey.GPUs)
	for i := range in.Survey.GPUs {
		if g := &in.Survey.GPUs[i]; isComing(g) {
			g.State = gpustate.Quiet
			empty(g)
		}
	}

	in.Running = slices.Clone(in.Running)
	for _, t := range gone {
		for _, i := range t.gpus {
			takeOff(&in.Survey.GPUs[i], t.claim)
		}
		if t.own == nil {
			continue
		}
		if t.borrowed || len(t.own.Debt.Passed) > 0 {
			in.Since = in.Now // as under Decision.LosesTurn
		}
		in.Running = slices.DeleteFunc(in.Running, func(o Occupant) bool { return o.Candidate == t.own.Candidate })
		switch {
		case t.own.ForGood || in.Paused:
		case t.own.Need == 0:
			in.Light = withTask(in.Light, t.own.Candidate, &in)
		default:
			in.Waiting = withTask(in.Waiting, t.own.Candidate, &in)
		}
	}
	return in
}

// takeOff takes a task off a GPU.
func takeOff(g *gpustate.GPU, claim gpustate.Claim) {
	var staying []gpustate.Claim
	for _, c := range g.Claims {
		if sameTask(c, claim) {
			g.Used = max(g.Used-c.Used, g.Outside)
		} else {
			staying = append(staying, c)
		}
	}
	g.Claims = staying
	if len(staying) == 0 && g.State == gpustate.Quiet {
		empty(g)
	} else if len(staying) == 0 {
		g.Mine = false // outside work is on it, and seldom the user's own
	}
}

func empty(g *gpustate.GPU) {
	g.Mine = false
	g.Used = 0
	g.Outside = 0
	g.Settles = 0
	g.Processes = nil
}

// withTask returns a copy of a list with c in its place.
func withTask(list []*Candidate, c *Candidate, in *Input) []*Candidate {
	at, _ := slices.BinarySearchFunc(list, c, in.compare)
	return slices.Concat(list[:at], []*Candidate{c}, list[at:])
}
