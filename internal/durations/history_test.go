package durations

import (
	"testing"
	"time"
)

func TestHistoryTellsKindsApart(t *testing.T) {
	var h History
	for _, minutes := range []time.Duration{50, 60, 900} {
		h.Add(KindOf("", "python train.py --lr 0.1 --seed 1"), 1, minutes*time.Minute)
	}
	h.Add(KindOf("eval", "python train.py --lr 1 --seed 1"), 1, time.Minute)
	train, eval := h.Typical(KindOf("", "python train.py --lr 0.003 --seed 22"), 1), h.Typical(KindOf("eval", "python train.py --lr 1 --seed 1"), 1)
	if train != time.Hour || eval != time.Minute {
		t.Errorf("train takes %v and eval %v", train, eval)
	}
}
