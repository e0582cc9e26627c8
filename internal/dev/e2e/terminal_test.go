package e2e

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// A terminal is the controlling terminal of one process.
type terminal struct {
	u        user
	keyboard *os.File
	device   *os.File
	seen     transcript
}

func (u user) newTerminal() *terminal {
	keyboard, device, err := pty.Open()
	u.must(err)
	u.t.Cleanup(func() {
		device.Close()
		keyboard.Close()
	})
	tty := &terminal{u: u, keyboard: keyboard, device: device}
	go io.Copy(&tty.seen, keyboard) //nolint:errcheck // it ends in an error, when the terminal is closed
	return tty
}

func (tty *terminal) start(p *process) *process {
	p.cmd.Env = append(p.cmd.Env, "TERM=xterm")
	p.cmd.Stdin = tty.device
	p.cmd.Stdout = tty.device
	p.cmd.Stderr = tty.device
	p.cmd.SysProcAttr.Setctty = true
	return p.start().watched()
}

func (tty *terminal) press(keys string) {
	_, err := tty.keyboard.WriteString(keys)
	tty.u.must(err)
}

const ctrlS, ctrlQ = "\x13", "\x11"

// stop presses Ctrl-S, and returns once that has taken effect.
func (tty *terminal) stop() {
	tty.press(ctrlS)
	tty.u.Until("the terminal to stop", func() bool {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(tty.device.Fd()), Events: unix.POLLOUT}}, 0)
		return err == nil && ready == 0
	})
}

func (tty *terminal) shows(part string) {
	tty.u.t.Helper()
	tty.u.Until("the terminal to show "+part, func() bool { return strings.Contains(tty.seen.String(), part) })
}

func TestStoppedTerminalHoldsUpNeitherTasksNorTERM(t *testing.T) {
	u := newUser(t, 1)
	tty := u.newTerminal()
	tty.stop()
	u.add("gpuwork a", "gpuwork b")
	runner := tty.start(u.prepare())
	u.Started("b")
	u.await(2, "done 0", "")

	u.must(runner.cmd.Process.Signal(syscall.SIGTERM))
	runner.exits(0)
}

func TestDrainedRunnerLetsGoOfTheQueueAndKeepsItsMessages(t *testing.T) {
	u := newUser(t, 1)
	tty := u.newTerminal()
	tty.stop()
	u.add("gpuwork a")
	runner := tty.start(u.prepare("--exit-when-empty"))
	u.Started("a")
	u.Until("another runner to be let in", func() bool { return u.start("--exit-when-empty").exit() == 0 })
	u.equal("the first runner has ended", runner.over(), false)

	tty.press(ctrlQ)
	runner.exits(0)
	tty.shows("task 1 done")
	tty.shows("the queue is empty")
}

func TestRunnerInTheBackgroundUnderTostop(t *testing.T) {
	u := newUser(t, 1)
	tty := u.newTerminal()
	u.add("gpuwork a", "gpuwork b")
	tty.start(u.under("bash", "-mc", `stty tostop; "$@" & read -r; fg`, "-").prepare())
	u.Started("b")
	u.equal("the runner has written to the terminal", strings.Contains(tty.seen.String(), "task 1"), false)

	tty.press("\n")
	tty.shows("task 1 done")
}

func TestRunStartsAtOnceOnAStoppedTerminal(t *testing.T) {
	u := newUser(t, 1)
	u.add("gpuwork first 600")
	u.start()
	u.Started("first")
	tty := u.newTerminal()
	run := tty.start(u.prepare("run", "--", "sh", "-c", "gpuwork second >/dev/null 2>&1"))
	tty.shows("waited")
	tty.stop()

	u.Finish("first")
	u.Started("second")
	tty.press(ctrlQ)
	run.exits(0)
}
