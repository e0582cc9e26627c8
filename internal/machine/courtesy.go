package machine

import (
	"time"

	"gpuqueue/internal/plan"
)

// suspendFor is how long a runner does not borrow, once it has given GPUs back in vain.
const suspendFor = 10 * time.Minute

// A courtesy keeps preemptible tasks from taking turns for ever with a colleague whom too little is given back.
//
// A runner of the first release leaves the line when only its --leave-free is in the way. The GPU that
// was freed for it is then taken again, and it gets in line again, with the same date. When that
// is seen, borrowing is suspended for a while, which leaves that colleague as the cap would have.
type courtesy struct {
	gaveAt map[string]gift // by user
	until  time.Time
}

// A gift is when a task first gave way to one wait of a colleague's.
type gift struct {
	since time.Time // of the wait
	at    time.Time
}

func (c *courtesy) suspends(now time.Time) bool { return now.Before(c.until) }

// note takes in a plan that is carried out.
func (c *courtesy) note(in *plan.Input, d plan.Decision) {
	for _, g := range d.GiveWay {
		if g.For == nil || g.For.Mine {
			continue
		}
		last, known := c.gaveAt[g.For.User]
		if !known || !last.since.Equal(g.For.Since) {
			if c.gaveAt == nil {
				c.gaveAt = map[string]gift{}
			}
			c.gaveAt[g.For.User] = gift{since: g.For.Since, at: in.Now}
			continue
		}
		for _, o := range in.Running {
			if o.Candidate == g.Task && o.Started.After(last.at) {
				c.until = in.Now.Add(suspendFor)
			}
		}
	}
}
