package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/text"
)

// A line is the caller's place among those who wait for GPUs.
//
// Every runner sorts the same places by the same total order and yields only
// to those strictly ahead, so the first in line never yields.
type line struct {
	holds  int
	since  time.Time
	behind []*gpustate.Waiter // not yet given their turn, in order
	ceded  []string           // GPUs that the caller does not ask for; see standsBack
}

func newLine(in *Input) line {
	l := line{since: in.Since}
	if l.since.IsZero() {
		l.since = in.Now
	}
	// The caller counts only what others see it hold, which leaves out --user.
	// Two runners that each thought they held more would both yield.
	claimed := func(c gpustate.Claim) bool { return c.Mine }
	byHand := func(p gpustate.Process) bool { return in.User != "" && p.User == in.User && computes(p) }
	for i := range in.Survey.GPUs {
		if g := &in.Survey.GPUs[i]; slices.ContainsFunc(g.Claims, claimed) || slices.ContainsFunc(g.Processes, byHand) {
			l.holds++
		}
	}
	for i := range in.Survey.Waiters {
		l.behind = append(l.behind, &in.Survey.Waiters[i])
	}
	slices.SortStableFunc(l.behind, func(a, b *gpustate.Waiter) int { return l.compare(a, b, in) })
	return l
}

// compare puts first the waiter who holds fewer, then the one who has waited longer.
func (l *line) compare(a, b *gpustate.Waiter, in *Input) int {
	holds := func(w *gpustate.Waiter) int {
		if w.Mine {
			return l.holds
		}
		return w.Holds
	}
	queue := func(w *gpustate.Waiter) int {
		if w.Foreground {
			return 0
		}
		return 1
	}
	return cmp.Or(holds(a)-holds(b), l.waitingSince(a, in).Compare(l.waitingSince(b, in)), queue(a)-queue(b), a.Since.Compare(b.Since))
}

// waitingSince moves a queue back to its user's last foreground command.
// Swapping just those two could make three waiters yield in a circle.
func (l *line) waitingSince(w *gpustate.Waiter, in *Input) time.Time {
	since := w.Since
	if w.Foreground {
		return since
	}
	if w.Mine && in.Foreground && l.since.After(since) {
		since = l.since
	}
	for _, other := range in.Survey.Waiters {
		if other.Foreground && other.Mine == w.Mine && (w.Mine || other.User == w.User) && other.Since.After(since) {
			since = other.Since
		}
	}
	return since
}

// giveTurns makes way for the waiters who are ahead. Each start can put more of them ahead.
func (p *planner) giveTurns() {
	if len(p.line.behind) == 0 {
		return
	}
	me := &gpustate.Waiter{Mine: true, Foreground: p.in.Foreground, Since: p.line.since}

	// These come first, or GPUs would be left to others who stand back too.
	var rest []*gpustate.Waiter
	for _, w := range p.line.behind {
		if !p.standsBack(w, me) {
			rest = append(rest, w)
			continue
		}
		p.yield(w, true)
		p.line.ceded = append(p.line.ceded, w.UUIDs...)
	}

	p.line.behind = nil
	for _, w := range rest {
		if p.line.compare(w, me, p.in) < 0 {
			p.yield(w, false)
		} else {
			p.line.behind = append(p.line.behind, w)
		}
	}
}

// standsBack reports whether the caller makes way for the big task of a colleague who holds GPUs.
// It does if that task has waited longer than the caller and than the caller's patience,
// and needs none of the GPUs that the colleague holds.
//
// By the order of the line the colleague may be behind, and would make way for the caller in turn.
// So the caller stops asking for those GPUs. That way the order stays the one that every release
// computes, and nobody gains on colleagues by setting a short patience.
//
// It works only if all stand back. Once a third user still takes those GPUs a whole patience
// later, the caller gives up, or it would wait for as long as that user's queue lasts.
func (p *planner) standsBack(w, me *gpustate.Waiter) bool {
	patience := p.in.Limits.Patience
	if w.Mine || w.Need <= 1 || w.Holds == 0 || me.Foreground || patience == 0 {
		return false
	}
	due := w.Since.Add(patience)
	if !w.Since.Before(me.Since) || p.in.Now.Before(due) {
		return false
	}
	theirs := func(c gpustate.Claim) bool { return c.User == w.User }
	others := 0
	for i := range p.slots {
		s := &p.slots[i]
		if !s.attainable() || !slices.Contains(w.UUIDs, s.UUID) || slices.ContainsFunc(s.Claims, theirs) {
			continue
		}
		if p.thirdUserOn(s.GPU, w.User, due.Add(patience)) {
			return false
		}
		others++
	}
	return others >= w.Need
}

// thirdUserOn reports whether someone other than the caller and user has claimed g, or got in line for it, after a time.
func (p *planner) thirdUserOn(g *gpustate.GPU, user string, after time.Time) bool {
	claimed := func(c gpustate.Claim) bool {
		return !c.Mine && c.User != user && c.Since.After(after)
	}
	asked := func(w gpustate.Waiter) bool {
		return !w.Mine && w.User != user && w.Since.After(after) && slices.Contains(w.UUIDs, g.UUID)
	}
	return slices.ContainsFunc(g.Claims, claimed) || slices.ContainsFunc(p.in.Survey.Waiters, asked)
}

// contested reports whether anyone but this queue claims GPUs or waits for them.
func (p *planner) contested() bool {
	for i := range p.slots {
		g := p.slots[i].GPU
		for _, c := range g.Claims {
			if occupantOf(c, g, p.in) < 0 {
				return true
			}
		}
	}
	return len(p.in.Survey.Waiters) > 0
}

