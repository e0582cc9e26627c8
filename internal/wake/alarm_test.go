package wake

import (
	"testing"
	"time"
)

func TestAnAlarmRingsAtItsLastTime(t *testing.T) {
	a := NewAlarm()
	defer a.Close()
	a.Set(time.Now().Add(time.Hour))
	for range 2 {
		at := time.Now().Add(20 * time.Millisecond)
		a.Set(at)
		select {
		case <-a.C:
		case <-time.After(time.Minute):
			t.Fatal("it has not rung")
		}
		if early := time.Until(at); early > time.Millisecond {
			t.Fatalf("it rang %s early", early)
		}
	}
}
