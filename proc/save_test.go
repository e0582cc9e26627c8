package proc

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"gpuqueue/internal/container"
	"gpuqueue/internal/terms"
)

// saver notes each signal that it handles, and ends a moment after the first. Its arguments are those signals.
const saver = `for s; do trap "echo $s >>got; told=yes" $s; done
echo $$ >>ready
until [ "$told" ]; do sleep 0.02; done
sleep 0.2
echo saved >>got
`

// startUnder starts a script as "t" under some terms, and waits until it has written "ready".
func (b *bench) startUnder(wanted terms.Terms, spec Spec) {
	b.write("saver", saver)
	spec.Limit = wanted.Limit
	check(b.Reserve("t", nil, nil))
	check(b.Amend("t", wanted))
	b.Start(spec)
	b.until("the task to be ready", func() bool { return b.read("ready") != "" })
}

// patientSpec has a grace that no test waits for.
func (b *bench) patientSpec(script string) Spec {
	spec := b.spec("t", script)
	spec.Grace = 10 * patience
	return spec
}

func (b *bench) giveWay(signal string) {
	check(b.Amend("t", terms.Terms{Signal: signal, GivesWay: true}))
	check(b.Stop("t"))
}

func (b *bench) got(want string) {
	b.Helper()
	got := strings.Join(strings.Fields(b.read("got")), " ")
	b.expect(got == want, "the task noted %q, want %q; log: %q", got, want, b.read("log"))
}

// agent stands in for torchrun.
const agent = `trap 'sleep 0.1; echo passed >>got; kill $!; wait; exit' TERM; TORCHELASTIC_RUN_ID=1 bash saver TERM & ` + gate

func TestWhoIsToldToSave(t *testing.T) {
	for name, c := range map[string]struct{ signal, script, want string }{
		"a handler":                        {"USR1", "exec bash saver USR1 TERM", "USR1 saved"},
		"TERM by default":                  {"", "exec bash saver USR1 TERM", "TERM saved"},
		"TERM if nobody handles it":        {"USR1", "exec bash saver TERM", "TERM saved"},
		"its shells do not go on":          {"USR1", "bash -c 'bash saver USR1; echo next >>got'; echo next >>got", "USR1 saved"},
		"its pipe outlasts the save":       {"USR1", "{ bash saver USR1; } | { cat; echo closed >pipe; }", "USR1 saved"},
		"a helper ends after it":           {"USR1", "sleep 600 & bash saver USR1", "USR1 saved"},
		"clean-up comes after the save":    {"USR1", `bash -c 'trap "echo cleaned >>got" EXIT; bash saver USR1; :'`, "USR1 saved cleaned"},
		"the task's shell only seems to":   {"USR1", "trap 'wait' EXIT; bash saver TERM & wait", "TERM saved"},
		"the task's shell has both traps":  {"USR1", "trap : EXIT; trap 'echo USR1 >>got; exit' USR1; echo >ready; " + gate, "USR1"},
		"ranks save before torchrun knows": {"", agent, "TERM saved passed"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.startUnder(terms.Terms{Signal: c.signal}, b.patientSpec(c.script))
			b.giveWay(c.signal)
			b.reaches("t", Cancelled)
			b.got(c.want)
		})
	}
}

func TestATaskThatDoesNotEndOnItsSignalIsKilled(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{Signal: "USR1"}, b.spec("t", "trap : USR1; trap '' TERM; echo >ready; "+gate))
	b.giveWay("USR1")
	b.expect(*b.reaches("t", Cancelled).ExitCode == 137, "it was not killed")
}

func TestCancelSendsTERMWhateverTheSignal(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{Signal: "USR1"}, b.patientSpec("exec bash saver USR1 TERM"))
	check(b.Stop("t"))
	b.reaches("t", Cancelled)
	b.got("TERM saved")
}

func TestCancelLeavesItsRanksToTorchrun(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{}, b.patientSpec(agent))
	check(b.Stop("t"))
	b.reaches("t", Cancelled)
	b.got("passed TERM saved")
}

func TestTheSignalIsSentAfterTheSupervisorWasKilled(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{Signal: "USR1"}, b.patientSpec("echo $PPID >supervisor; exec bash saver USR1 TERM"))
	b.kill(b.process("supervisor"))
	b.giveWay("USR1")
	b.reaches("t", Cancelled)
	b.got("USR1 saved")
}

