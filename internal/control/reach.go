package control

import (
	"errors"
	"fmt"
	"time"
)

// A Call is one request on its way to a runner.
type Call struct {
	Request    any
	Reply      Reply         // is filled in
	Patience   time.Duration // how long the owner may take to begin on it
	Repeatable bool          // carrying it out twice is the same as once
}

// A Reply is a pointer to a struct that embeds an Outcome.
type Reply interface{ outcome() *Outcome }

// An Outcome is the part that every reply has.
type Outcome struct{ Error string }

func (o *Outcome) outcome() *Outcome { return o }

// runnerEnding is the Error of a request that was not carried out, and may be sent again.
const runnerEnding = "the runner is ending"

// replyPatience is how long a runner may take over a request that it has begun on.
const replyPatience = 5 * time.Minute

// errNotTaken means that a request was not carried out.
var errNotTaken = errors.New("the request was not taken")

// An Unreached is the error of a request that the queue's owner did not take up. Nothing was changed.
type Unreached struct {
	Runner *Card // nil if the owner is a guest, or is gone
	queue  Queue
	cause  error // nil if the owner is only silent
}

// Deaf reports whether the owner is a runner that can never hear from this host.
func (u *Unreached) Deaf() bool { return u.Runner != nil && u.Runner.Remote() && !u.Runner.Mail }

func (u *Unreached) Error() string {
	switch {
	case u.cause != nil:
		return u.cause.Error()
	case u.Runner == nil:
		return "another gpuqueue command has the queue open; let it finish or end it, then try again"
	case u.Deaf():
		return fmt.Sprintf("the runner (%s) is too old to take commands from another host; restart it, which leaves its tasks running, or run this command there", u.Runner)
	case u.Runner.Remote():
		return fmt.Sprintf("the runner (%s) does not answer; check that it is not stopped, and that its host is up. %s", u.Runner, u.queue.takeOverAdvice(u.Runner.Host))
	}
	return fmt.Sprintf("the runner (%s) does not answer; if it was stopped, let it go on with `fg` or `kill -CONT`", u.Runner)
}

func (q Queue) takeOverAdvice(host string) string {
	return fmt.Sprintf("If %s is gone for good, start a runner here with `%s`", host, q.Command("--take-over"))
}

// Reach puts a request to the runner. If nobody owns the queue it returns an Owner
// instead, and the caller answers the request by itself.
func (q Queue) Reach(call Call) (guest *Owner, err error) {
	began := time.Now()
	deadline := began.Add(call.Patience)
	for {
		unreached := &Unreached{queue: q}
		if card, up := q.Runner(); up {
			unreached.Runner = &card
			err = call.conclude(q.send(card, call, deadline))
			if !errors.Is(err, errNotTaken) {
				return nil, err
			}
		} else {
			guest, err = q.tryGuest()
			if guest != nil || err != nil {
				return guest, err
			}
		}

		// The card may be the last runner's, for the moment that a new one needs to write its own.
		hopeless := unreached.Deaf() && time.Since(began) > 100*time.Millisecond
		if hopeless || time.Now().After(deadline) {
			return nil, unreached
		}
		pauseAfter(began)
	}
}

// AskHere puts a request to a runner on this host, and reports whether it answered. It writes no file.
func (q Queue) AskHere(call Call) bool {
	card, up := q.Runner()
	if !up || card.Remote() {
		return false
	}
	return call.conclude(sendBySocket(card, call, time.Now().Add(call.Patience))) == nil
}

// send takes the socket where it can be reached: a container may share the host's name and not its sockets.
func (q Queue) send(card Card, call Call, deadline time.Time) error {
	err := errNoSocket
	if !card.Remote() {
		err = sendBySocket(card, call, deadline)
	}
	if errors.Is(err, errNoSocket) && card.Mail {
		return sendByMail(q, card, call, deadline)
	}
	return err
}

// errNoReply means that the runner took a request, and may have carried it out.
var errNoReply = errors.New("the runner took the command but did not answer")

// conclude turns what came of sending a call into its error.
func (c Call) conclude(err error) error {
	message := c.Reply.outcome().Error
	c.Reply.outcome().Error = ""
	switch {
	case errors.Is(err, errNoReply) && !c.Repeatable:
		return fmt.Errorf("%w; see `gpuqueue status` before you try again", err)
	case errors.Is(err, errNoReply), errors.Is(err, errNoSocket), message == runnerEnding:
		return errNotTaken
	case message != "":
		return errors.New(message)
	}
	return err
}
