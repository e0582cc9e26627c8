// Package dispatch decides which tasks start where, and carries that out.
//
// [Plan] is the decision: a pure function from tasks, GPUs and limits to starts
// and reasons. A [Runner] is the loop around it. One goroutine owns all state,
// and wakes on an append, a task's end or a command, and on a timer only while
// something runs or waits.
//
// A start takes these steps, in an order that makes a crash at any of them safe:
//
//  1. Claim the GPUs, and make room for the result. A crash frees both.
//  2. Commit the start and the file's checkpoint in one transaction.
//  3. Hand the job to the [Backend]. After a crash here the backend tells the
//     next runner whether it began; if not, the task waits again.
//  4. Rewrite the file, later and in the background.
//
// Only the board of unfinished tasks is in memory. It can be rebuilt at any time
// from the file and the ledger, with the same outcome as after a restart.
//
// Whoever holds the lock in the state directory owns the queue. A [Client] asks
// the runner over a socket; with no runner up it takes the lock for a moment and
// runs the same code as a guest, which starts nothing. So no command can race
// the runner for a line.
package dispatch
