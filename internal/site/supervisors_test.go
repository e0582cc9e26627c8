package site

import (
	"os"
	"testing"

	"gpuqueue/proc"
)

// Nothing here starts a supervisor; package proc and the command's own tests do.
func TestLocalTellsAReservedJobsPhaseAtOnce(t *testing.T) {
	dir := t.TempDir()
	open := func() *supervisors {
		l, err := newSupervisors(dir, false, nil)
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	expect := func(token string, want proc.Phase) {
		t.Helper()
		command := open()
		defer command.Close()
		command.Adopt(Job{Token: token})
		if got := command.Poll(); len(got) != 1 || got[0].Token != token || got[0].Phase != want {
			t.Errorf("%s: got %+v, want phase %v", token, got, want)
		}
	}

	runner := open()
	for _, token := range []string{"left", "stopped", "forgotten"} {
		if err := runner.reserve(token, nil); err != nil {
			t.Fatal(err)
		}
	}
	expect("left", proc.Pending)
	runner.Stop("stopped")
	runner.Forget("forgotten")
	if err := runner.Close(); err != nil {
		t.Fatal(err)
	}
	expect("left", proc.Unbegun)
	expect("stopped", proc.Cancelled)
	expect("forgotten", proc.Lost)

	open().sweep(map[string]bool{"left": true})
	if kept, _ := os.ReadDir(dir); len(kept) != 1 || kept[0].Name() != "left" {
		t.Errorf("sweep kept %v", kept)
	}
}
