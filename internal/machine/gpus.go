// Package machine is this machine's GPUs as one queue uses them: when they are read,
// what a plan is made from, how they are claimed, what a task is told of its own,
// and what becomes of one that uses others.
package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/narrator"
	"gpuqueue/internal/pack"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/state"
	"gpuqueue/internal/text"
)

const (
	// planWithin is how old a reading may be when a plan is made from it. The rest of its life is for the commit.
	planWithin = 50 * time.Millisecond
	// unusedClaim is how long a task may hold GPUs without touching them before the user is told.
	unusedClaim = 15 * time.Minute
	// retryClaims is the pause after a fault of the lock directory.
	retryClaims = time.Second
)

// ErrNoClaims is a fault of the lock directory or of --lock-files. It stops all tasks that need a GPU, and no other.
var ErrNoClaims = errors.New("no GPU can be claimed")

// GPUs are this machine's GPUs, as a runner reads and claims them.
type GPUs struct {
	Strays *Strays
	WarmUp time.Duration // for vram=auto; 0 for the usual

	machine  *gpustate.Machine
	queue    *state.Queue
	narrator *narrator.Narrator
	tag      string // names the queue in its claims
	config   gpustate.Config

	survey  gpustate.Survey // the last reading
	earlier []gpustate.GPU  // the one before
	readAt  time.Time
	current bool // nothing has happened since that would change it

	// After a claim has failed, and until claimAt, its fault is the reason of every task that needs a GPU.
	claimFault string
	claimAt    time.Time

	courtesy courtesy
}

// New returns the GPUs of a queue whose claims carry tag. The caller closes m.
func New(m *gpustate.Machine, q *state.Queue, n *narrator.Narrator, tag string, config gpustate.Config) *GPUs {
	strays := &Strays{machine: m, queue: q, narrator: n, holds: map[taken]*gpustate.Hold{}}
	return &GPUs{Strays: strays, machine: m, queue: q, narrator: n, tag: tag, config: config}
}

func (g *GPUs) pretend() bool { return g.config.Simulate > 0 }

// ClaimsChanged is signalled when another user's claim or place in line comes or goes.
func (g *GPUs) ClaimsChanged() <-chan struct{} { return g.machine.Changed() }

// Place gives a start of the last plan its GPUs and a port.
func (g *GPUs) Place(start plan.Start) Placement {
	ports := map[int]bool{}
	for _, t := range g.queue.UnderWay() {
		ports[t.Stored().Port] = true
	}
	return PlacementOf(start, g.survey, g.machine.HidesRealGPUs(), ports)
}

// Outdate says that the last reading counts no more.
func (g *GPUs) Outdate() { g.current = false }

// LastReading returns the GPUs as they were last read, and when.
func (g *GPUs) LastReading() ([]gpustate.GPU, time.Time) { return g.survey.GPUs, g.readAt }

// ReadGPUs reads all GPUs, or those that a start could use, unless the last reading still counts.
func (g *GPUs) ReadGPUs(all bool) {
	if g.current {
		return
	}
	lastProblem := g.survey.Problem
	g.earlier = g.survey.GPUs
	if all {
		g.survey = g.machine.Survey()
	} else {
		g.survey = g.machine.Glance()
	}
	g.readAt = time.Now()
	g.current = true

	if g.survey.Problem != lastProblem {
		g.narrator.Fault(g.survey.Problem, "the GPUs can be used again")
	}
	if g.survey.Problem != "" {
		return
	}
	changed := g.queue.SetCards(g.survey.GPUs)
	for _, gpu := range g.survey.GPUs {
		if changed && gpu.State == gpustate.Unavailable && gpu.Recovery == "" {
			g.narrator.WarnOnce(fmt.Sprintf("GPU %d is %s", gpu.Index, gpu.Reason))
		}
	}
}

// Describe says what tasks will run on, as in "on 4 GPUs".
func (g *GPUs) Describe() string {
	allowed := 0
	for _, gpu := range g.survey.GPUs {
		if gpu.State != gpustate.Excluded {
			allowed++
		}
	}
	noun := "GPU"
	if g.pretend() {
		noun = "pretend GPU"
	}
	all := text.Count(len(g.survey.GPUs), noun)
	if allowed < len(g.survey.GPUs) {
		return fmt.Sprintf("on %d of %s", allowed, all)
	}
	return "on " + all
}

// Decide makes a plan from a fresh reading or, for one that starts nothing, from the last.
func (g *GPUs) Decide(in plan.Input, fresh bool) plan.Decision {
	if fresh {
		// This step's reading may be from before a long parse, or still show the claim of a task that has given way.
		if time.Since(g.readAt) > planWithin || g.queue.HasClosed() {
			g.Outdate()
		}
		g.ReadGPUs(false)
	}
	in.Survey = g.withOwnClaims()
	if in.Now.Before(g.claimAt) {
		in.Survey.Problem = cmp.Or(in.Survey.Problem, g.claimFault)
	}

	if d, found := lastResort(g.queue.Cards(), in); found && fresh {
		g.queue.Replan = true // for all other tasks
		return d
	}
	in.Survey = SetAside(in.Survey, g.queue.Cards().Health)
	in.Borrowing.Suspended = g.courtesy.suspends(in.Now)
	d := plan.OnMachine(in)
	if fresh && !in.Explain {
		g.courtesy.note(&in, d)
	}
	return d
}

