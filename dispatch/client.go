package dispatch

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"gpuqueue/queue"
)

// A Client runs commands on a queue, with or without a runner.
type Client struct {
	File       string
	NewCluster func(dir string) (Cluster, error) // for a queue whose last runner had one
}

// Status describes the chosen tasks.
func (c Client) Status(s Selection, view View) (Status, error) {
	a, err := c.ask(request{Verb: "status", Selection: s, View: view})
	return a.Status, err
}

// Attempts returns every attempt that the ledger knows of.
func (c Client) Attempts() ([]Attempt, error) {
	a, err := c.ask(request{Verb: "attempts"})
	return a.Attempts, err
}

// Names returns names that tasks have.
func (c Client) Names() ([]string, error) {
	a, err := c.ask(request{Verb: "names"})
	return a.Names, err
}

// Cancel stops the chosen tasks that run and takes waiting ones out. With
// force, one on another host is given up as lost.
func (c Client) Cancel(s Selection, force bool) (Result, error) {
	a, err := c.ask(request{Verb: "cancel", Selection: s, Force: force})
	return a.Result, err
}

// Retry queues ended tasks again. commands may give some of them a new command.
func (c Client) Retry(s Selection, commands map[int64]string) (Result, error) {
	a, err := c.ask(request{Verb: "retry", Selection: s, Commands: commands})
	return a.Result, err
}

// Bump makes waiting tasks the next to start.
func (c Client) Bump(s Selection) (Result, error) {
	a, err := c.ask(request{Verb: "bump", Selection: s})
	return a.Result, err
}

// Pause stops tasks from starting, or lets them start again.
func (c Client) Pause(on bool) error {
	_, err := c.ask(request{Verb: map[bool]string{true: "pause", false: "resume"}[on]})
	return err
}

// Prune drops the chosen tasks that ended before a time, with their logs.
func (c Client) Prune(s Selection, before time.Time) (Result, error) {
	a, err := c.ask(request{Verb: "prune", Selection: s, Before: before})
	return a.Result, err
}

// PrepareEdit brings the file up to date if no runner does. It reports whether
// it did so, in which case the file has the comment by which a save is merged.
func (c Client) PrepareEdit() (bool, error) {
	a, err := c.ask(request{Verb: "tidy"})
	return a.Rewritten, err
}

// How long a runner may be silent: it may be loading a very long file, or be stopped.
const (
	patienceToLook   = 3 * time.Second
	patienceToChange = 20 * time.Second
)

var errNoAnswer = errors.New("no answer")

func (c Client) ask(q request) (reply, error) {
	q.Protocol = protocol
	at, err := queue.Locate(c.File)
	if err != nil {
		return reply{}, err
	}
	if _, err := os.Stat(at.Path); err != nil {
		if _, noState := os.Stat(at.State); noState != nil {
			return reply{}, fmt.Errorf("%w; name your task file with --file, or start a runner with `gpuqueue`", err)
		}
	}
	lock, err := openLock(at)
	if err != nil {
		return reply{}, err
	}
	defer lock.Close()
	if q.changes() {
		return c.reach(at, lock, q, patienceToChange)
	}
	a, err := c.reach(at, lock, q, patienceToLook)
	var silent *silence
	if !errors.As(err, &silent) {
		return a, err
	}
	if a, err = c.peek(at, q, silent); err != nil && !silent.remote {
		// The owner may be reading a long file, and has yet to commit the task that is asked for.
		if a, retryErr := c.reach(at, lock, q, patienceToChange); !errors.As(retryErr, &silent) {
			return a, retryErr
		}
	}
	return a, err
}

// A silence is the error of a request that a queue's owner did not take up.
type silence struct {
	runner string // "" if the owner is a guest
	remote bool
}

func (s *silence) Error() string {
	if s.runner == "" {
		return "another gpuqueue command has the queue open; let it finish or end it, then try again"
	}
	return fmt.Sprintf("the runner (%s) cannot be reached; run this command on its host, and check that it is not stopped", s.runner)
}

// reach puts a request to the runner or, as soon as nobody owns the queue, answers it as a guest.
func (c Client) reach(at queue.Location, lock lockFile, q request, patience time.Duration) (reply, error) {
	host, _ := os.Hostname()
	for deadline := time.Now().Add(patience); ; time.Sleep(3 * time.Millisecond) {
		var silent silence
		if card, up := lock.runner(); up {
			if a, err := call(card, q, deadline); !errors.Is(err, errNoAnswer) {
				return a, err
			}
			silent = silence{runner: card.String(), remote: card.PID != 0 && card.Host != host}
		} else if mine, err := lock.try(ownerByte); err != nil {
			return reply{}, err
		} else if mine {
			return c.visit(at, q)
		}
		// A card from another host may be the last runner's, for the moment that a new one needs to write its own.
		if silent.remote && time.Until(deadline) > 100*time.Millisecond {
			deadline = time.Now().Add(100 * time.Millisecond)
		}
		if time.Now().After(deadline) {
			return reply{}, &silent
		}
	}
}

// call puts a request to a runner. errNoAnswer means that it was not carried out.
func call(card runnerCard, q request, deadline time.Time) (a reply, err error) {
	conn, err := net.Dial("unix", card.Socket)
	if err != nil {
		return a, errNoAnswer
	}
	defer conn.Close()
	if !sameUser(conn) || conn.SetDeadline(deadline) != nil {
		return a, errNoAnswer
	}
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		return a, errNoAnswer
	}
	err = errors.Join(conn.SetDeadline(time.Now().Add(5*time.Minute)), json.NewEncoder(conn).Encode(q))
	if err == nil {
		err = json.NewDecoder(conn).Decode(&a)
	}
	switch {
	case a.Error == runnerGone || err != nil && q.Verb != "retry":
		return a, errNoAnswer // doing any other request twice is the same as doing it once
	case err != nil:
		return a, fmt.Errorf("the runner ended before it answered (%w); see `gpuqueue status` before you try again", err)
	case a.Error != "":
		return a, errors.New(a.Error)
	}
	return a, nil
}
