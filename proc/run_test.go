package proc

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestRunExitsAsAShellWould(t *testing.T) {
	b := newBench(t)
	b.write("no-shebang", "echo $1; exit 4")
	for _, c := range []struct {
		argv   []string
		status int
		output string
	}{
		{[]string{"cat"}, 0, "input"},
		{[]string{"sh", "-c", `printf '[%s]' "$@"; exit 5`, "-", "a b", "$HOME"}, 5, "[a b][$HOME]"},
		{[]string{"sh", "-c", "kill -9 $$"}, 137, ""},
		{[]string{"./no-shebang", "x"}, 4, "x\n"},
		{[]string{"no-such-command"}, 127, "no-such-command: command not found\n"},
		{[]string{"./missing"}, 127, "./missing: no such file or directory\n"},
		{[]string{"/"}, 126, "/: permission denied\n"},
		{nil, 127, "no command to run\n"},
	} {
		cmd := b.command("foreground", append([]string{self}, c.argv...)...)
		cmd.Stdin = strings.NewReader("input")
		out, _ := cmd.CombinedOutput()
		b.expect(cmd.ProcessState.ExitCode() == c.status && string(out) == c.output, "%q: %v, %q", c.argv, cmd.ProcessState, out)
		b.expect(!b.exists("claim"), "%q: the claim stayed", c.argv)
	}
}

func TestRunPassesSignalsOn(t *testing.T) {
	for signal, status := range map[unix.Signal]int{unix.SIGTERM: 143, unix.SIGKILL: -1} {
		t.Run(signal.String(), func(t *testing.T) {
			b := newBench(t)
			cmd := b.command("foreground", self, "sh", "-c", "echo $$ >pid; exec sleep 60")
			check(cmd.Start())
			child := b.process("pid")
			b.expect(must(unix.Getpgid(child.PID)) == unix.Getpgrp(), "the command has another process group")
			check(cmd.Process.Signal(unix.SIGINT)) // a terminal would have sent it to the command too
			check(cmd.Process.Signal(signal))
			_ = cmd.Wait()
			b.expect(cmd.ProcessState.ExitCode() == status, "%v", cmd.ProcessState)
			b.expect(b.isLocked("claim") == child.alive() && child.alive() == (signal == unix.SIGKILL), "the claim does not follow the command")
		})
	}
}

func TestRunStopsOnlyItsOwnAtTheTimeLimit(t *testing.T) {
	b := newBench(t, "LIMIT=2s")
	cmd := b.command("foreground", "sh", "-c", `sleep 60 & echo $! >sibling; exec "$0" bash -c "$1" 2>log`, self, "trap 'exit 0' TERM; "+stubborn+"sleep 60")
	check(cmd.Start())
	left := b.process("stubborn")
	_ = cmd.Wait()
	b.expect(cmd.ProcessState.ExitCode() == 124 && strings.Contains(b.read("log"), "time limit"), "%v, %q", cmd.ProcessState, b.read("log"))
	b.expect(!left.alive() && b.process("sibling").alive() && !b.exists("claim"), "the wrong processes were stopped")
}