func TestAskingAgainSendsOrphansNoSecondSignal(t *testing.T) {
	b := newBench(t)
	script := "echo $PPID >supervisor; trap 'echo USR1 >>got' USR1; echo >ready; until [ -e saved ]; do sleep 0.02; done"
	b.startUnder(terms.Terms{Signal: "USR1"}, b.patientSpec(script))
	b.kill(b.process("supervisor"))
	b.giveWay("USR1")
	b.until("the signal", func() bool { return b.read("got") != "" })

	check(b.Stop("t"))
	b.until("one stopper to be left", func() bool { return len(stoppersOf(b.folder.path("t"))) == 1 })
	b.write("saved", "")
	b.reaches("t", Cancelled)
	b.got("USR1")
}

func TestAShorterLimitHoldsWithoutAPoolAndSendsTheSignal(t *testing.T) {
	for _, remote := range []bool{false, true} {
		t.Run(map[bool]string{false: "here", true: "from another host"}[remote], func(t *testing.T) {
			b := newBench(t)
			b.startUnder(terms.Terms{Signal: "USR1"}, b.patientSpec("exec bash saver USR1 TERM"))
			b.reopen(false)
			if remote {
				b.AdoptRemote("t")
			}
			check(b.Amend("t", terms.Terms{Signal: "USR1", Limit: time.Millisecond}))
			b.reopen(false)
			b.Adopt("t")
			b.reaches("t", Failed)
			b.got("USR1 saved")
		})
	}
}

func TestALimitCanBeLifted(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{Limit: 2 * time.Second}, b.spec("t", "echo >ready; sleep 2.5"))
	check(b.Amend("t", terms.Terms{}))
	b.exits("t", 0)
}

func TestALeaseLastsWhileItIsRenewed(t *testing.T) {
	b := newBench(t)
	wanted := terms.Terms{Signal: "USR1", Lease: 1500 * time.Millisecond}
	b.startUnder(wanted, b.patientSpec("exec bash saver USR1 TERM"))
	for wanted.Renewed < 20 {
		wanted.Renewed++
		check(b.Amend("t", wanted))
		time.Sleep(wanted.Lease / 15)
	}
	b.got("")

	// A command that only passes by renews nothing.
	wanted.Renewed = 0
	b.until("the lease to run out", func() bool { return b.Amend("t", wanted) == nil && b.read("got") != "" })
	b.expect(b.reaches("t", Cancelled).Reason == runnerGone, "the result does not say that it gave way")
	b.got("USR1 saved")
}

func TestAnEarlierSupervisorIsKnownNotToHeedTerms(t *testing.T) {
	b := newBench(t)
	b.write("results/t", string(record{Status: Status{Phase: Running}}.padded(recordSize)))
	b.expect(b.Amend("t", terms.Terms{}) == terms.ErrUnheeded, "it seems to heed them") //nolint:errorlint // it is not wrapped
}

func TestAContainerThatHandlesTheSignalGetsIt(t *testing.T) {
	b := newBench(t)
	b.write("saver", saver)
	inside := b.command("", "bash", "saver", "USR1", "TERM")
	check(inside.Start())
	go func() { _ = inside.Wait() }()
	b.process("ready")
	b.write("engine", `cd "$BENCH"; read pid <ready
case "$*" in
  "ps --quiet --filter label=ours") ! kill -0 $pid || echo c1 ;;
  "inspect "*" c1") echo $pid ;;
  "kill --signal "*" c1") kill -$3 $pid ;;
  "stop "*) kill $pid ;;
esac`)

	spec := b.patientSpec("echo $$ >client; exec sleep 600")
	spec.Env = append(b.env[:2:2], container.Variable("ours", []string{"bash " + b.file("engine")}))
	b.startUnder(terms.Terms{Signal: "USR1"}, spec)
	b.process("client")
	b.giveWay("USR1")
	b.reaches("t", Cancelled)
	b.got("USR1 saved")
}

// The supervisor wakes to both the end and the request, and may hear of either first.
func TestATaskThatHadEndedBeforeTheRequestKeepsItsResult(t *testing.T) {
	b := newBench(t)
	b.startUnder(terms.Terms{}, b.patientSpec("echo $PPID >supervisor; echo $$ >ready; "+gate+"exit 3"))
	shell := b.process("ready")
	b.process("supervisor").signal(unix.SIGSTOP)
	b.write("go", "")
	b.until("the task to end", func() bool { return !shell.alive() })
	b.giveWay("")
	b.exits("t", 3)
}
