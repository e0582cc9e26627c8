package machine

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/health"
	"gpuqueue/internal/plan"
	"gpuqueue/internal/state"
)

// SetAside returns a survey in which the cards that a queue has set aside are unavailable.
func SetAside(survey gpustate.Survey, record health.Record) gpustate.Survey {
	for _, b := range record.SetAside() {
		i := slices.IndexFunc(survey.GPUs, func(g gpustate.GPU) bool { return g.UUID == b.UUID })
		if i < 0 || survey.GPUs[i].State == gpustate.Excluded {
			continue
		}
		survey.GPUs = slices.Clone(survey.GPUs)
		gpu := &survey.GPUs[i]
		gpu.State = gpustate.Unavailable
		gpu.Reason = b.Reason().String() + " until `gpuqueue resume`"
		gpu.Settles = 0
	}
	return survey
}

// lastResort plans the start of one rerun on a card that is set aside, if the queue has such a rerun and it can start now.
func lastResort(cards state.Cards, in plan.Input) (plan.Decision, bool) {
	if in.Paused || len(in.Insisting) > 0 {
		return plan.Decision{}, false // that plan starts nothing
	}
	survey := in.Survey
	in.Light = nil
	for _, c := range cards.LastResorts() {
		in.Waiting = []*plan.Candidate{c}
		in.Survey = SetAside(survey, cards.Health.ForRerun(c.ID))
		if d := plan.OnMachine(in); len(d.Starts) > 0 {
			d.GiveWay = nil // that is for a plan of the whole queue, which follows
			return d, true
		}
	}
	return plan.Decision{}, false
}
