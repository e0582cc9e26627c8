package plan

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"gpuqueue/internal/dev/property"
)

func TestNothingIsStoppedInVainForAColleague(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		f := newFloor(t, property.Between(t, 2, 8))
		owner := f.addRunner("owner", Limits{Patience: 24 * time.Hour, MaxPerUser: property.Between(t, 1, 3)})
		owner.Borrowing = Borrowing{On: true, LeaveFree: property.Between(t, 0, 1)}
		for range 10 {
			f.drawTask(owner)
			f.rest()
		}

		f.stops = nil
		colleague := f.addRunner("colleague", Limits{Patience: 24 * time.Hour})
		colleague.plain = property.OneIn(t, 2)
		c := f.queue(colleague, property.Between(t, 1, f.gpus()), opts{})
		f.rest()

		for _, s := range f.stops {
			if s.For != nil && !f.runs(c.ID) {
				f.fail("task %d gave way to a colleague who has not started", s.Task.ID)
			}
		}
	})
}
