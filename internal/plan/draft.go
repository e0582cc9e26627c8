package plan

import (
	"slices"

	"gpuqueue/internal/reason"
)

// A draft is a Decision in the making, with the rules that hold on a machine and on a cluster alike.
type draft struct {
	Decision
	in      *Input
	arrays  map[string]int // how many tasks run, of each array that has a limit
	started map[*Candidate]bool
}

func newDraft(in *Input) *draft {
	d := &draft{in: in, arrays: map[string]int{}, started: map[*Candidate]bool{}}
	for _, o := range in.Running {
		if o.GroupLimit > 0 {
			d.arrays[o.Group]++
		}
	}
	return d
}

func (d *draft) arrayFull(c *Candidate) bool {
	return c.GroupLimit > 0 && d.arrays[c.Group] >= c.GroupLimit
}

// ready reports whether c waits for nothing but room to run.
func (d *draft) ready(c *Candidate) bool { return !c.Held && !d.arrayFull(c) }

// reachFront notes that c waits at the front, which starts its patience if that is news.
func (d *draft) reachFront(c *Candidate) {
	if c.Front.IsZero() && !slices.Contains(d.Fronts, c) {
		d.Fronts = append(d.Fronts, c)
	}
}

func (d *draft) overdue(c *Candidate) bool {
	return !c.Front.IsZero() && d.in.Now.Sub(c.Front) >= d.in.Limits.Patience
}

func (d *draft) bumped(c *Candidate) bool { return slices.Contains(d.in.Bumped, c.ID) }

// urgentReservation returns the reservation that keeps guesses from passing c,
// if c was bumped or has a higher priority than some task that waits.
func (d *draft) urgentReservation(c *Candidate) (r reservation, urgent bool) {
	bumped := d.bumped(c)
	lowest := d.in.Waiting[len(d.in.Waiting)-1].Priority
	return reservation{task: c, rule: passWithinLimits, lowerOnly: !bumped}, bumped || c.Priority > lowest
}

func (d *draft) addStart(s Start) {
	d.Starts = append(d.Starts, s)
	d.started[s.Task] = true
	if s.Task.GroupLimit > 0 {
		d.arrays[s.Task.Group]++
	}
}

// startLight starts as many light tasks as LightLimit allows, and no more than most.
// If most is the lower of the two, whyNoMore is the reason of the others.
func (d *draft) startLight(most int, whyNoMore reason.Reason) {
	if len(d.in.Light) == 0 {
		return
	}
	free := d.in.LightLimit
	for _, o := range d.in.Running {
		if o.Need == 0 {
			free--
		}
	}
	if free <= most {
		most = free
		whyNoMore = reason.CPUTaskLimit{Limit: d.in.LightLimit}
	}

	for _, c := range d.in.Light {
		if most <= 0 {
			break
		}
		if d.ready(c) {
			d.addStart(Start{Task: c})
			most--
		}
	}
	d.giveReasons(d.in.Light, func(*Candidate) reason.Reason { return whyNoMore })
}

// refuseAll gives every task that waits for GPUs the same reason.
func (d *draft) refuseAll(why reason.Reason) {
	if i := slices.IndexFunc(d.in.Waiting, d.ready); i >= 0 {
		d.Next = d.in.Waiting[i]
		d.Reason = why
	}
	d.giveReasons(d.in.Waiting, func(*Candidate) reason.Reason { return why })
}

// giveReasons fills in Reasons, if they are asked for. It calls why in the order of the list.
func (d *draft) giveReasons(list []*Candidate, why func(*Candidate) reason.Reason) {
	if !d.in.Explain {
		return
	}
	for _, c := range list {
		switch {
		case c.Held || d.started[c]:
		case d.arrayFull(c):
			d.Reasons.Set(c.ID, reason.ArrayLimit{Limit: c.GroupLimit})
		default:
			d.Reasons.Set(c.ID, why(c))
		}
	}
}
