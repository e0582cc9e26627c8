package proc

import (
	"testing"
	"time"

	"gpuqueue/internal/container"
)

// fakeEngine has one container, the file "running". Its stop takes until the test creates "go".
const fakeEngine = `#!/bin/bash
cd "$BENCH"
case "$*" in
  "ps --quiet --filter label=ours") [ ! -e running ] || echo c1 ;;
  "stop -t "*" c1") touch stopping; ` + gate + `rm running ;;
esac
`

// containerVariable installs fakeEngine with its container, and returns the variable that names them.
func (b *bench) containerVariable() string {
	b.write("engine", fakeEngine)
	b.write("running", "")
	return container.Variable("ours", []string{"bash " + b.file("engine")})
}

func (b *bench) containerSpec(script string) Spec {
	spec := b.spec("t", script)
	spec.Env = append(b.env[:2:2], b.containerVariable())
	return spec
}

func TestAClaimLastsUntilTheContainersHaveGone(t *testing.T) {
	for name, c := range map[string]struct {
		script string
		limit  time.Duration
		phase  Phase
	}{
		"cancel":     {"sleep 60", 0, Cancelled},
		"time limit": {"sleep 60", 50 * time.Millisecond, Failed},
		"failure":    {"exit 3", 0, Exited},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			spec := b.containerSpec("echo $$ >pid; " + c.script)
			spec.Limit = c.limit
			b.Start(spec)
			if c.phase == Cancelled {
				b.process("pid")
				check(b.Stop("t"))
			}

			b.until("the engine to be asked", func() bool { return b.exists("stopping") })
			b.reopen(true) // no runner is needed
			b.expect(b.claimed() && b.adopted("t").Phase == Running, "the task ended before its container")
			b.write("go", "")
			b.Adopt("t")
			b.reaches("t", c.phase)
			b.until("the claim to end", b.released)
			b.expect(!b.exists("running"), "the container still runs")
		})
	}
}

func TestASuccessfulTaskKeepsItsContainers(t *testing.T) {
	b := newBench(t)
	b.write("go", "")
	b.Start(b.containerSpec("true"))
	b.exits("t", 0)
	b.expect(b.exists("running"), "the container was stopped")
}

func TestAnEngineThatRefusesHoldsNoTask(t *testing.T) {
	b := newBench(t)
	spec := b.spec("t", "exit 125")
	spec.Env = append(b.env[:2:2], container.Variable("ours", []string{"false", "no-such-engine"}))
	b.Start(spec)
	b.exits("t", 125)
}

func TestContainersAreStoppedAfterTheSupervisorWasKilled(t *testing.T) {
	b := newBench(t)
	b.write("go", "")
	b.Start(b.containerSpec("echo $PPID >supervisor; sleep 60"))
	b.kill(b.process("supervisor"))
	check(b.Stop("t"))
	b.until("the container to go", func() bool { return !b.exists("running") })
}
