// Package console writes messages and a live line to a terminal or a pipe, and never makes the caller wait.
package console

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sys/unix"

	"gpuqueue/internal/screen"
	"gpuqueue/internal/text"
)

const (
	// heldBytes bounds the messages that a console holds: some ten thousand lines of a runner.
	heldBytes = 1 << 20
	// foregroundPoll is how often a muted job looks whether it is in the foreground. No signal tells it.
	foregroundPoll = 250 * time.Millisecond

	eraseLine = "\r" + ansi.EraseLineRight
)

// A Console writes messages for a caller that must not wait, as it would for a
// terminal after Ctrl-S or a pipe that nobody reads. A goroutine does the writing.
// Messages are held until it gets to them; beyond heldBytes the oldest are
// dropped, and their number is told in their place.
//
// On a terminal it also keeps one live line below the messages.
type Console struct {
	out      *os.File
	terminal bool

	mu         sync.Mutex
	held       []string
	size       int           // of held, in bytes
	dropped    int           // messages that have not been accounted for to the reader
	line       string        // the live line as it should be
	drawn      string        // and as it was last written
	writing    chan struct{} // closed when the goroutine ends; nil while there is none
	finishing  chan struct{} // closed once the caller waits for the end
	finishOnce sync.Once
}

// New returns a console that writes to out.
func New(out *os.File) *Console {
	return &Console{out: out, terminal: screen.Of(out).IsTerminal(), finishing: make(chan struct{})}
}

// IsTerminal reports whether the console has a live line.
func (c *Console) IsTerminal() bool { return c.terminal }

// Write takes one message. It never blocks and never fails: a log that cannot be written is no reason to stop.
func (c *Console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = append(c.held, string(p))
	c.size += len(p)
	for c.size > heldBytes && len(c.held) > 1 {
		c.removeOldest()
		c.dropped++
	}
	c.startWriting()
	return len(p), nil
}

// Width is the most that Show keeps of a line. It leaves room for the echo of ^C.
func (c *Console) Width() int { return screen.Of(c.out).Width - 3 }

// Show sets the live line. It never blocks.
func (c *Console) Show(line string) {
	if !c.terminal {
		return
	}
	if inBackground(c.out) {
		line = "" // the last line is the shell's prompt
	}
	line = ansi.Truncate(text.Line(line), c.Width(), "…")

	c.mu.Lock()
	defer c.mu.Unlock()
	if line != c.line {
		c.line = line
		c.startWriting()
	}
}

// Finish erases the live line, and waits until all is written.
func (c *Console) Finish() { <-c.finished() }

// FinishWithin is Finish with a limit, and reports whether all was written. The rest still follows if it can.
func (c *Console) FinishWithin(limit time.Duration) bool {
	select {
	case <-c.finished():
		return true
	case <-time.After(limit):
		return false
	}
}

func (c *Console) finished() <-chan struct{} {
	c.finishOnce.Do(func() { close(c.finishing) })
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line = ""
	c.startWriting()
	return c.writing
}

// removeOldest needs c.mu.
func (c *Console) removeOldest() string {
	message := c.held[0]
	c.held[0] = ""
	c.held = c.held[1:]
	c.size -= len(message)
	return message
}

// startWriting needs c.mu.
func (c *Console) startWriting() {
	if c.writing == nil {
		c.writing = make(chan struct{})
		go c.writeAll()
	}
}

func (c *Console) writeAll() {
	for {
		c.waitWhileMuted()
		output, messages, more := c.next()
		if !more {
			return
		}
		if err := writeFromAnyJob(c.out, output); err != nil {
			c.mu.Lock()
			c.dropped += messages // a full disk may have room for the next one
			c.mu.Unlock()
		}
	}
}

// next returns what to write now, and how many messages that holds or accounts for.
// If there is nothing, the goroutine counts as ended.
func (c *Console) next() (output string, messages int, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.held) == 0 && c.line == c.drawn {
		close(c.writing)
		c.writing = nil
		return "", 0, false
	}

	var b strings.Builder
	if c.drawn != "" || c.line != "" {
		b.WriteString(eraseLine)
	}
	if len(c.held) > 0 {
		if c.dropped > 0 {
			Tell(&b, "dropped %s that could not be written", text.Count(c.dropped, "message"))
		}
		b.WriteString(c.removeOldest())
		messages = c.dropped + 1
		c.dropped = 0
	}
	b.WriteString(c.line)
	c.drawn = c.line
	return b.String(), messages, true
}

// waitWhileMuted honours `stty tostop`, by which the user keeps background jobs
// off their terminal. A job that ends writes all the same, or its messages would be lost.
func (c *Console) waitWhileMuted() {
	for inBackground(c.out) && stopsBackgroundJobs(c.out) {
		select {
		case <-c.finishing:
			return
		case <-time.After(foregroundPoll):
		}
	}
}

func inBackground(terminal *os.File) bool {
	front, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(front) != unix.Getpgrp()
}

func stopsBackgroundJobs(terminal *os.File) bool {
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	return err == nil && modes.Lflag&unix.TOSTOP != 0
}

// writeFromAnyJob writes without the risk of SIGTTOU, which under `stty tostop`
// would stop the whole process. The kernel lets a thread that blocks the signal
// write. Ignoring it would do too, but every task would inherit that.
func writeFromAnyJob(out *os.File, output string) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before); err == nil {
		defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // the same call has just worked
	}
	_, err := out.WriteString(output)
	return err
}

// Tell writes a message for the user, which may quote their text.
func Tell(out io.Writer, format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	fmt.Fprintln(out, "gpuqueue: "+strings.Join(lines, "\n"))
}
