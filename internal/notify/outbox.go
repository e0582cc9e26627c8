package notify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"time"

	"gpuqueue/internal/text"
	"gpuqueue/internal/wake"
)

const (
	gather     = time.Second // events that come together go together
	maxBackoff = 15 * time.Minute
	burst      = 30 // messages that may go at full speed where a day's number is limited
	forExits   = 10 // of a day's messages, kept for runners that end
)

// An outbox sends one service its messages, as often as the service allows.
type outbox struct {
	service *service
	warn    func(string)
	wake    chan struct{}

	mu      sync.Mutex
	pending digest

	pace pace // run's alone
}

func newOutbox(s *service, warn func(string)) *outbox {
	return &outbox{service: s, warn: warn, wake: make(chan struct{}, 1), pending: digest{}}
}

func (o *outbox) add(n *note) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending.add(n.kind, tally{1, []*note{n}})
	wake.Up(o.wake)
}

func (o *outbox) removePending() digest {
	o.mu.Lock()
	defer o.mu.Unlock()
	d := o.pending
	o.pending = digest{}
	return d
}

// putBack returns an unsent digest, ahead of what came meanwhile.
func (o *outbox) putBack(d digest) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for kind, t := range o.pending {
		d.add(kind, t)
	}
	o.pending = d
	wake.Up(o.wake)
}

func (o *outbox) run(ctx context.Context, closing <-chan struct{}) {
	for last := false; !last; {
		select {
		case <-o.wake:
			select {
			case <-time.After(max(gather, time.Until(o.pace.next))):
			case <-closing:
				last = true
			}
		case <-closing:
			last = true
		}
		d := o.removePending()
		if len(d) == 0 {
			continue
		}
		if last {
			if time.Now().Before(o.pace.barred) {
				return
			}
			// Every service's gap leaves room for one message out of turn, a second after the one before.
			time.Sleep(time.Until(o.pace.sent.Add(time.Second)))
		}
		err := o.deliver(ctx, d)
		o.pace.record(o.service, time.Now(), err)
		var refused *refusal
		switch {
		case err == nil:
			continue
		case last || ctx.Err() != nil:
			o.warn(fmt.Sprintf("%s: the last notification was not sent: %v", o.service.name, err))
			return
		case errors.As(err, &refused):
			o.warn(fmt.Sprintf("%s: %v", o.service.name, err))
			if refused.until.IsZero() {
				return
			}
		case o.pace.failures == 1:
			o.warn(fmt.Sprintf("%s: a notification was not sent and will be tried again: %v", o.service.name, err))
		}
		o.putBack(d)
	}
}

// deliver gives up on a call that hangs: most of shoutrrr's services cannot be
// interrupted, and neither can the reading of a log on a dead file server.
func (o *outbox) deliver(ctx context.Context, d digest) error {
	s := o.service
	select {
	case s.calls <- struct{}{}:
	default:
		return errors.New("earlier requests still hang")
	}
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	d = maps.Clone(d) // which a call that is given up on may still read
	result := make(chan error, 1)
	go func() {
		defer func() { <-s.calls }()
		host, _ := os.Hostname() // a message without it is still worth sending
		result <- s.post(ctx, d.compose(s, host, time.Now(), text.Tail))
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return errors.New("no answer in time")
	}
}

// A refusal is a service's word that trying again is useless, for good or until a time.
type refusal struct {
	why   string
	until time.Time
}

func (r *refusal) Error() string { return r.why }

// A pace says when a service may be sent its next message.
type pace struct {
	sent     time.Time // when the last request ended
	next     time.Time
	barred   time.Time // by a refusal
	paid     time.Time // when the requests so far would have ended, had they been spread over the day
	failures int       // in a row
}

// record takes account of a request, which counts even if it failed. A day's
// allowance goes in a burst and then evenly, so a bad hour does not silence the rest.
func (p *pace) record(s *service, now time.Time, err error) {
	p.sent = now
	p.next = now.Add(s.gap)
	if err == nil {
		p.failures = 0
	} else {
		p.next = now.Add(min(s.gap<<min(p.failures, 10), maxBackoff))
		p.failures++
	}
	if s.daily > 0 {
		share := 24 * time.Hour / time.Duration(s.daily-burst-forExits)
		p.paid = later(p.paid, now).Add(share)
		p.next = later(p.next, p.paid.Add(-(burst-1)*share))
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		p.barred = refused.until
		p.next = later(p.next, refused.until)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
