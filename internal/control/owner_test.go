package control

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sharedQueue is a queue that is treated as if other hosts shared it.
func sharedQueue(t *testing.T) Queue {
	t.Parallel()
	q, err := Locate(filepath.Join(t.TempDir(), "tasks.txt"))
	must(t, err)
	must(t, q.MakeState())
	q.Network = true
	return q
}

// cutOff frees an owner's lock and tells it nothing, as a server does with a silent host.
func cutOff(t *testing.T, o *Owner) {
	t.Helper()
	same, err := os.Open(o.lock.Name())
	must(t, err)
	o.lock.Close()
	o.lock = same
	t.Cleanup(o.Close)
}

// moveTo makes an owner's permit that of another host.
func moveTo(t *testing.T, o *Owner, host string) {
	t.Helper()
	before := o.permit
	o.permit.host = host
	must(t, os.Rename(o.queue.path(before.name()), o.queue.path(o.permit.name())))
}

func TestAnOwnerThatWasReplacedWhileIdleCannotWrite(t *testing.T) {
	q := sharedQueue(t)
	first, err := q.BecomeRunner(Card{})
	must(t, err)
	moveTo(t, first, "node7.lab.example")
	first.EndWrite()
	cutOff(t, first)

	guest, err := q.tryGuest()
	must(t, err)
	guest.Close()
	if err := first.BeginWrite(); !errors.Is(err, ErrLost) {
		t.Errorf("the old owner may write: %v", err)
	}
	if err := first.Check(); !errors.Is(err, ErrLost) {
		t.Errorf("the old owner still thinks it is one: %v", err)
	}
}

func TestAnOwnerThatWasCutOffWhileWritingIsNotReplaced(t *testing.T) {
	q := sharedQueue(t)
	first, err := q.BecomeRunner(Card{})
	must(t, err)
	moveTo(t, first, "node7")
	cutOff(t, first)
	for deadline := time.Now().Add(time.Minute); ageOf(q, first.permit) <= shortestLease; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the permit never ages")
		}
	}

	_, guestErr := q.tryGuest()
	_, runnerErr := q.BecomeRunner(Card{})
	for _, err := range []error{guestErr, runnerErr} {
		if !errors.As(err, new(*Unreached)) || !strings.Contains(err.Error(), "If node7 is gone for good") {
			t.Fatalf("got %v", err)
		}
	}

	second, err := q.TakeOver(Card{}, Call{Reply: new(Outcome)})
	must(t, err)
	defer second.Close()
	first.EndWrite()
	if err := first.BeginWrite(); !errors.Is(err, ErrLost) {
		t.Errorf("after a take-over the old owner may write: %v", err)
	}
	must(t, second.Check())
}

func TestWhoMayStillWrite(t *testing.T) {
	for name, c := range map[string]struct {
		holder permit
		age    time.Duration
		want   bool
	}{
		"silent for long, elsewhere":  {permit{writing: true, host: "there"}, time.Hour, true},
		"just killed, elsewhere":      {permit{writing: true, host: "there"}, time.Second, false},
		"killed or rebooted, here":    {permit{writing: true, host: "here"}, time.Hour, false},
		"idle when it was last heard": {permit{host: "there"}, time.Hour, false},
	} {
		if got := c.holder.mayStillWrite("here", c.age); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestARunnerOfTheFirstReleaseOnAnotherHostIsSaidToBeTooOld(t *testing.T) {
	q := sharedQueue(t)
	old, err := q.BecomeRunner(Card{Host: "node7", PID: 42, Socket: "@none"})
	must(t, err)
	defer old.Close()

	_, err = q.Reach(Call{Reply: new(Outcome), Patience: time.Hour})
	if err == nil || !strings.Contains(err.Error(), "restart it") {
		t.Errorf("got %v", err)
	}
}
