package proc

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestExitCodes(t *testing.T) {
	b := newBench(t)
	syntaxError := exec.Command("bash", "-c", "eval 'if then'")
	_ = syntaxError.Run() // its status is 2, or 1 under an older bash
	for i, c := range []struct {
		script string
		code   int
	}{
		{"", 0}, {"exit 7", 7}, {"false", 1}, {"kill -9 $$", 137}, {"sh -c 'kill -SEGV $$'", 139},
		{"no-such-command", 127}, {"if then", syntaxError.ProcessState.ExitCode()}, {"set -e; false; true", 1}, {"# only a comment", 0},
	} {
		b.Start(b.spec(fmt.Sprint(i), c.script))
		s := b.exits(fmt.Sprint(i), c.code)
		b.expect(!s.Began.IsZero() && !s.Ended.Before(s.Began), "began %v, ended %v", s.Began, s.Ended)
	}
}

func TestWhatATaskIsGiven(t *testing.T) {
	b := newBench(t, "ONLY_SUPERVISOR=1")
	check(os.Mkdir(b.file("real"), 0o700))
	check(os.Symlink("real", b.file("work")))
	b.write(".bashrc", "echo bashrc\n")
	spec := b.spec("t", `echo "$A|$PWD|${ONLY_SUPERVISOR-}${GOMAXPROCS-}${__gq_script-}|$#"; readlink /proc/self/fd/0
read -ra stat </proc/$$/stat; [ ${stat[5]} = $$ ] && echo own session; echo error >&2
grep -c 'pass[w]ord' /proc/$$/cmdline # password`)
	spec.Env = append(b.env[:2:2], "A=first", "A=a b\nc", "HOME="+b.dir, "SSH_CLIENT=x")
	spec.Dir = b.file("work")
	spec.Log = b.file("new/dir/out")
	spec.ErrLog = b.file("err")
	b.write("err", "earlier\n")
	b.Start(spec)
	b.exits("t", 1)
	want := "a b\nc|" + b.file("work") + "||0\n/dev/null\nown session\n0\n"
	b.expect(b.read("new/dir/out") == want, "output %q, want %q", b.read("new/dir/out"), want)
	b.expect(b.read("err") == "earlier\nerror\n", "errors %q", b.read("err"))
}

func TestAScriptArrivesIntact(t *testing.T) {
	b := newBench(t, "LANG=C.UTF-8")
	body := strings.Repeat("back\\slash $x 'é' \x01\x7f \xe9\t"+strings.Repeat("-", 70)+"\n", 11000)
	b.Start(b.spec("t", "cat <<'END'\n"+body+"END\necho last \xe9"))
	b.exits("t", 0)
	b.expect(b.read("log") == body+"last \xe9\n", "the log has %d bytes, want %d", len(b.read("log")), len(body)+7)
}

func TestRefusalsNameTheirCause(t *testing.T) {
	b := newBench(t)
	b.write("plain", "")
	check(unix.Mkfifo(b.file("fifo"), 0o600))
	for want, change := range map[string]func(*Spec){
		"nowhere: no such file":   func(s *Spec) { s.Dir = b.file("nowhere") },
		"plain: not a directory":  func(s *Spec) { s.Dir = b.file("plain") },
		"log: not a directory":    func(s *Spec) { s.Log = b.file("plain/log") },
		"fifo: no such device":    func(s *Spec) { s.ErrLog = b.file("fifo") },
		"too long; create it":     func(s *Spec) { s.Dir = "/" + strings.Repeat("<", 9000) },
		"NUL":                     func(s *Spec) { s.Script += "\x00" },
		"variables are too large": func(s *Spec) { s.Env = []string{"BIG=" + strings.Repeat("x", 4<<20)} },
	} {
		spec := b.spec("t", "touch ran")
		change(&spec)
		b.reserveClaim()
		b.Start(spec)
		s := b.reaches("t", Failed)
		b.expect(strings.Contains(s.Reason, want) && s.ExitCode == nil, "reason %q, want %q", s.Reason, want)
		b.expect(b.released() && !b.exists("ran") && b.adopted("t").Reason == s.Reason, "%s: not ended cleanly", want)
		b.Forget("t")
		check(os.Remove(b.file("link")))
	}
}

func TestABashThatCannotRun(t *testing.T) {
	dir := t.TempDir()
	check(os.WriteFile(dir+"/bash", []byte("junk"), 0o700))
	b := newBench(t, "PATH="+dir)
	b.Start(b.spec("t", "true"))
	s := b.reaches("t", Failed)
	b.expect(strings.Contains(s.Reason, "cannot start "+dir+"/bash"), "reason %q", s.Reason)
}

func TestTimeLimitReachesEveryDescendant(t *testing.T) {
	b := newBench(t)
	spec := b.spec("t", "trap 'exit 0' TERM; "+stubborn+"sleep 60")
	spec.Limit = 2 * time.Second
	b.reserveClaim()
	b.Start(spec)
	left := b.process("stubborn")
	s := b.reaches("t", Failed)
	b.expect(strings.Contains(s.Reason, "time limit of 2s") && *s.ExitCode == 0, "reason %q, code %d", s.Reason, *s.ExitCode)
	b.expect(!left.alive() && b.released(), "it was reported before all had ended")
}

func TestStopLeavesTimeToCleanUp(t *testing.T) {
	b := newBench(t)
	spec := b.spec("t", `bash -c 'trap "sleep 0.2 && touch saved; exit" TERM; echo $$ >pid; kill -STOP $$'; touch next`)
	spec.Grace = time.Hour
	b.Start(spec)
	pid := b.process("pid").PID
	b.until("it to be suspended", func() bool {
		return strings.Contains(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)))), ") T ")
	})
	check(b.Stop("t"))
	s := b.reaches("t", Cancelled)
	b.expect(*s.ExitCode == 143 && b.exists("saved") && !b.exists("next"), "code %d, saved %v", *s.ExitCode, b.exists("saved"))
}