// These entries, among the UUIDs of a place in line, tell how its task may be passed.
// They name no GPU, so a release that does not know them reads the place as before.
const (
	overdueMark = "overdue"
	urgentMark  = "urgent"
)

// markPlace adds to the caller's place in line what others must know of Next.
func (p *planner) markPlace() {
	c := p.Next
	if c == nil || p.in.Limits.Patience == 0 || !p.contested() || !p.attainable(c, p.poolFor(c)) {
		return
	}
	// Colleagues may refill every GPU before this queue sees it idle, so the clock starts here too.
	overdue := p.overdue(c)
	if len(p.Wanted) == 0 {
		return
	}
	if overdue {
		p.OverdueSince = c.Front
		p.Wanted = append(p.Wanted, overdueMark)
	}
	if p.bumped(c) || c.Priority > 0 {
		p.Wanted = append(p.Wanted, urgentMark)
	}
}

// ruleForWaiter says which of the caller's tasks may pass a waiter.
func (p *planner) ruleForWaiter(w *gpustate.Waiter) passRule {
	overdue := slices.Contains(w.UUIDs, overdueMark)
	switch {
	case overdue && w.Mine:
		return passNever
	case w.Foreground || slices.Contains(w.UUIDs, urgentMark):
		return passWithinLimits
	case overdue || p.in.Now.Sub(w.Since) >= p.in.Limits.Patience:
		return passWithTime
	}
	return passOnGuess
}

// yield leaves a waiter the idle GPUs that it needs. If there are too few it
// gets a reservation, as one of this queue's tasks would.
func (p *planner) yield(w *gpustate.Waiter, standingBack bool) {
	need := max(w.Need, 1)
	var wanted, idle []int
	for i := range p.slots {
		s := &p.slots[i]
		asked := slices.Contains(w.UUIDs, s.UUID) || w.Mine && slices.Contains(w.UUIDs, p.capMark()+s.UUID)
		// With --ignore-processes a GPU can be idle here and busy for the waiter.
		if asked && s.turn == nil && (!s.idle || !computing(s.GPU)) {
			if wanted = append(wanted, i); s.idle {
				idle = append(idle, i)
			}
		}
	}
	if len(idle) >= need && (!w.Mine || p.left[capBudget] >= need) {
		for _, i := range idle[:need] {
			s := &p.slots[i]
			s.idle, s.joinable, s.turn, s.free = false, false, w, expectation{}
			p.setBudget(idleBudget, p.left[idleBudget]-1)
			if w.Mine {
				s.mine = true
				p.setBudget(capBudget, p.left[capBudget]-1)
			}
		}
		return
	}
	// No GPU is held for a waiter that outside work blocks.
	wanted = p.bySoonest(wanted, expectedEnd)
	if len(wanted) < need {
		return
	}
	if standingBack {
		p.hold(reservation{waiter: w, rule: passNever}, need, wanted)
	} else if need == 1 || p.staysAhead(w, p.slots[wanted[need-1]].free.in) {
		p.hold(reservation{waiter: w, rule: p.ruleForWaiter(w)}, need, wanted)
	}
}

// staysAhead reports whether a waiter should still hold no more than the
// caller when its GPUs are free. If not, gathering them would be in vain.
func (p *planner) staysAhead(w *gpustate.Waiter, at time.Duration) bool {
	mine, theirs := p.line.holds, w.Holds
	for i := range p.slots {
		s := &p.slots[i]
		switch {
		case s.tasks == 0 || s.free.in > at:
		case s.tasks > len(s.Claims) || s.Claims[0].Mine:
			mine--
		case s.Claims[0].User == w.User:
			theirs--
		}
	}
	return w.Mine || theirs <= mine
}

// wanted lists the GPUs that c could use, or none if a turn would not let it start.
func (p *planner) wanted(c *Candidate, pool *pool) []string {
	d := p.demandOf(c, nil)
	var uuids []string
	idle, lacks := 0, d.need
	for _, i := range pool.gpus {
		s := &p.slots[i]
		// A GPU that only this user's thresholds or locks rule out may be idle for
		// others, who would leave it to this user for ever.
		couldUse := s.attainable() || s.State == gpustate.Occupied && computing(s.GPU)
		if couldUse && !slices.Contains(p.line.ceded, s.UUID) {
			uuids = append(uuids, s.UUID)
		}
		if s.idle {
			idle++
		} else if s.mine && p.admits(s, d) {
			lacks--
		}
	}
	if len(uuids) < d.need || idle >= lacks && p.left[idleBudget] < lacks {
		return nil
	}
	if limit := p.in.Limits.MaxPerUser; limit > 0 && limit-p.held < lacks {
		if !p.in.Foreground && len(p.in.Running) > 0 || d.need > p.reach {
			return nil
		}
		for i := range uuids {
			uuids[i] = p.capMark() + uuids[i]
		}
	}
	return uuids
}

// capMark goes before the UUIDs in the place of a waiter whose user's other
// queues fill the cap. They must make way, and other users, to whom the entries
// name no GPU, must not.
func (p *planner) capMark() string { return "cap" + strconv.Itoa(p.in.Limits.MaxPerUser) + "-" }

// computing reports whether a GPU has outside work that any runner would see by default.
func computing(g *gpustate.GPU) bool {
	return g.Outside >= 100*text.MiB && slices.ContainsFunc(g.Processes, func(p gpustate.Process) bool {
		return p.Queue == "" && computes(p)
	})
}

func computes(p gpustate.Process) bool {
	return !p.Graphics && (p.Memory < 0 || p.Memory >= 100*text.MiB)
}
