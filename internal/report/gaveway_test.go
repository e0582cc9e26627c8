package report

import (
	"testing"

	"gpuqueue/dispatch"
)

func TestTheCostOfGivingWay(t *testing.T) {
	page := write(t, dispatch.Status{}, []dispatch.Attempt{
		{Task: 1, Number: 1, State: "gave_way", Count: 2, Started: hour(0), Ended: hour(1.5)},
		{Task: 1, Number: 2, State: dispatch.Done, Count: 2, Started: hour(2), Ended: hour(4)},
	})
	wantAll(t, page, "<b>7.00</b>GPU-hours", "<b>3.00</b>of them in attempts that gave way")
}
