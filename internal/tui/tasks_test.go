package tui

import (
	"testing"
	"time"
)

func TestRowsSayHowATaskIsGoingAndWhenAnOldOneEnded(t *testing.T) {
	status := tasks(1, 0, 1)
	status.Tasks[0].Progress = new(0.25)
	status.Tasks[0].WholeRun = true
	status.Tasks[0].SecondsLeft = new(int64(30))
	status.Tasks[0].SilentSeconds = new(int64(9))
	status.Tasks[0].LastLine = "loss 0.5"
	status.Tasks[1].Ended = new(time.Date(2020, 3, 4, 12, 0, 0, 0, time.Local))

	m, _ := newModel(140, 24, status, nil)
	wantOnScreen(t, m, "25%, about 30s left, silent for 9s: loss 0.5", "failed (exit 2) 2020-03-04", "seed=1  python", "seed=2  python")
}
