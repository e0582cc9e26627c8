package plan

import (
	"cmp"
	"fmt"
	"slices"
)

// Room is a cluster's capacity for this user, counting every job passed to Start so far.
type Room struct {
	Held   int    // GPUs of the user's pending and running jobs, gpuqueue's or not
	Jobs   int    // how many more jobs may be submitted now
	Reason string // why Jobs is 0
}

// OnCluster is OnMachine for a backend that picks GPUs itself. Of Start.GPUs only
// the length counts; a range asks for its least, which starts soonest.
func OnCluster(in Input, room Room) Decision {
	t := newTally(&in)
	full := cmp.Or(room.Reason, "the cluster takes no more of your jobs now")
	t.startLight(room.Jobs, full)
	room.Jobs -= len(t.Starts)

	q := quota{tally: t, left: unlimited}
	if in.Limits.MaxPerUser > 0 {
		q.left = in.Limits.MaxPerUser - room.Held
	}
	for _, o := range in.Running {
		q.ends = append(q.ends, release{o.Need, expectEnd(o, &in)})
	}
	for _, c := range in.Waiting {
		if c.Held || t.groupFull(c) {
			continue
		}
		if room.Jobs > 0 && q.take(c) {
			t.add(Start{Task: c, GPUs: make([]int, c.Need)})
			room.Jobs, room.Held = room.Jobs-1, room.Held+c.Need
			continue
		}
		t.Next = cmp.Or(t.Next, c)
		if room.Jobs <= 0 || q.left <= 0 || in.Limits.Patience == 0 {
			break
		}
		q.reserve(c)
	}

	byNeed := map[int]string{}
	why := func(c *Candidate) string {
		switch {
		case byNeed[c.Need] != "":
		case c.Need > q.left:
			byNeed[c.Need] = capReason(c.Need, room.Held, in.Limits.MaxPerUser)
		case room.Jobs <= 0:
			return full
		case q.reserved == nil:
			byNeed[c.Need] = strictReason(t.Next)
		default:
			byNeed[c.Need] = fmt.Sprintf("what --max-per-user leaves is %s", q.reserved[0])
		}
		return byNeed[c.Need]
	}
	if t.Next != nil {
		t.Reason = why(t.Next)
	}
	t.giveReasons(in.Waiting, why)
	return t.Decision
}

// A quota is what the cap leaves on a cluster, with the reservations of one task against it.
type quota struct {
	*tally
	left     int
	ends     []release
	reserved []reservation
}

// A release is the GPUs that a job should give back after a while.
type release struct {
	gpus int
	end  expectation
}

func (q *quota) take(c *Candidate) bool {
	if c.Need > q.left {
		return false
	}
	e := expect(c, q.in.History)
	if slices.ContainsFunc(q.reserved, func(r reservation) bool { return !r.admits(c, e) }) {
		return false
	}
	q.left -= c.Need
	q.ends = append(q.ends, release{c.Need, e})
	return true
}

// reserve keeps the quota for c, unless jobs from outside this queue leave too little.
func (q *quota) reserve(c *Candidate) {
	if q.reserved != nil {
		return
	}
	left := q.left
	for _, r := range q.ends {
		left += r.gpus
	}
	if left < c.Need {
		return
	}
	r := reservation{task: c}
	if q.overdue(c) {
		r.rule = passWithTime
	}
	q.hold(r)
	if r, urgent := q.urgentReservation(c); urgent {
		q.hold(r)
	}
}

// hold records a reservation, for the time when the cap should leave its task enough.
func (q *quota) hold(r reservation) {
	end := r.ending()
	slices.SortFunc(q.ends, func(a, b release) int { return cmp.Compare(end(a.end), end(b.end)) })
	left := q.left
	for _, next := range q.ends {
		if left >= r.task.Need {
			break
		}
		left += next.gpus
		r.at = end(next.end)
	}
	q.reserved = append(q.reserved, r)
}
