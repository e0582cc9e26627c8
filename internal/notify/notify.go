// Package notify tells the user what became of their tasks, through push and
// chat services and through a command of their own. Each destination has a
// goroutine and a bounded backlog, so a dead one delays nothing else.
package notify

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"gpuqueue/dispatch"
	"gpuqueue/internal/text"
)

// kinds lists the events, in the order that a message tells them.
var kinds = []string{"paused", "empty", "failed", "stalled", "done", "start"}

// setAside is the event of a bad card. It has words of its own, and else counts as a pause: that of one card.
const setAside = "set_aside"

// chosenAs returns the name by which the user knows a kind of event.
func chosenAs(kind string) string {
	if kind == setAside {
		return "paused"
	}
	return kind
}

// closeWait bounds Close.
const closeWait = 10 * time.Second

// An Event is something that the user may want to hear of.
type Event struct {
	Kind    string               // start, done, failed, stalled, paused, set_aside or empty
	File    string               // the queue file
	Task    *dispatch.TaskStatus // nil for the last three
	Message string               // why the queue paused, how it ended, or how a task has stalled
}

// A Config says whom to tell of what.
type Config struct {
	URLs    []string     // pushplus://TOKEN, or any of shoutrrr's
	On      []string     // kinds of event, for URLs and Command alike; none means failed, stalled, paused and empty
	Command string       // for bash, once per event
	Environ []string     // Command's environment, before the event's variables
	Warn    func(string) // hears of trouble, without secrets, from any goroutine
}

// A Notifier passes events on in the background.
type Notifier struct {
	on           []string
	destinations []destination
	closing      chan struct{}
	abort        context.CancelFunc
	running      sync.WaitGroup
	close        sync.Once
}

type destination interface {
	// add never blocks.
	add(*note)
	// run delivers until closing is closed and the backlog is out, or ctx ends.
	run(ctx context.Context, closing <-chan struct{})
}

// New checks c and starts a Notifier. It contacts no service.
func New(c Config) (*Notifier, error) {
	on, err := parseKinds(c.On)
	if err != nil {
		return nil, err
	}
	if c.Warn == nil {
		c.Warn = func(string) {}
	}
	var destinations []destination
	for i, address := range c.URLs {
		if slices.Contains(c.URLs[:i], address) {
			continue
		}
		s, err := newService(strings.TrimSpace(address))
		if err != nil {
			// The URL is a secret, so only its place can be named.
			return nil, fmt.Errorf("--notify URL %d of %d: %w", i+1, len(c.URLs), err)
		}
		destinations = append(destinations, newOutbox(s, c.Warn))
	}
	if strings.TrimSpace(c.Command) != "" {
		destinations = append(destinations, newHook(c))
	}
	return start(on, destinations...), nil
}

func start(on []string, destinations ...destination) *Notifier {
	ctx, abort := context.WithCancel(context.Background())
	n := &Notifier{on: on, destinations: destinations, closing: make(chan struct{}), abort: abort}
	for _, d := range destinations {
		n.running.Go(func() { d.run(ctx, n.closing) })
	}
	return n
}

func parseKinds(lists []string) ([]string, error) {
	on := strings.Fields(strings.ReplaceAll(strings.Join(lists, " "), ",", " "))
	for _, kind := range on {
		if !slices.Contains(kinds, kind) {
			return nil, fmt.Errorf("--notify-on: %q is not one of start, done, failed, stalled, paused and empty%s", kind, text.Suggest(kind, kinds))
		}
	}
	if len(on) == 0 {
		return []string{"failed", "stalled", "paused", "empty"}, nil
	}
	return on, nil
}

// Send queues e, if it is of a kind that the user asked for. It never blocks,
// does no I/O and keeps no part of e that the caller could change.
func (n *Notifier) Send(e Event) {
	if len(n.destinations) == 0 || !slices.Contains(n.on, chosenAs(e.Kind)) {
		return
	}
	note := newNote(e, time.Now())
	for _, d := range n.destinations {
		d.add(note)
	}
}

// Close delivers what is pending, waiting ten seconds at most.
func (n *Notifier) Close() {
	n.close.Do(func() {
		defer n.abort()
		defer time.AfterFunc(closeWait, n.abort).Stop()
		close(n.closing)
		n.running.Wait()
	})
}
