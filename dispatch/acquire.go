package dispatch

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/machine"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/text"
	"gpuqueue/queue"
)

// A Wish is a request for GPUs outside any queue.
type Wish struct {
	Options  *queue.Options // its GPUs must be set
	Limits   Limits
	Claim    bool          // hold the GPUs, and wait in line for them, rather than only name them
	Interval time.Duration // between readings; 0 asks once
	Environ  []string      // to which the Grant adds
	// OnWait, if set, is told the reason after each reading that finds too few.
	OnWait func(reason string)
}

// A Grant is the GPUs that a Wish got.
type Grant struct {
	GPUs    []int
	Visible string         // for CUDA_VISIBLE_DEVICES
	Environ []string       // the Wish's, with what a task gets
	Hold    *gpustate.Hold // nil without a claim
}

// A Shortage is the error of a Wish that cannot be met now, or ever.
type Shortage struct{ Reason string }

func (s *Shortage) Error() string { return s.Reason }

// Acquire finds GPUs by the rules of a queue, for a command in the foreground.
func Acquire(ctx context.Context, gpus *gpustate.Machine, wish Wish) (Grant, error) {
	since := time.Now()
	c := &plan.Candidate{ID: int64(os.Getpid()), Options: (*plan.Options)(wish.Options), Need: wish.Options.GPUs}
	defer gpus.Wait(nil)

	conflicts := 0
	for {
		survey := gpus.Survey()
		decision, err := wish.decide(c, survey, since)
		if err != nil {
			return Grant{}, err
		}

		pause := min(wish.Interval, time.Second)
		if len(decision.Starts) > 0 {
			grant, err := wish.take(gpus, decision.Starts[0], survey)
			if !errors.Is(err, gpustate.ErrConflict) {
				return grant, err
			}
			pause = machine.BackOff(conflicts)
			conflicts++
		} else {
			conflicts = 0
			wish.wait(gpus, decision, since)
		}

		select {
		case <-ctx.Done():
			return Grant{}, ctx.Err()
		case <-gpus.Changed():
		case <-time.After(pause):
		}
	}
}

// decide plans for the wish alone. It returns a Shortage if the wish is not met now, and waiting would not help or is not wanted.
func (w Wish) decide(c *plan.Candidate, survey gpustate.Survey, since time.Time) (plan.Decision, error) {
	limits := plan.Limits(w.Limits)
	if problem := plan.Impossible(c, survey.GPUs, limits); problem != nil && survey.Problem == "" {
		return plan.Decision{}, &Shortage{Reason: problem.String()}
	}
	if c.Need <= 0 {
		return plan.Decision{Starts: []plan.Start{{Task: c}}}, nil
	}

	decision := plan.OnMachine(plan.Input{
		Now:        time.Now(),
		Waiting:    []*plan.Candidate{c},
		Survey:     survey,
		Limits:     limits,
		Since:      since,
		User:       text.User(os.Getuid()),
		Foreground: true,
		Seed:       rand.Uint64(),
	})
	if len(decision.Starts) > 0 {
		return decision, nil
	}
	if own := enclosing(survey, c.Need, w.Limits); len(own) > 0 {
		return decision, &Shortage{Reason: "this would wait for the task that it runs in, which already holds GPU " + text.Ints(own) + "; run the command without gpuqueue there"}
	}
	if !w.Claim && reason.CodeOf(decision.Reason) == reason.CodeRoomComing && plan.AnyBorrowed(survey.GPUs) {
		decision.Reason = reason.LentOut{Need: c.Need} // only those in line are given GPUs back
	}
	if w.Interval == 0 {
		return decision, &Shortage{Reason: reason.Text(decision.Reason)}
	}
	return decision, nil
}

// wait takes a place in line, and tells the caller why.
func (w Wish) wait(gpus *gpustate.Machine, decision plan.Decision, since time.Time) {
	if w.Claim {
		gpus.Wait(decision.Place(since, true))
	}
	if w.OnWait != nil {
		w.OnWait(reason.Text(decision.Reason))
	}
}

// enclosing returns the GPUs of the task that this process runs in, if need cannot be met without them.
func enclosing(survey gpustate.Survey, need int, limits Limits) (own []int) {
	around := func(c gpustate.Claim) bool {
		return c.Mine && c.Queue == os.Getenv("GPUQUEUE_QUEUE") && strconv.FormatInt(c.Task, 10) == os.Getenv("GPUQUEUE_TASK_ID")
	}
	others := 0
	for _, g := range survey.GPUs {
		if slices.ContainsFunc(g.Claims, around) {
			own = append(own, g.Index)
		} else if g.State != gpustate.Excluded {
			others++
		}
	}
	if others >= need && (limits.MaxPerUser == 0 || limits.MaxPerUser-len(own) >= need) {
		return nil
	}
	return own
}

func (w Wish) take(gpus *gpustate.Machine, s plan.Start, survey gpustate.Survey) (grant Grant, err error) {
	at := machine.PlacementOf(s, survey, gpus.HidesRealGPUs(), nil)
	if w.Claim && len(at.UUIDs) > 0 {
		grant.Hold, err = gpus.Claim(machine.ClaimFor(s, at.UUIDs, plan.Limits(w.Limits), time.Now()))
	}
	grant.GPUs = at.Indices
	grant.Visible = at.Visible
	grant.Environ = slices.Concat(machine.WithoutDevices(w.Environ), at.Environment(w.Options.NoMask))
	return grant, err
}
