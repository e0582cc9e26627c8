package plan

import (
	"cmp"
	"slices"

	"gpuqueue/internal/reason"
)

// Room is a cluster's capacity for this user.
type Room struct {
	Held   int    // GPUs of the user's pending and running jobs, gpuqueue's or not
	Jobs   int    // how many more jobs may be submitted now
	Reason string // why Jobs is 0
}

// OnCluster says which tasks are submitted now to a cluster, which picks the GPUs itself.
// Of Start.GPUs only the length counts. A range asks for its least, which starts soonest.
func OnCluster(in Input, room Room) Decision {
	c := cluster{draft: newDraft(&in), room: room, full: reason.ClusterFull{Why: room.Reason}}
	c.startLight(room.Jobs, c.full)
	c.room.Jobs -= len(c.Starts)
	for _, o := range in.Running {
		c.jobs = append(c.jobs, job{o.Need, expectEnd(o, &in)})
	}

	for _, task := range in.Waiting {
		if !c.ready(task) || c.trySubmit(task) {
			continue
		}
		c.Next = cmp.Or(c.Next, task)
		if c.room.Jobs <= 0 || c.underCap() <= 0 || in.Limits.Patience == 0 {
			break
		}
		c.reserveFor(task)
	}

	c.explain()
	return c.Decision
}

// A cluster makes one plan for a cluster. All that tasks compete for there is room under the cap.
type cluster struct {
	*draft
	room         Room // with the starts so far
	full         reason.Reason
	jobs         []job
	reservations []reservation // all for one task
}

// A job is a task of this queue that the cluster has been given.
type job struct {
	gpus int
	end  expectation
}

// underCap says how many more GPUs the cap allows.
func (c *cluster) underCap() int {
	if c.in.Limits.MaxPerUser <= 0 {
		return unlimited
	}
	return c.in.Limits.MaxPerUser - c.room.Held
}

// trySubmit starts a task if there is room for it, and it may pass the reservations.
func (c *cluster) trySubmit(task *Candidate) bool {
	if c.room.Jobs <= 0 || task.Need > c.underCap() {
		return false
	}
	takes := expect(task, c.in.History)
	for i := range c.reservations {
		if !c.reservations[i].letsPass(task, takes) {
			return false
		}
	}
	c.addStart(Start{Task: task, GPUs: make([]int, task.Need)})
	c.room.Jobs--
	c.room.Held += task.Need
	c.jobs = append(c.jobs, job{task.Need, takes})
	return true
}

// reserveFor keeps the room under the cap for the first task that waits for it,
// unless jobs from outside this queue leave that task too little.
func (c *cluster) reserveFor(task *Candidate) {
	if c.reservations != nil {
		return
	}
	reach := c.underCap()
	for _, j := range c.jobs {
		reach += j.gpus
	}
	if reach < task.Need {
		return
	}

	c.reachFront(task)
	r := reservation{task: task, rule: passOnGuess}
	if c.overdue(task) {
		r.rule = passWithTime
	}
	c.addReservation(r)
	if r, urgent := c.urgentReservation(task); urgent {
		c.addReservation(r)
	}
}

// addReservation records a reservation, for the time when the cap should leave its task enough.
func (c *cluster) addReservation(r reservation) {
	end := r.endReader()
	slices.SortFunc(c.jobs, func(a, b job) int { return cmp.Compare(end(a.end), end(b.end)) })
	free := c.underCap()
	for _, j := range c.jobs {
		if free >= r.task.Need {
			break
		}
		free += j.gpus
		r.at = end(j.end)
	}
	c.reservations = append(c.reservations, r)
}

func (c *cluster) explain() {
	byNeed := map[int]reason.Reason{} // nothing else tells tasks apart here
	why := func(task *Candidate) reason.Reason {
		if byNeed[task.Need] == nil {
			byNeed[task.Need] = c.reasonFor(task.Need)
		}
		return byNeed[task.Need]
	}
	if c.Next != nil {
		c.Reason = why(c.Next)
	}
	c.giveReasons(c.in.Waiting, why)
}

func (c *cluster) reasonFor(need int) reason.Reason {
	switch {
	case need > c.underCap():
		return reason.AtCap{Need: need, Held: c.room.Held, Cap: c.in.Limits.MaxPerUser}
	case c.room.Jobs <= 0:
		return c.full
	case c.reservations == nil:
		return reason.BehindInOrder{Task: c.Next.ID}
	}
	return reason.CapReserved{For: c.reservations[0].holder()}
}
