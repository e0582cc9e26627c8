package dispatch

import (
	"fmt"
	"slices"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// unusedClaim is how long a task may hold GPUs without touching them before the user is told.
const unusedClaim = 15 * time.Minute

// planWithin is how old a reading may be when a plan is made from it. The rest of its life is for the commit.
const planWithin = 50 * time.Millisecond

// look reads the GPUs, at most once in a step: all of them, or those that a start could use.
func (r *Runner) look(all bool) {
	if r.machine == nil || r.surveyed {
		return
	}
	problem := r.survey.Problem
	if all {
		r.survey = r.machine.Survey()
	} else {
		r.survey = r.machine.Glance()
	}
	r.surveyed = true
	r.lookedAt = time.Now()

	if r.survey.Problem != "" {
		if r.survey.Problem != problem {
			r.log.Error().Msg(text.Line(r.survey.Problem))
		}
		return
	} else if problem != "" {
		r.log.Info().Msg("the GPUs can be used again")
	}
	if cards := cardsOf(r.survey); !slices.EqualFunc(cards, r.memory.Cards, sameCard) {
		for _, g := range r.survey.GPUs {
			if g.State == gpustate.Unavailable {
				r.sayOnce(fmt.Sprintf("GPU %d is %s", g.Index, g.Reason))
			}
		}
		r.memory.Cards, r.stale = cards, true
		r.remember()
	}
}

// lookAfresh is look for a plan. This step's reading may be from before a long parse.
func (r *Runner) lookAfresh() {
	if time.Since(r.lookedAt) > planWithin {
		r.surveyed = false
	}
	r.look(false)
}

// cardsOf keeps of a survey what decides whether a task can ever run.
func cardsOf(survey gpustate.Survey) []gpustate.GPU {
	cards := make([]gpustate.GPU, len(survey.GPUs))
	for i, g := range survey.GPUs {
		cards[i] = gpustate.GPU{Index: g.Index, UUID: g.UUID, Name: g.Name, Slice: g.Slice, Total: g.Total, Usable: g.Usable}
		if g.State == gpustate.Unavailable || g.State == gpustate.Excluded {
			cards[i].State = g.State
		}
	}
	return cards
}

func sameCard(a, b gpustate.GPU) bool {
	return a.UUID == b.UUID && a.Index == b.Index && a.State == b.State && a.Total == b.Total
}

// observe notes a running task's peak memory, and reports one that is not where it should be.
func (r *Runner) observe(t *task, now time.Time) {
	row, a := t.row, t.running
	changed := !a.saved
	for _, g := range r.survey.GPUs {
		for _, c := range g.Claims {
			if c.Queue == r.tag && c.Task == t.ID {
				a.used = a.used || c.Used > 0 || g.Total == 0 || g.Load > 0.1
				changed = changed || c.Used > row.PeakVRAM+row.PeakVRAM/8
				row.PeakVRAM = max(row.PeakVRAM, c.Used)
			}
		}
		if !slices.Contains(row.UUIDs, g.UUID) && slices.ContainsFunc(g.Processes, func(p gpustate.Process) bool { return p.Queue == r.tag && p.Task == t.ID }) {
			r.sayOnce(fmt.Sprintf("%s is using GPU %d, which is not its own; look for a device number in its code", t.label(), g.Index))
		}
	}
	if !a.used && len(row.UUIDs) > 0 && now.Sub(row.Started) > unusedClaim && r.config.Machine.Simulate == 0 {
		r.sayOnce(fmt.Sprintf("%s has held GPU %s for %s without using it; if it needs none, give it gpus=0", t.label(), text.Ints(row.GPUs), text.Duration(unusedClaim)))
	}
	if a.saved = true; changed {
		r.batch.Save(row)
	}
}
