package proc

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// waitingShell waits for a bash at the gate.
func (b *bench) waitingShell() (shell process) {
	b.Helper()
	b.until("a shell at the gate", func() bool {
		for _, p := range b.processes() {
			command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
			if strings.Contains(string(command), "|| exit; exec") {
				shell = p
				return true
			}
		}
		return false
	})
	return shell
}

// startedAhead runs a script, which writes $$ to the file pid, in a shell that was started ahead. On a loaded machine that may take some tries.
func (b *bench) startedAhead(script string, code int) {
	b.Helper()
	tries := 0
	b.until("a shell that is started ahead to be used", func() bool {
		tries++
		os.Remove(b.file("log"))
		spec := b.spec(fmt.Sprint("ahead", tries), script)
		check(b.Reserve(spec.Token, nil, nil))
		b.Expect(spec)
		shell := b.waitingShell()
		b.Start(spec)
		b.exits(spec.Token, code)
		return b.read("pid") == fmt.Sprintln(shell.PID)
	})
}

func TestAShellStartedAheadIsLikeAnyOther(t *testing.T) {
	b := newBench(t, "LC_ALL=xx_XX", "OLDPWD=/") // bash warns of that locale as it starts
	script := `echo "$0 $# $- $_ $? $SHLVL $LINENO $PWD $OLDPWD"; compgen -v; shopt; trap; umask; ulimit -a; cat; echo $$ > pid
for fd in /proc/$$/fd/*; do echo "${fd##*/} $(readlink $fd)"; done
grep '^Sig[BIC]' /proc/self/status; tr '\0' '\n' < /proc/$$/environ
[ "$(cut -d ' ' -f 6 /proc/$$/stat)" = $$ ] && echo leads its session
no-such-program`
	same := func() string {
		return regexp.MustCompile(`results/\w+|pipe:.*`).ReplaceAllString(b.read("log"), "")
	}

	b.Start(b.spec("usual", script))
	b.exits("usual", 127)
	usual := same()
	b.expect(strings.Contains(usual, "leads its session") && strings.Contains(usual, "1 "+b.file("log")), "the usual shell says %s", usual)

	b.startedAhead(script, 127)
	b.expect(same() == usual, "started ahead, it says\n%s\nand else\n%s", same(), usual)
}

func TestAnExpectedAttemptThatIsForgottenLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(*bench){
		"Forget": func(b *bench) { b.Forget("t") },
		"Close":  func(b *bench) { b.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			b.Expect(b.spec("t", "touch ran"))
			shell := b.waitingShell()
			b.expect(!b.exists("log"), "it has a log before its start")

			end(b)
			b.until("the shell and its log to go", func() bool { return !shell.alive() && !b.exists(".log") })
			b.expect(b.released() && !b.exists("ran") && !b.exists("log"), "it has run, or kept its claim")
		})
	}
}

func TestAnExpectedAttemptRunsOnceWhoeverIsKilled(t *testing.T) {
	for _, victim := range []string{"shell", "supervisor"} {
		t.Run(victim, func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			spec := b.spec("t", "echo ran")
			b.Expect(spec)
			shell := b.waitingShell()
			pid := map[string]int{"shell": shell.PID, "supervisor": shell.parent}[victim]
			check(unix.Kill(pid, unix.SIGKILL))
			b.until("the shell to end", func() bool {
				_, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/0", shell.PID))
				return err != nil
			})
			b.expect(b.claimed() && !b.exists("log") && b.adopted("t").Phase == Pending, "it went on without Start")

			b.Start(spec)
			b.exits("t", 0)
			b.expect(b.read("log") == "ran\n", "the log has %q", b.read("log"))
		})
	}
}

func TestAnExpectedAttemptCanBeStoppedOrRefused(t *testing.T) {
	for phase, hinder := range map[Phase]func(*bench, *Spec){
		Cancelled: func(b *bench, _ *Spec) { check(b.Stop("t")) },
		Unbegun:   func(_ *bench, spec *Spec) { spec.Confirm = func() bool { return false } },
	} {
		t.Run(string(phase), func(t *testing.T) {
			b := newBench(t)
			b.reserveClaim()
			spec := b.spec("t", "touch ran")
			b.Expect(spec)
			shell := b.waitingShell()

			hinder(b, &spec)
			b.Start(spec)
			b.reaches("t", phase)
			b.until("the claim to end", b.released)
			b.expect(!shell.alive() && !b.exists("ran"), "the shell has gone on")
		})
	}
}

func TestAnExpectedAttemptAppendsToALogThatExists(t *testing.T) {
	b := newBench(t)
	b.write("log", "earlier\n")
	b.reserveClaim()
	spec := b.spec("t", "echo later")
	b.Expect(spec)
	b.Start(spec)
	b.exits("t", 0)
	b.expect(b.read("log") == "earlier\nlater\n" && !b.exists(".log"), "the log has %q", b.read("log"))
}

func TestNoShellIsStartedAheadThatWouldRunTheUsersCode(t *testing.T) {
	for variable, want := range map[string]bool{"A=BASH_ENV=": true, "BASH_ENV=/etc/modules": false, "BASH_FUNC_read%%=() { :; }": false} {
		if got := suitsAhead(Spec{Log: "/log", Env: []string{variable}}); got != want {
			t.Errorf("with %s: got %v", variable, got)
		}
	}
}
