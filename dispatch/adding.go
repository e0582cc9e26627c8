package dispatch

import (
	"cmp"

	"gpuqueue/internal/command"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/state"
)

// answerAdding tells `gpuqueue add` how the end of the queue stands.
func answerAdding(q *state.Queue, asked command.AddingQuestion, look state.Look) (a reply, err error) {
	end := state.EndOf(q)
	unreached, outOfReach := look.Unattended.(reason.RunnerUnreached)
	if outOfReach {
		end.Unread = unreached.Why
		end.Ready = false
	}
	a.Answer.Adding = command.AddingAnswer{
		NextID: q.File().NextID(),
		Runner: look.Plan != nil || outOfReach,
		Paused: reason.Text(cmp.Or(q.Obstacle(), q.Restraints().OfHours())),
		Unread: end.Unread,
		Ready:  end.Ready,
	}

	views, keyOf, err := state.Added(q, asked.FromID, asked.Keys)
	a.Answer.Adding.KeyOf = keyOf
	a.Result.Tasks = statusesOf(views)
	return a, err
}
