package plan

import (
	"slices"

	"gpuqueue/gpustate"
	"gpuqueue/internal/reason"
)

// A clearing decides who gives way to whom.
//
// It has no rules of its own for what fits where. It takes tasks off a copy of the machine, plans for
// that, and looks who starts: a forecast. So whatever binds a start also binds what is stopped for it.
//
// No two tasks stop each other in turn. Within a queue, a task gives way only to one that comes before it,
// or that is not preemptible. Between queues it gives way only if it is borrowed, or to a waiter that it passed.
type clearing struct {
	in        Input // with short lists of candidates
	contested bool  // others claim GPUs, or wait for them
	tenants   []*tenant
	going     []*tenant // those that are Leaving, and those chosen so far
	giveWay   []GiveWay
	recalls   []string // marks for the GPUs that other queues must give back
	// mayRecall has the waiters who could start on borrowed GPUs, but say that they would not. Their places may be a moment old.
	mayRecall []*gpustate.Waiter

	forecasts map[string]*forecast // by who is gone
}

// shortList is how many of the first candidates may make others give way, so that a long queue costs no more.
const shortList = 64

// mayClear reports whether any task could give way or is about to be gone. Most plans end here.
func mayClear(in *Input) bool {
	mayGo := func(o Occupant) bool { return o.Leaving || o.Preemptible || o.Debt.Borrowed }
	mayFree := func(g gpustate.GPU) bool { return isComing(&g) || isBorrowed(&g) }
	return len(in.Insisting) > 0 || slices.ContainsFunc(in.Running, mayGo) || slices.ContainsFunc(in.Survey.GPUs, mayFree)
}

func newClearing(in Input) *clearing {
	k := &clearing{in: in, tenants: tenantsOf(&in), forecasts: map[string]*forecast{}}
	for _, t := range k.tenants {
		if t.own != nil && t.own.Leaving {
			k.going = append(k.going, t)
		}
	}
	d := newDraft(&in)
	k.contested = contested(&in)
	k.in.Explain = false
	k.in.Waiting = firstOf(in.Waiting, d)
	k.in.Light = firstOf(in.Light, d)
	return k
}

// firstOf shortens a list. Two sorts of task count apart from the rest: those of a full array, which
// may get its room, and under --borrow those that are not preemptible, which have the cap wherever they stand.
func firstOf(list []*Candidate, d *draft) (first []*Candidate) {
	var plain, ofFullArrays, firm int
	borrows := d.in.Borrowing.On
	for _, c := range list {
		count := &plain
		switch {
		case c.Held:
			continue
		case d.arrayFull(c):
			count = &ofFullArrays
		case borrows && !c.Preemptible:
			count = &firm
		}
		if *count < shortList {
			*count++
			first = append(first, c)
		}
		if plain == shortList && (!borrows || firm == shortList) {
			break
		}
	}
	return first
}

// forecast plans for the machine without those who are going, and some more.
func (k *clearing) forecast(more ...*tenant) *forecast {
	var gone []*tenant
	key := make([]byte, len(k.tenants))
	for n, t := range k.tenants {
		if slices.Contains(k.going, t) || slices.Contains(more, t) {
			gone = append(gone, t)
			key[n] = 1
		}
	}
	if k.forecasts[string(key)] == nil {
		k.forecasts[string(key)] = newForecast(k.in, gone)
	}
	return k.forecasts[string(key)]
}

// staying lists the tenants that are not going yet and meet a condition, in the order in which they are asked.
func (k *clearing) staying(meets func(*tenant) bool) (tenants []*tenant) {
	for _, t := range k.tenants {
		if meets(t) && !slices.Contains(k.going, t) {
			tenants = append(tenants, t)
		}
	}
	return tenants
}

// fewest picks from some tenants those that must go for a goal to be met, or none if it is met anyway or cannot be.
// It takes them in order until they are enough, and then spares each that the others can do without.
func (k *clearing) fewest(from []*tenant, met func(*forecast) bool) []*tenant {
	n := 0
	for !met(k.forecast(from[:n]...)) {
		n++
		if n > len(from) {
			return nil
		}
	}
	chosen := from[:n]
	for i := n - 2; i >= 0; i-- {
		others := slices.Delete(slices.Clone(chosen), i, i+1)
		if met(k.forecast(others...)) {
			chosen = others
		}
	}
	return chosen
}

