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
func Acquire(ctx context.Context, machine *gpustate.Machine, wish Wish) (Grant, error) {
	since := time.Now()
	c := &plan.Candidate{ID: int64(os.Getpid()), Options: (*plan.Options)(wish.Options), Need: wish.Options.GPUs, Since: since}
	defer machine.Wait(nil)
	for conflicts := 0; ; {
		survey := machine.Survey()
		if problem := plan.Impossible(c, survey.GPUs, plan.Limits(wish.Limits)); problem != nil && survey.Problem == "" {
			return Grant{}, &Shortage{Reason: problem.String()}
		}
		decision := plan.Decision{Starts: []plan.Start{{Task: c}}}
		if c.Need > 0 {
			decision = plan.OnMachine(plan.Input{Now: time.Now(), Waiting: []*plan.Candidate{c}, Survey: survey, Limits: plan.Limits(wish.Limits), Since: since, User: text.User(os.Getuid()), Foreground: true, Seed: rand.Uint64()})
		}
		pause := min(wish.Interval, time.Second)
		if len(decision.Starts) > 0 {
			grant, err := wish.take(machine, decision.Starts[0], survey)
			if !errors.Is(err, gpustate.ErrConflict) {
				return grant, err
			}
			pause = backOff(conflicts)
			conflicts++
		} else if own := enclosing(survey, c.Need, wish.Limits); len(own) > 0 {
			return Grant{}, &Shortage{Reason: "this would wait for the task that it runs in, which already holds GPU " + text.Ints(own) + "; run the command without gpuqueue there"}
		} else if wish.Interval == 0 {
			return Grant{}, &Shortage{Reason: reason.Text(decision.Reason)}
		} else {
			if conflicts = 0; wish.Claim {
				machine.Wait(decision.Place(since, true))
			}
			if wish.OnWait != nil {
				wish.OnWait(reason.Text(decision.Reason))
			}
		}
		select {
		case <-ctx.Done():
			return Grant{}, ctx.Err()
		case <-machine.Changed():
		case <-time.After(pause):
		}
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

func (w Wish) take(machine *gpustate.Machine, s plan.Start, survey gpustate.Survey) (grant Grant, err error) {
	at := placementOf(s, survey, machine.HidesRealGPUs())
	at.port = freePort(func(int) bool { return false })
	if w.Claim && len(at.uuids) > 0 {
		grant.Hold, err = machine.Claim(claimFor(s, at, w.Limits, time.Now()))
	}
	grant.GPUs, grant.Visible = at.indices, at.visible
	grant.Environ = slices.Concat(withoutDevices(w.Environ), at.environment(w.Options.NoMask, false))
	return grant, err
}
