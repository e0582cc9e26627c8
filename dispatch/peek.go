package dispatch

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/queue"
)

// This file has the ways to look at a queue without owning it. None of them writes.

// peek shows what was last committed to a queue whose owner is out of reach.
func (c Client) peek(at control.Queue, q request, owner *control.Unreached) (a reply, err error) {
	e, err := c.open(at, nil, ledger.Options{ReadOnly: true})
	defer func() { err = errors.Join(err, e.close()) }()
	if err != nil {
		return a, err
	}

	e.unattended = owner.Error()
	e.newest = e.file.NextID() - 1
	if err := e.rebuild(time.Now()); err != nil {
		return a, err
	}
	for _, t := range e.board.running {
		if !t.row.Cluster && t.row.Host != e.host {
			t.running.elsewhere = "runs on " + t.row.Host
		}
	}

	a, err = e.answer(q, nil)
	if owner.Runner != nil {
		a.Status.Runner = owner.Runner.String()
	}
	a.Status.Reading = !owner.Deaf() // an owner that has not answered may not have read all of the file
	return a, err
}

// lookAtColleagues shows another account's file, which has no state, as a new queue would read it.
func (c Client) lookAtColleagues(at control.Queue, q request) (a reply, err error) {
	e := &engine{at: at, shown: c.File, log: zerolog.Nop(), guest: true, unattended: noRunner}
	defer func() { err = errors.Join(err, e.close()) }()

	if err := e.openLedger(ledger.Options{InMemory: true}); err != nil {
		return a, err
	}
	dir, _ := os.Getwd() // without one, relative paths are reported as missing
	if err := e.load(queue.Config{Dir: dir, Keep: true, Trust: true}); err != nil {
		return a, err
	}
	if err := e.readUntilStill(); err != nil {
		return a, err
	}
	return e.answer(q, nil)
}

// storedNames returns the names in a queue's file and ledger. What cannot be read offers none.
func storedNames(at control.Queue) []string {
	var found []string
	if stored, err := ledger.Open(ledgerPath(at), ledger.Options{ReadOnly: true, Untouched: true}); err == nil {
		found, _ = stored.Names()
		stored.Close()
	}
	waiting, _, _ := queue.Check(at.Path, queue.Config{Split: true})
	for _, def := range waiting {
		if def.Name != "" {
			found = append(found, def.Name)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}