// send has a tenant go. Another queue's is sent by its own runner, which comes to the same choice.
func (k *clearing) send(t *tenant, why reason.Reason, to *gpustate.Waiter) {
	k.going = append(k.going, t)
	if t.own != nil {
		k.giveWay = append(k.giveWay, GiveWay{Task: t.own.Candidate, Why: why, For: to})
	}
}

// forWaiters makes room for each waiter in turn.
func (k *clearing) forWaiters() {
	gpus := k.in.Survey.GPUs
	for _, w := range newLine(&k.in).waiters {
		if justServed(*w) {
			continue
		}
		recalled := func(t *tenant) bool { return t.borrowed && recalls(w, &gpus[t.gpus[0]]) }
		for _, t := range k.staying(recalled) {
			k.send(t, reason.ForWaiter(holderOf(w), true), w)
		}

		from := k.staying(func(t *tenant) bool { return givesWayToWaiter(t, w) })
		chosen := k.fewest(from, func(f *forecast) bool { return f.serves(w) })
		onlyBorrowed := len(chosen) > 0 && !slices.ContainsFunc(chosen, func(t *tenant) bool { return !t.borrowed })
		if onlyBorrowed && slices.Contains(w.UUIDs, noRecallMark) {
			k.mayRecall = append(k.mayRecall, w)
			continue
		}
		for _, t := range chosen {
			k.send(t, reason.ForWaiter(holderOf(w), t.borrowed), w)
		}
	}
}

func givesWayToWaiter(t *tenant, w *gpustate.Waiter) bool {
	// A queue of the user's that is at the cap could only borrow in its turn.
	hasRight := !w.Mine || w.Foreground || !isCapped(w)
	switch {
	case t.borrowed && hasRight:
		return true
	case t.own == nil || !t.own.Preemptible:
		return false
	case w.Mine && (w.Foreground || hasRight && t.own.Debt.HasBorrowed):
		return true
	}
	// The user's queues are told apart by their places: one that it passed is no younger than it was then.
	since, passed := t.own.Debt.Passed[w.User]
	return passed && (!w.Mine || !w.Since.After(since))
}

// forInsisting makes room for the tasks of `bump --now`, among all of the caller's.
// For each that cannot start even so, it returns what would still be in its way.
func (k *clearing) forInsisting() map[int64]reason.Reason {
	whyNot := map[int64]reason.Reason{}
	mayAsk := func(t *tenant) bool { return t.own != nil || t.borrowed }
	for _, c := range slices.Concat(k.in.Waiting, k.in.Light) {
		if !slices.Contains(k.in.Insisting, c.ID) {
			continue
		}
		k.forTask(c, mayAsk)
		if !k.forecast().starts(c) {
			emptied := without(k.in, slices.Concat(k.going, k.staying(mayAsk)))
			emptied.Waiting = slices.DeleteFunc(slices.Clone(k.in.Waiting), func(other *Candidate) bool { return k.in.compare(other, c) > 0 })
			emptied.Explain = true
			outcome := place(emptied, promises{}).finish()
			if why := outcome.Reasons.Get(c.ID); why != nil {
				whyNot[c.ID] = why
			}
		}
	}
	return whyNot
}

// forTasks makes room for each of the first candidates in turn.
func (k *clearing) forTasks() {
	p := newPlanner(newDraft(&k.in), promises{})
	for _, c := range slices.Concat(k.in.Waiting, k.in.Light) {
		if k.forecast().starts(c) {
			continue
		}
		pool := p.pools.of(c)
		atFront := c.Need > 0 && p.ready(c) && !pool.hasFront && p.attainable(c, pool)
		reserves := atFront && (c.Need > 1 || p.overdue(c) || anyPacked(p.gpus, pool.gpus))
		k.forTask(c, func(t *tenant) bool { return givesWayToTask(t, c, reserves, p.draft) })
		if atFront && !k.forecast().starts(c) {
			pool.hasFront = true
		}
	}
}

