package plan

import (
	"cmp"
	"fmt"
	"strings"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// giveReasons fills in Reasons, if they are asked for.
func (t *tally) giveReasons(list []*Candidate, why func(*Candidate) string) {
	if !t.in.Explain {
		return
	}
	full := map[int]string{}
	for _, c := range list {
		switch {
		case c.Held || t.started[c]:
		case t.groupFull(c):
			if full[c.GroupLimit] == "" {
				full[c.GroupLimit] = fmt.Sprintf("its array runs at most %s at once", text.Count(c.GroupLimit, "task"))
			}
			t.Reasons[c.ID] = full[c.GroupLimit]
		default:
			t.Reasons[c.ID] = why(c)
		}
	}
}

func lightReason(slots int) string {
	return fmt.Sprintf("at most %s without a GPU may run at once", text.Count(slots, "task"))
}

func strictReason(first *Candidate) string {
	return fmt.Sprintf("behind task %d; --patience 0 keeps strict order", first.ID)
}

func capReason(need, held, limit int) string {
	return fmt.Sprintf("needs %s; you hold %d and --max-per-user is %d", text.Count(need, "GPU"), held, limit)
}

// explain gives the reasons. It runs after the last start, so that they tell
// of the machine as the user will see it.
func (p *planner) explain() {
	type question struct {
		pool *pool
		demand
		declared       int64
		alone, noShare bool
	}
	answers := map[question]string{}
	// A task is bound by other waiters' reservations, and by those of the tasks before it.
	var binding []reservation
	for _, r := range p.reservations {
		if r.waiter != nil {
			binding = append(binding, r)
		}
	}
	why := func(c *Candidate) string {
		q := question{p.poolFor(c), p.demandOf(c, binding), c.VRAM, c.Alone, c.NoShare}
		answer, ok := answers[q]
		if !ok {
			answer = p.reason(c, q.pool, q.demand)
			answers[q] = answer
		}
		return answer
	}
	strict := ""
	if p.Next != nil {
		p.Reason, p.Wanted = why(p.Next), p.wanted(p.Next, p.poolFor(p.Next))
		if p.in.Limits.Patience == 0 {
			strict = strictReason(p.Next)
		}
	}
	p.giveReasons(p.in.Waiting, func(c *Candidate) string {
		if strict != "" && c != p.Next {
			return strict
		}
		reason := why(c)
		for _, r := range p.reservations {
			if r.task == c {
				binding = append(binding, r)
			}
		}
		return reason
	})
}

// reason says what a task needs, and what stands in the way on each GPU that suits it.
func (p *planner) reason(c *Candidate, pool *pool, d demand) string {
	var states []string
	counts := map[string]int{}
	usable, idle, paid := 0, 0, 0
	for _, i := range pool.gpus {
		s := &p.slots[i]
		state := p.describe(s, d)
		if counts[state]++; counts[state] == 1 {
			states = append(states, state)
		}
		if s.idle || p.admits(s, d) {
			usable++
			if s.idle {
				idle++
			}
			if s.mine {
				paid++
			}
		}
	}
	limit := p.in.Limits.MaxPerUser
	if limit > 0 && limit-p.held < d.need-paid && (usable >= d.need || p.held >= limit && usable > paid) {
		return capReason(d.need, p.held, limit)
	}
	var parts []string
	for _, state := range states {
		if part := fmt.Sprintf("%d %s", counts[state], state); state == "idle" {
			parts = append([]string{part}, parts...)
		} else {
			parts = append(parts, part)
		}
	}
	reason := needs(c) + "; " + cmp.Or(strings.Join(parts, ", "), "no such GPU is in sight")
	if keep := p.in.Limits.LeaveFree; keep > 0 && idle > 0 && p.left[idleBudget] < d.need-(usable-idle) {
		reason += fmt.Sprintf("; --leave-free keeps %d idle", keep)
	}
	if limit > 0 && limit-p.held >= d.need-paid && p.left[capBudget] < d.need-paid {
		reason += "; what --max-per-user leaves goes to a waiter of yours that is ahead"
	}
	return reason
}

func needs(c *Candidate) string {
	s := "needs " + text.Count(c.Need, "GPU")
	if len(c.Devices) > 0 {
		s += " of device=" + text.Line(strings.Join(c.Devices, ","))
	}
	switch {
	case c.Alone:
		s += " to itself after running out of memory"
	case c.NoShare:
		s += " to itself"
	case c.VRAM > 0:
		s += " with " + text.Size(c.VRAM) + " free"
	}
	return s
}

// describe says how a GPU stands for a task, as it reads after a count.
func (p *planner) describe(s *slot, d demand) string {
	if s.turn != nil {
		return "left for " + whose(s.turn)
	}
	if s.idle || p.admits(s, d) {
		for _, r := range p.reservations {
			// Several GPUs can exceed a budget that one would not.
			for b := s.draws & d.bound & r.budgets; b != 0; b &= b - 1 {
				if p.left[b.first()] < d.need {
					return r.String()
				}
			}
		}
		if s.idle {
			return "idle"
		}
		return "with room"
	}
	switch {
	case len(s.Claims) > 0 && !s.Claims[0].Mine:
		return "claimed by " + text.Line(cmp.Or(s.Claims[0].User, "another user"))
	case s.State != gpustate.Quiet && (s.tasks == 0 || d.shares && !s.joinable):
		return cmp.Or(s.Reason, "not available")
	case d.vram > 0 && s.joinable && s.Total > 0 && s.room < d.vram:
		return "shared, with " + text.Size(max(s.room, 0)) + " left"
	}
	return "running your tasks"
}

func (r reservation) String() string {
	if r.waiter != nil {
		return "held for " + whose(r.waiter)
	}
	if r.rule == passNever {
		return fmt.Sprintf("held for task %d (it has waited beyond --patience)", r.task.ID)
	}
	return fmt.Sprintf("held for task %d (a task whose time= ends before its start may pass)", r.task.ID)
}

func whose(w *gpustate.Waiter) string {
	switch {
	case w.Mine && w.Foreground:
		return "your gpuqueue run"
	case w.Mine:
		return "another queue of yours"
	}
	return text.Line(cmp.Or(w.User, "another user")) + " (ahead in line)"
}
