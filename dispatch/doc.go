// Package dispatch is the runner's loop, and the commands that reach it.
//
// A [Runner] owns one queue. One goroutine runs its loop (loop.go), and wakes on an append,
// a task's end or a command, and on a timer only while something runs or waits. Each step reads
// the file, collects the ends of attempts, asks the planner, and starts what that has chosen.
//
// A start takes these steps (start.go), in an order that makes a crash at any of them safe:
//
//  1. Claim the GPUs, and make room for the result. A crash frees both.
//  2. Commit the start and the file's checkpoint in one transaction.
//  3. Hand the job to the site. After a crash here the site tells the
//     next runner whether it began; if not, the task waits again.
//  4. Rewrite the file, later and in the background (rewrite.go).
//
// A site is this machine or a [Cluster], and only site.go, which opens it, knows which.
//
// A [Client] asks the runner, from any host. With no runner up it owns the queue for a moment
// as a guest, which carries out the same commands (commands.go) and starts nothing (guest.go).
// So no command can race the runner for a line.
//
// [Plan] and [Acquire] offer the planner to programs that have no queue.
package dispatch
