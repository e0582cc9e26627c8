// Package board holds a queue's unfinished tasks in memory, in the order in which they would start.
//
// A [Board] is laid out from the file's tasks and from those that have left it (layout.go). It knows
// what each waits for: the tasks above a `wait`, the gates of its `after` (gate.go, ended.go),
// a fault of the machine (hitch.go), or a card that is set aside (cards.go). From that it keeps
// the two lists that the planner is offered (order.go).
//
// The board does no I/O and ends no task. It asks a [Judge] for options and problems, and a [Ledger] for
// tasks that have ended. Package state is its one user, and makes every change of a task's state. The methods
// of a [Task] only read, so one may be handed to anybody; what changes one is in change.go.
package board
