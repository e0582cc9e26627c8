package state

import (
	"gpuqueue/internal/board"
	"gpuqueue/internal/outcome"
)

// This file has the names of packages board and outcome that the queue's users need. They reach those packages only through it.

type (
	// A Task is one that has not ended, or just has. Its methods only read.
	Task = board.Task
	// A TaskView is one task at one moment.
	TaskView = board.TaskView
	// A State is where a task stands.
	State = board.State
	// Whereabouts say where an attempt runs.
	Whereabouts = board.Whereabouts
	// Cards is what a queue knows of its GPUs.
	Cards = board.Cards

	// An Ending is how an attempt ended, as its site tells it.
	Ending = outcome.Ending
	// An Outcome is what is made of an Ending.
	Outcome = outcome.Outcome
	// Failures pauses a queue when its tasks fail at once, one after another.
	Failures = outcome.Failures
)

// The states of a task, and GaveWay, which only an attempt has.
const (
	Waiting   = board.Waiting
	Running   = board.Running
	Invalid   = board.Invalid
	Done      = board.Done
	Failed    = board.Failed
	Lost      = board.Lost
	Skipped   = board.Skipped
	Cancelled = board.Cancelled
	Removed   = board.Removed
	GaveWay   = board.GaveWay
)

// States returns every state, unfinished ones first.
func States() []State { return board.States() }
