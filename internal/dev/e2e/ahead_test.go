package e2e

import "testing"

// A line that needs a shell has that started before its start is committed.
func TestAShellThatWaitsForItsCommitRunsItsLineOnce(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"start-claimed", "start-committed", "start-sent", "supervisor-expecting"} {
		t.Run(step, func(t *testing.T) {
			u := newUser(t, 1)
			u.add("SEED=$RANDOM gpuwork a")
			dying := u.dyingAt(step).start("--exit-when-empty")
			if step == "supervisor-expecting" {
				dying.exits(0)
			} else {
				dying.exits(killed)
			}

			u.add("SEED=$RANDOM gpuwork b")
			u.drain(0)
			u.ran("a", "b")
			u.outcomes("done 0", "done 0")
			u.unshared()
		})
	}
}
