package machine

import (
	"testing"
	"time"

	"gpuqueue/gpustate"
	"gpuqueue/internal/plan"
)

func TestBorrowingStopsOnlyAfterGivingBackInVain(t *testing.T) {
	var c courtesy
	now := time.Unix(1e9, 0)
	longAgo := now.Add(-time.Hour)
	giveBack := func(started, waitsSince time.Time) bool {
		now = now.Add(time.Second)
		o := plan.Occupant{Candidate: &plan.Candidate{}, Started: started}
		gone := plan.GiveWay{Task: o.Candidate, For: &gpustate.Waiter{User: "ana", Since: waitsSince}}
		c.note(&plan.Input{Now: now, Running: []plan.Occupant{o}}, plan.Decision{GiveWay: []plan.GiveWay{gone}})
		return c.suspends(now)
	}

	if giveBack(longAgo, longAgo) || giveBack(longAgo.Add(time.Minute), longAgo) {
		t.Error("two old tasks for one wait suspend it")
	}
	served := now
	if giveBack(now, served) {
		t.Error("a new wait suspends it")
	}
	if !giveBack(now.Add(time.Millisecond), served) || c.suspends(now.Add(suspendFor)) {
		t.Error("a GPU that was borrowed again during one wait does not suspend it, or does so for good")
	}
}