// attemptsHere returns the tasks that have an attempt under way on this machine.
func (g *GPUs) attemptsHere() []*state.Task {
	return slices.DeleteFunc(g.queue.UnderWay(), func(t *state.Task) bool { return t.Whereabouts().Elsewhere != nil })
}

// withOwnClaims is the last reading under any limit, with each task's GPUs taken until its end has been collected.
// Its claim goes a moment earlier, and the end may pause the queue or free a better task.
func (g *GPUs) withOwnClaims() gpustate.Survey {
	survey := g.survey
	survey.GPUs = slices.Clone(g.queue.Restraints().Limit().Narrow(survey.GPUs))
	for _, t := range g.attemptsHere() {
		row := t.Stored()
		isOwn := func(c gpustate.Claim) bool { return c.Queue == g.tag && c.Task == t.ID }
		claim := gpustate.Claim{User: text.User(os.Geteuid()), Mine: true, Queue: g.tag, Task: t.ID, Since: row.Started}
		if row.Borrowed { // it counts as the youngest, or another would seem borrowed in its place
			claim.Loan.Cap = g.queue.Settings().Limits.MaxPerUser
			claim.Since = time.Now()
		}
		for i := range survey.GPUs {
			gpu := &survey.GPUs[i]
			if slices.Contains(row.UUIDs, gpu.UUID) && !slices.ContainsFunc(gpu.Claims, isOwn) {
				gpu.Mine = true
				gpu.Claims = append(slices.Clip(gpu.Claims), claim)
			}
		}
	}
	return survey
}

// HeldElsewhere counts the user's GPUs on which no task of this queue runs.
func (g *GPUs) HeldElsewhere() (held int) {
	g.ReadGPUs(true)
	isOwn := func(c gpustate.Claim) bool { return c.Queue == g.tag }
	for _, gpu := range g.withOwnClaims().GPUs {
		if gpu.Mine && !slices.ContainsFunc(gpu.Claims, isOwn) {
			held++
		}
	}
	return held
}

// StandInLine posts or renews the queue's place among those who wait. nil gives it up.
func (g *GPUs) StandInLine(place *gpustate.Waiter) { g.machine.Wait(place) }

// RetryAt says when claims, which have failed, may be tried again.
func (g *GPUs) RetryAt() time.Time { return g.claimAt }

// Claim claims the GPUs of a start.
func (g *GPUs) Claim(start plan.Start, uuids []string, now time.Time) (*gpustate.Hold, error) {
	hold, err := g.machine.Claim(ClaimFor(start, uuids, g.queue.Restraints().Limits(), now))
	if errors.Is(err, gpustate.ErrConflict) {
		return nil, err
	}

	fault := ""
	g.claimAt = time.Time{}
	if err != nil {
		fault = err.Error()
		g.claimAt = now.Add(retryClaims)
	}
	if fault != g.claimFault {
		g.narrator.Obstacle(fault, "GPUs can be claimed again")
	}
	g.claimFault = fault

	if err != nil {
		return nil, ErrNoClaims
	}
	return hold, nil
}

// Observe measures each task, judges one that is not where it should be, and warns of one that leaves its GPUs unused.
func (g *GPUs) Observe(now time.Time) {
	if g.survey.Problem == "" {
		state.Measure(g.queue, pack.Reading{GPUs: g.survey.GPUs, At: now, Queue: g.tag, WarmUp: cmp.Or(g.WarmUp, pack.DefaultWarmUp)})
	}

	seen := g.scene()
	for _, t := range g.attemptsHere() {
		row := t.Stored()
		use := useOf(g.survey.GPUs, g.tag, t.ID)
		everInUse := g.queue.Observe(t, use.vram, use.inUse)

		if g.survey.Problem == "" {
			if len(seen.straysOf(t.ID)) > 0 {
				g.Strays.judge(t, g.scene)
			}
			g.Strays.claim(t)
		}
		if holdsRealGPUs := len(row.UUIDs) > 0 && !g.pretend(); holdsRealGPUs && !everInUse && now.Sub(row.Started) > unusedClaim {
			g.narrator.WarnOnce(fmt.Sprintf("%s has held GPU %s for %s without using it; if it needs none, give it gpus=0",
				t.Label(), text.Ints(row.GPUs), text.Duration(unusedClaim)))
		}
	}
}

func (g *GPUs) scene() scene {
	return scene{gpus: g.withOwnClaims().GPUs, before: g.earlier, tag: g.tag, cap: g.queue.Restraints().Limits().MaxPerUser, rules: g.config}
}

// A gpuUse is what one reading shows of one task.
type gpuUse struct {
	vram  int64 // the most on any of its GPUs
	inUse bool  // it uses one of them, or that cannot be told
}

func useOf(gpus []gpustate.GPU, tag string, task int64) (use gpuUse) {
	for _, gpu := range gpus {
		for _, c := range gpu.Claims {
			if c.Queue != tag || c.Task != task {
				continue
			}
			use.vram = max(use.vram, c.Used)
			if c.Used > 0 || gpu.Total == 0 || gpu.Load > 0.1 {
				use.inUse = true
			}
		}
	}
	return use
}
