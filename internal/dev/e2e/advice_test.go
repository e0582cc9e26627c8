package e2e

import (
	"os"
	"strings"
	"testing"
)

// follow runs the first command that a message quotes, and returns its data.
func (u user) follow(message string) string {
	u.t.Helper()
	_, rest, found := strings.Cut(message, "`gpuqueue ")
	if !found {
		u.t.Fatalf("no advice in %q", message)
	}
	command, _, _ := strings.Cut(rest, "`")
	return u.do(strings.Fields(command)...)
}

func TestARunnersAdviceWorksInAnotherDirectory(t *testing.T) {
	u := newUser(t, 1)
	u.must(os.Mkdir(u.path("project"), 0o755))
	u.write("project/tasks.txt", "gpuwork a 600\n")
	inProject := u
	inProject.dir = u.path("project")
	inProject.start("--file", "tasks.txt").says("task 1 started")

	u.contains(u.follow(u.prepare("cancel", "77").start().exits(2)), "gpuwork a 600")
}

func TestTheAdviceToResumeNamesItsQueue(t *testing.T) {
	u := newUser(t, 1)
	other := u.onFile("other.txt")
	other.do("add", "gpuwork", "a")
	other.do("pause")

	u.follow(other.tasks()[0].Reason)
	other.drain(0)
	u.ran("a")
}
