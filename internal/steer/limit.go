package steer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/command"
	"gpuqueue/internal/gpurule"
	"gpuqueue/internal/limiting"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// limit changes the parts of the limit that the user has given, and keeps the others.
func (o Owner) limit(wish command.LimitWish, now time.Time) (outcome Outcome, err error) {
	restraints := o.Queue.Restraints()
	if wish.Clear {
		restraints.SetLimit(limiting.Limit{}, now)
		o.Narrator.Lifted("the limit")
		return outcome, nil
	}

	limit := restraints.Limit()
	limit.MaxPerUser = cmp.Or(wish.MaxPerUser, limit.MaxPerUser)
	limit.Until = cmp.Or(wish.Until, limit.Until)
	if len(wish.Exclude) > 0 {
		limit.Exclude = wish.Exclude
	}
	if limit.None() {
		return outcome, errors.New("there is no limit yet; give --max-per-user or --exclude")
	}
	if err := o.checkGPUs(wish.Exclude, now); err != nil {
		return outcome, err
	}

	restraints.SetLimit(limit, now)
	o.Narrator.Infof("%s", restraints.OfLimit())
	if own := o.Queue.Settings().Limits; wish.MaxPerUser != nil && !limit.Lowers(own) && own.MaxPerUser < *wish.MaxPerUser {
		outcome.notef("the runner's own --max-per-user %d still holds, since a limit only tightens", own.MaxPerUser)
	}
	o.enforce(&outcome, limit, wish.Now, now)
	return outcome, nil
}

var gpuName = regexp.MustCompile(`^(?i:\d+|(GPU|MIG)-[\w/-]+)$`)

// checkGPUs refuses an entry that names no GPU, or several. Before a first runner, no GPUs are known.
func (o Owner) checkGPUs(entries []string, now time.Time) error {
	if len(entries) > 0 && o.Queue.Settings().Cluster {
		return errors.New("--exclude cannot work under Slurm, which picks the GPUs; --max-per-user can")
	}
	gpus := o.Queue.PlanInput(now).Survey.GPUs
	for _, entry := range entries {
		named := slices.DeleteFunc(slices.Clone(gpus), func(g gpustate.GPU) bool { return !gpurule.Names(entry, g.Index, g.UUID) })
		switch {
		case !gpuName.MatchString(entry):
			return fmt.Errorf("--exclude %q: give an index, or a UUID from `nvidia-smi -L`", entry)
		case len(gpus) == 0:
		case len(named) == 0:
			return fmt.Errorf("--exclude %q: there is no such GPU; give an index from 0 to %d or a UUID from `nvidia-smi -L`", entry, gpus[len(gpus)-1].Index)
		case named[0].Index != named[len(named)-1].Index:
			return fmt.Errorf("--exclude %q: %d GPUs start with that; give more of the UUID", entry, len(named))
		}
	}
	return nil
}

// enforce deals with the attempts that are beyond a limit. Jobs that still wait in a cluster
// are taken back in any case, or they would start later. Running ones give way only at once.
func (o Owner) enforce(outcome *Outcome, limit limiting.Limit, atOnce bool, now time.Time) {
	q := o.Queue
	if len(q.UnderWay()) == 0 {
		return
	}
	in := q.PlanInput(now)
	elsewhere := o.Site.HeldElsewhere()

	var submitted, running []plan.Occupant
	heldByRunning := 0
	for _, occupant := range in.Running {
		switch t := q.Task(occupant.ID); {
		case occupant.Leaving:
		case t.Stored().Cluster && t.State() == state.Waiting:
			submitted = append(submitted, occupant)
		default:
			running = append(running, occupant)
			heldByRunning += occupant.Need
		}
	}
	o.takeOff(outcome, limit.Beyond(submitted, nil, elsewhere+heldByRunning))

	beyond := limit.Beyond(running, in.Survey.GPUs, elsewhere)
	if atOnce {
		o.takeOff(outcome, beyond)
	} else if len(beyond) > 0 {
		outcome.notef("running tasks beyond it go on; `%s` makes them give way", q.Command("limit", "--now"))
	}
}

func (o Owner) takeOff(outcome *Outcome, occupants []plan.Occupant) {
	for _, occupant := range occupants {
		t := o.Queue.Task(occupant.ID)
		if o.Queue.GiveWay(t, reason.BeyondLimit) {
			outcome.Tasks = append(outcome.Tasks, t)
		} else {
			outcome.notef("%s goes on: it %s", t.Label(), t.Whereabouts().Elsewhere)
		}
	}
}
