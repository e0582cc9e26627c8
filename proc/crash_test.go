//go:build crashpoints

package proc

import (
	"strings"
	"testing"
)

func TestKilledAtEachStep(t *testing.T) {
	for step, want := range map[string]struct {
		phase Phase
		log   string
	}{
		"supervisor-marked":   {Lost, ""},
		"supervisor-started":  {Lost, "ran\n"},
		"supervisor-ended":    {Lost, "ran\n"},
		"supervisor-saved":    {Exited, "ran\n"},
		"supervisor-released": {Exited, "ran\n"},
		"supervisor-told":     {Exited, "ran\n"},
	} {
		for _, runner := range []string{"stays", "restarts"} {
			t.Run(step+"/"+runner, func(t *testing.T) {
				b := newBench(t, "GPUQUEUE_CRASH_AT="+step)
				b.reserveClaim()
				b.Start(b.spec("t", "echo ran; exit 7"))
				if runner == "restarts" {
					b.reopen(true)
					b.Adopt("t")
				}
				s := b.reaches("t", want.phase)
				b.expect(b.read("log") == want.log, "log %q, want %q", b.read("log"), want.log)
				b.expect(s.Phase == Lost && s.ExitCode == nil || *s.ExitCode == 7, "%+v", s)
				b.until("the claim to end", func() bool { return !b.isLocked("link") })
				b.expect(runner == "restarts" || b.released(), "the runner left the claim's files")
			})
		}
	}
}

func TestKilledBeforeItBegins(t *testing.T) {
	for name, then := range map[string]func(*bench){
		"is tried again": func(b *bench) {
			b.mu.Lock()
			b.environ = b.env[:2]
			b.mu.Unlock()
			b.exits("t", 0)
			b.expect(b.read("log") == "ran\n", "log %q", b.read("log"))
		},
		"can be stopped": func(b *bench) {
			check(b.Stop("t"))
			b.reaches("t", Cancelled)
			b.expect(b.released() && b.read("log") == "", "it ran, or kept its claim")
		},
		"is unbegun": func(b *bench) {
			b.reopen(true)
			b.Adopt("t")
			b.reaches("t", Unbegun)
			b.expect(b.read("log") == "", "it ran")
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "GPUQUEUE_CRASH_AT=supervisor-received")
			b.reserveClaim()
			b.Start(b.spec("t", "echo ran"))
			s := b.reaches("t", Pending)
			b.expect(strings.Contains(s.Reason, "status 137") && b.claimed(), "reason %q", s.Reason)
			then(b)
		})
	}
}
