package e2e

import "testing"

func TestAKeyIsQueuedOnceFromTwoHosts(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"tasks.txt", "tasks.yaml"} {
		t.Run(file, func(t *testing.T) {
			u := newUser(t, 1).onBindfs().onFile(file)
			u.onNode7().start().says("running ")
			var adds []*process
			for _, host := range []user{u, u.onNode7(), u, u.onNode7()} {
				adds = append(adds, host.prepare("add", "--key", "k", "true").start())
			}
			for _, add := range adds {
				add.exits(0)
				u.equal("the id", add.stdout.String(), "1\n")
			}
			u.equal("the tasks", len(u.tasks()), 1)
		})
	}
}
