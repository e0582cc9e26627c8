package plan

import (
	"testing"
	"time"
)

func TestNoTimeLeftRestsOnATaskThatIsLate(t *testing.T) {
	s := newScene(2)
	s.History.Add(0, 1, time.Hour)
	s.run(70*time.Minute, opts{}, 0)
	if got := TimeLeft(s.Input); got != 0 {
		t.Errorf("alone: %v", got)
	}
	s.waitMany(1, opts{})
	if got := TimeLeft(s.Input); got != time.Hour {
		t.Errorf("beside longer work: %v", got)
	}
}