// forTask makes room for c among the tenants that may be asked.
func (k *clearing) forTask(c *Candidate, mayAsk func(*tenant) bool) {
	isOthers := func(t *tenant) bool { return t.own == nil }
	met := func(f *forecast) bool { return f.starts(c) && !f.displaces(k.forecast(), c, &k.in) }
	from := k.staying(mayAsk)
	// Most tasks are turned away here, by forecasts that they share. More room is not always better: a big
	// waiter, or a task that has given way, may take it all. Then what others have borrowed may still do.
	if !met(k.forecast(from...)) {
		from = k.staying(func(t *tenant) bool { return isOthers(t) && t.borrowed })
	}
	if !met(k.forecast(from...)) {
		return
	}
	chosen := k.fewest(from, met)

	// Among borrowers GPUs go to whoever is first. So another's are not called back only to
	// be borrowed, and where others compete, idle GPUs are nothing to count on.
	if len(chosen) > 0 && k.forecast(chosen...).startOf(c).Debt.Borrowed && k.contested {
		freesEnough := func(f *forecast) bool { return met(f) && f.freed-k.forecast().freed >= c.Need }
		chosen = k.fewest(slices.DeleteFunc(slices.Clone(from), isOthers), freesEnough)
	}

	for _, t := range chosen {
		k.send(t, reason.ForTask(c.ID), nil)
		if isOthers(t) {
			k.recalls = append(k.recalls, recallMark+k.in.Survey.GPUs[t.gpus[0]].UUID)
		}
	}
}

// givesWayToTask reports whether t may be asked to go for c, which may be one that has a reservation.
func givesWayToTask(t *tenant, c *Candidate, reserves bool, d *draft) bool {
	o := t.own
	switch {
	case o == nil:
		return t.borrowed
	case !o.Preemptible:
		return false
	case (t.borrowed || o.Debt.HasBorrowed) && !c.Preemptible && c.Need > 0:
		return true
	}
	outranks := reserves || d.bumped(c) || c.Priority > o.Priority
	return outranks && d.in.compare(c, o.Candidate) < 0
}

// forHandWork gives back borrowed GPUs until as many are idle as --leave-free asks, or as can be, and all while borrowing is suspended.
func (k *clearing) forHandWork() {
	from := k.staying(func(t *tenant) bool { return t.own != nil && t.borrowed })
	if k.in.Borrowing.Suspended {
		for _, t := range from {
			k.send(t, reason.BorrowingSuspended, nil)
		}
		return
	}

	leaveFree := leftIdle(&k.in)
	inFlux := slices.ContainsFunc(k.in.Survey.Waiters, justServed)
	if len(from) == 0 || inFlux || k.forecast().unused >= leaveFree {
		return
	}
	goal := min(leaveFree, k.forecast(from...).unused)
	for _, t := range k.fewest(from, func(f *forecast) bool { return f.unused >= goal }) {
		k.send(t, reason.ForLeaveFree(leaveFree), nil)
	}
}

// decide makes the plan for now, which keeps the room that is coming for those who are to have it.
func (k *clearing) decide(in Input) Decision {
	in.Running = slices.Clone(in.Running)
	for _, g := range k.giveWay {
		i := slices.IndexFunc(in.Running, func(o Occupant) bool { return o.Candidate == g.Task })
		in.Running[i].Leaving = true
	}

	soon := k.forecast()
	coming := promises{waiters: slices.Concat(soon.served, k.mayRecall), recalls: k.recalls}
	now := place(k.in, promises{})
	for _, s := range soon.Starts {
		if !now.started[s.Task] {
			coming.starts = append(coming.starts, s)
			coming.withinCap = coming.withinCap || len(s.GPUs) > 0 && !s.Debt.Borrowed && slices.Contains(k.in.Waiting, s.Task)
		}
	}

	d := place(in, coming).finish()
	for _, s := range coming.starts {
		if d.Reasons.Get(s.Task.ID) != nil {
			d.Reasons.Set(s.Task.ID, reason.RoomComing{}) // also in a full array, or without a GPU
		}
	}
	d.GiveWay = k.giveWay
	d.Debts = newDebts(&k.in, k.tenants)
	return d
}

// promises say who will start once those who are leaving have gone. Nothing passes them meanwhile.
type promises struct {
	starts    []Start
	waiters   []*gpustate.Waiter
	withinCap bool     // one of the tasks needs GPUs, and will not borrow them
	recalls   []string // as in clearing
}

func (p promises) has(c *Candidate) bool {
	return slices.ContainsFunc(p.starts, func(s Start) bool { return s.Task == c })
}
