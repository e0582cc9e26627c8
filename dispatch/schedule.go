package dispatch

import (
	"cmp"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
)

// schedule starts what can start, and keeps the runner's place in line.
func (r *Runner) schedule(now time.Time) {
	r.replan, r.decision = false, plan.Decision{}
	r.retryHitched(now)
	defer r.wakeToRetry(now)
	saving, _ := r.file.Unsettled()
	if !saving && r.paused() == "" && r.board.ready() {
		r.decision = r.decide(now, false)
		for _, c := range r.decision.Fronts {
			c.Front = now
		}
	}
	// The place is kept until the claims are posted: the next in line wakes when it goes.
	served, beaten := r.start(r.decision.Starts, now)
	if served || r.decision.Next == nil && !beaten && !saving {
		r.since = time.Time{}
	}
	if r.since.IsZero() && r.decision.Next != nil {
		r.since = now
	}
	if front := r.decision.OverdueSince; !front.IsZero() && front.Before(r.since) {
		r.since = front
	}
	if beaten {
		r.retryAt = now.Add(backOff(r.conflicts))
		r.conflicts++
		return
	}
	r.conflicts = 0
	r.standInLine(r.decision.Place(r.since, false))
}

// claiming is how the last claim went.
type claiming struct {
	fault   string
	retryAt time.Time // until then, the fault is the reason of every task that needs a GPU
}

func (r *Runner) cannotClaim(fault string, now time.Time) {
	if fault != r.claiming.fault {
		r.log.Error().Msg(text.Line(fault))
		r.emit("paused", nil, fault)
	}
	r.claiming = claiming{fault: fault, retryAt: now.Add(retryEvery)}
	r.replan = true // for the tasks that need no GPU
}

func (r *Runner) canClaim() {
	if r.claiming.fault != "" {
		r.log.Info().Msg("GPUs can be claimed again")
	}
	r.claiming = claiming{}
}

// wakeToRetry has the runner plan again when a start that the machine could not carry is due for another try.
func (r *Runner) wakeToRetry(now time.Time) {
	wake := func(at time.Time) {
		if at.After(now) && (r.retryAt.IsZero() || at.Before(r.retryAt)) {
			r.retryAt = at
		}
	}
	wake(r.claiming.retryAt)
	if len(r.hitches.tasks) > 0 {
		wake(r.hitches.retryAt)
	}
}

// standInLine posts or renews the runner's place. nil gives it up.
func (r *Runner) standInLine(place *gpustate.Waiter) {
	if r.place = place; r.machine != nil {
		r.machine.Wait(place)
	}
}

// decide asks Plan, or its cousin for a cluster.
func (r *Runner) decide(now time.Time, explain bool) plan.Decision {
	in := r.input(now)
	in.Since, in.User, in.Seed, in.Explain = r.since, text.User(os.Getuid()), rand.Uint64(), explain
	if cluster, ok := r.backend.(Cluster); ok {
		return plan.OnCluster(in, plan.Room(cluster.Room()))
	}
	r.lookAfresh()
	in.Survey = r.withOwnClaims(r.survey)
	if now.Before(r.claiming.retryAt) {
		in.Survey.Problem = cmp.Or(in.Survey.Problem, r.claiming.fault)
	}
	return plan.OnMachine(in)
}

// withOwnClaims keeps a task's GPUs taken until its end has been collected. Its
// claim goes a moment earlier, and the end may pause the queue or free a better task.
func (r *Runner) withOwnClaims(survey gpustate.Survey) gpustate.Survey {
	survey.GPUs = slices.Clone(survey.GPUs)
	for _, t := range r.board.running {
		own := func(c gpustate.Claim) bool { return c.Queue == r.tag && c.Task == t.ID }
		for i := range survey.GPUs {
			if g := &survey.GPUs[i]; t.running.elsewhere == "" && slices.Contains(t.row.UUIDs, g.UUID) && !slices.ContainsFunc(g.Claims, own) {
				g.Mine, g.Claims = true, append(slices.Clip(g.Claims), gpustate.Claim{Mine: true, Queue: r.tag, Task: t.ID, Since: t.row.Started})
			}
		}
	}
	return survey
}

func (e *engine) input(now time.Time) plan.Input {
	e.board.tidy()
	in := plan.Input{
		Now: now, Waiting: e.board.waiting, Light: e.board.light, Limits: plan.Limits(e.memory.Limits), History: &e.history,
		Survey: gpustate.Survey{GPUs: e.memory.Cards}, Bumped: e.memory.Bumped,
		// A list of ten thousand gpus=0 lines must not become as many processes.
		LightLimit: max(16, runtime.NumCPU()),
	}
	for _, t := range e.board.running {
		in.Running = append(in.Running, plan.Occupant{Candidate: &t.Candidate, Started: t.row.Started, UUIDs: t.row.UUIDs})
	}
	slices.SortFunc(in.Running, func(a, b plan.Occupant) int { return int(a.ID - b.ID) })
	return in
}

// reasons says why each task waits, for a status.
func (r *Runner) reasons() map[int64]string {
	r.surveyed = false // this step's reading came before its starts
	decision := r.decide(time.Now(), true)
	r.replan = r.replan || len(decision.Starts) > 0 // this reading has found more than the last
	return reason.Texts(decision.Reasons)
}
