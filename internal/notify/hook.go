package notify

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"gpuqueue/internal/text"
)

// A hook runs --on-event's command for one event at a time, so it sees them in order.
type hook struct {
	Config
	timeout time.Duration // for one run
	drain   time.Duration // for the backlog at Close, before only its last event is run
	backlog chan *note
	dropped atomic.Int64
	failing bool
}

func newHook(c Config) *hook {
	return &hook{Config: c, timeout: time.Minute, drain: closeWait * 6 / 10, backlog: make(chan *note, 2000)}
}

// add makes room by dropping the oldest event: the newest says how things stand.
func (h *hook) add(n *note) {
	for {
		select {
		case h.backlog <- n:
			return
		default:
		}
		select {
		case <-h.backlog:
			h.dropped.Add(1)
		default:
		}
	}
}

func (h *hook) run(ctx context.Context, closing <-chan struct{}) {
	hurry, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		<-closing
		select {
		case <-time.After(h.drain):
			if len(h.backlog) > 0 {
				stop()
			}
		case <-hurry.Done():
		}
	}()
	for {
		var n *note
		select {
		case n = <-h.backlog:
		case <-closing:
			select {
			case n = <-h.backlog:
			default:
				return
			}
		}
		switch {
		case hurry.Err() == nil:
			h.handle(hurry, n)
		case len(h.backlog) == 0:
			h.handle(ctx, n)
		default:
			h.dropped.Add(1)
		}
	}
}

// handle warns of the first of a row of failures, so that a sweep does not flood the log.
func (h *hook) handle(ctx context.Context, n *note) {
	err := h.exec(ctx, n)
	if err != nil && !h.failing {
		h.Warn(fmt.Sprintf("--on-event, for %s: %v", n.kind, err))
	}
	h.failing = err != nil
	if len(h.backlog) == 0 {
		if dropped := h.dropped.Swap(0); dropped > 0 {
			h.Warn(fmt.Sprintf("--on-event could not keep up and missed %s; end a slow command with &", text.Count(int(dropped), "event")))
		}
	}
}

func (h *hook) exec(ctx context.Context, n *note) error {
	ctx, cancel := context.WithTimeout(ctx, h.timeout)
	defer cancel()
	var said lastWords
	cmd := exec.CommandContext(ctx, "bash", "-c", h.Command)
	cmd.Env = slices.Concat(h.Environ, n.environ())
	cmd.Stderr = &said
	// Its own session keeps it off the terminal, and lets one signal reach its children.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 50 * time.Millisecond // a job left in the background keeps the pipe open
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		return errors.New("it took too long and was killed")
	case len(said) > 0:
		return fmt.Errorf("%w: %s", err, text.Line(strings.TrimSpace(string(said))))
	default:
		return err
	}
}

// lastWords keeps the end of what is written to it.
type lastWords []byte

func (w *lastWords) Write(p []byte) (int, error) {
	*w = append(*w, p...)
	*w = (*w)[max(0, len(*w)-200):]
	return len(p), nil
}
