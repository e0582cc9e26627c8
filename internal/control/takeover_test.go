package control

import (
	"os"
	"strings"
	"testing"
)

func takeOverFails(t *testing.T, q Queue, why string) {
	t.Helper()
	owner, err := q.TakeOver(Card{}, Call{Reply: new(Outcome)})
	if err == nil {
		owner.Close()
		t.Fatal("the queue was taken over")
	}
	if !strings.Contains(err.Error(), why) {
		t.Errorf("got %q, want %q in it", err, why)
	}
}

func TestACommandOnThisHostIsNotTakenOver(t *testing.T) {
	for name, network := range map[string]bool{"a local disk": false, "a shared file system": true} {
		t.Run(name, func(t *testing.T) {
			q := sharedQueue(t)
			q.Network = network
			guest, err := q.tryGuest()
			must(t, err)
			defer guest.Close()

			takeOverFails(t, q, "let it finish or end it")
			must(t, guest.BeginWrite())
		})
	}
}

func TestACommandOnAHostThatIsGoneIsTakenOver(t *testing.T) {
	q := sharedQueue(t)
	guest, err := q.tryGuest()
	must(t, err)
	defer guest.Close()
	moveTo(t, guest, "node7")

	owner, err := q.TakeOver(Card{}, Call{Reply: new(Outcome)})
	must(t, err)
	owner.Close()
}

func TestARunnerThatCouldNotBeAskedIsNotTakenOver(t *testing.T) {
	q := sharedQueue(t)
	runner, err := q.BecomeRunner(Card{Host: "node7", PID: 42, Mail: true})
	must(t, err)
	defer runner.Close()
	must(t, os.WriteFile(q.path(mailFolder), nil, 0o600))

	takeOverFails(t, q, "cannot write to the runner")
	must(t, runner.Check())
}

func TestATakeOverNamesTheFaultThatStopsIt(t *testing.T) {
	q := sharedQueue(t)
	must(t, os.Mkdir(q.path(lockName), 0o700))
	takeOverFails(t, q, "is a directory")
}

func TestAdviceForAnotherHostNamesTheFileInFull(t *testing.T) {
	t.Chdir(t.TempDir())
	q, err := Locate("tasks.txt")
	must(t, err)
	if advice := unfinished(q, "node7").Error(); !strings.Contains(advice, "`gpuqueue status --file /") {
		t.Errorf("got %q", advice)
	}
}
