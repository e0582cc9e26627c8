// Package state is a queue's tasks: where each stands, what it waits for, and the ways in which that changes.
//
// A [Queue] joins three things. The live file has the tasks that have never
// left it. The ledger has all others (store.go). The board has, in memory, those
// of both that have not ended, in the order in which they would start (package board).
// The board can be laid out afresh at any time from the other two, with the same
// outcome as after a restart (layout.go).
//
// A task changes its state only through the transitions in transitions.go:
//
//	waiting --Begin--> running --end-----> done, failed, cancelled or lost
//	waiting <--Undo--- running             the start could not be committed
//	waiting <-requeue- running             it has retries left or a free rerun, or never began
//	waiting <-requeue- running             it was stopped after GiveWay, and returns to its place
//	waiting --end------------------------> failed, cancelled, skipped or removed
//	waiting <--revive--------------------- any end, by `gpuqueue retry`
//
// Package outcome decides which of these follows an attempt.
// An invalid task is a waiting one with a problem. A transition changes memory
// only; [Queue.Commit] makes all since the last one durable together.
//
// The package starts and stops nothing, and words nothing for the log: it tells a
// [Listener]. Readers get a [Snapshot], which no later change affects. One goroutine
// at a time may use a Queue.
package state
