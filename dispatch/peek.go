package dispatch

import (
	"errors"
	"slices"
	"time"

	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/reason"
	"gpuqueue/internal/site"
	"gpuqueue/internal/state"
	"gpuqueue/queue"
)

// This file has the ways to look at a queue without owning it. None of them writes.

// peek shows what was last committed to a queue whose owner is out of reach.
func (c Client) peek(at control.Queue, q request, owner *control.Unreached) (a reply, err error) {
	e, err := c.open(at, state.Config{Ledger: ledger.Options{ReadOnly: true}, File: queue.Config{Guest: true}})
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	if err := e.queue.Refresh(time.Now()); err != nil {
		return a, err
	}
	for _, t := range e.queue.UnderWay() {
		e.queue.Adopt(t, site.SeenFromAfar(t.Stored()))
	}

	a, err = e.answer(q, state.Look{Unattended: reason.RunnerUnreached{Why: owner.Error()}})
	if owner.Runner != nil {
		a.Status.Runner = owner.Runner.String() + ", which has not answered"
	}
	a.Status.Reading = !owner.Deaf() // an owner that has not answered may not have read all of the file
	return a, err
}

// lookAtColleagues shows another account's file, which has no state, as a new queue would read it.
func (c Client) lookAtColleagues(at control.Queue, q request) (a reply, err error) {
	e, err := c.open(at, state.Config{Ledger: ledger.Options{InMemory: true}, File: queue.Config{Keep: true, Trust: true}})
	if err != nil {
		return a, err
	}
	defer func() { err = errors.Join(err, e.close()) }()

	if err := e.queue.ReadUntilStill(); err != nil {
		return a, err
	}
	return e.answer(q, state.Look{Unattended: reason.NoRunner{Command: at.Command("--trust-file")}})
}

// storedNames returns the names in a queue's file and ledger. What cannot be read offers none.
func storedNames(at control.Queue) []string {
	var found []string
	if stored, err := ledger.Open(state.LedgerPath(at.Location), ledger.Options{ReadOnly: true, Untouched: true}); err == nil {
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