func TestStopAtAnyMomentOfAStart(t *testing.T) {
	b := newBench(t)
	for i := range 40 {
		spec := b.spec(fmt.Sprint(i), "sleep 60 | sleep 60; true")
		spec.Grace = time.Second
		b.Start(spec)
		time.Sleep(time.Duration(i) * 100 * time.Microsecond)
		check(b.Stop(spec.Token))
		b.reaches(spec.Token, Cancelled)
	}
}

func TestAFailedTasksLeftoversAreStopped(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", stubborn+gate+"exit 3"))
	left := b.process("stubborn")
	b.write("go", "")
	b.exits("t", 3)
	b.expect(!left.alive() && b.released(), "it was reported before all had ended")
}

func TestLeftoversKeepTheClaimWhileTheyLive(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", "echo $PPID >first; "+stubborn))
	b.exits("t", 0)
	b.expect(b.adopted("t").Phase == Exited, "others do not see the result")
	check(b.Stop("t"))
	b.Forget("t")
	b.Start(b.spec("u", "echo $PPID >second"))
	b.exits("u", 0)
	b.expect(b.read("first") != b.read("second"), "a supervisor with leftovers was used again")
	b.until("two looks", func() bool { return len(b.read("looks")) >= 2 })
	b.expect(b.claimed(), "the claim ended while the driver did not know")
	b.kill(b.process("stubborn"))
	b.until("the claim to end", b.released)
}

func TestLeftoversLoseTheClaimWhenTheyLeaveTheGPU(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", "sleep 60 & echo $! >daemon; sleep 60 & echo $! >gpu"))
	b.exits("t", 0)
	b.until("two looks", func() bool { return len(b.read("looks")) >= 2 })
	b.expect(b.claimed(), "the claim ended while the GPU was in use")
	b.kill(b.process("gpu"))
	b.until("the claim to end", b.released)
	b.expect(b.process("daemon").alive(), "a successful task's leftover was killed")
}

func TestVigil(t *testing.T) {
	type look struct {
		at           time.Duration
		pid          int
		using, known bool
	}
	// The claim is kept at every look but the last.
	for name, looks := range map[string][]look{
		"never reaches it": {{119 * time.Second, 1, false, true}, {warmUp, 1, false, true}},
		"leaves it":        {{time.Hour, 1, true, true}, {time.Hour + time.Second, 1, false, true}},
		"unknown":          {{time.Hour, 1, false, false}, {time.Hour, 1, false, true}},
		"has a successor":  {{time.Hour, 1, true, true}, {time.Hour + time.Minute, 2, false, true}, {time.Hour + warmUp, 2, false, true}},
	} {
		var v leftoverWatch
		for i, l := range looks {
			if got := v.keeps(time.Time{}.Add(l.at), []int{l.pid}, l.using, l.known); got != (i < len(looks)-1) {
				t.Errorf("%s: look %d gives %v", name, i, got)
			}
		}
	}
}

func TestAVanishedClaimIsPutBack(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	check(os.Chmod(b.file("locks"), os.ModeSticky|0o777))
	b.Start(b.spec("t", gate))
	b.reaches("t", Running)
	check(os.Rename(b.file("locks"), b.file("trash")))
	b.until("the claim to be back", func() bool {
		info, err := os.Stat(b.file("locks/claim"))
		return err == nil && info.Mode() == 0o644 && b.claimed() && b.read("locks/claim") == "GPU-1\n"
	})
	b.expect(must(os.Stat(b.file("locks"))).Mode() == os.ModeDir|os.ModeSticky|0o777, "the directory lost its mode")
	b.write("go", "")
	b.exits("t", 0)
	b.expect(!b.exists("locks/claim"), "the new claim stayed")
}

func TestAStrangersMarkerStays(t *testing.T) {
	b := newBench(t)
	b.reserveClaim()
	b.Start(b.spec("t", "rm marker; touch marker"))
	b.exits("t", 0)
	b.expect(b.exists("marker") && !b.exists("locks/claim"), "the wrong files were removed")
}

// The script and the program say different things here, which shows the one that ran.
func TestAPlainProgramStartsWithoutBashUnlessBashCouldDiffer(t *testing.T) {
	b := newBench(t)
	b.write("program", "#!/bin/sh\necho direct \"$1\"\n")
	b.write("bare", "echo no interpreter line\n")
	b.write("rc", "")
	path := "PATH=/nowhere:" + b.dir
	for i, c := range []struct {
		name string
		env  []string
		want string
	}{
		{"program", []string{path}, "direct a b"},
		{"./program", nil, "direct a b"},
		{"missing", []string{path}, "bash"},
		{"bare", []string{path}, "bash"},
		{"program", []string{"PATH=.:" + b.dir}, "bash"},
		{"program", []string{path, "BASH_ENV=" + b.file("rc")}, "bash"},
		{"program", []string{path, "BASH_FUNC_program%%=() { :; }"}, "bash"},
	} {
		token := fmt.Sprint(i)
		spec := b.spec(token, "echo bash")
		spec.Argv = []string{c.name, "a b"}
		spec.Env = slices.Concat(spec.Env, c.env)
		spec.Log = b.file(token)
		b.Start(spec)
		b.exits(token, 0)
		b.expect(b.read(token) == c.want+"\n", "%s with %q printed %q, want %q", c.name, c.env, b.read(token), c.want)
	}
}
