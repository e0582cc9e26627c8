// Package plan decides which tasks start now, on which GPUs, and why the others wait.
//
// It takes values and returns values. It does no I/O, reads no clock and changes nothing that
// it is given, so the runner, status, the simulations in the tests and the trace replay all use it
// as it is. docs/scheduling.md gives the rules as users see them.
//
// [OnMachine] goes through these steps:
//
//  1. Decide who gives way (giveway.go), by taking the next three steps without them (tenant.go, forecast.go).
//  2. Start the light tasks (draft.go), and make way for the waiters who are ahead in line (line.go, turns.go).
//  3. Offer the GPUs to each candidate in order (machine.go). One that fits gets the best set of
//     its pool (pool.go, choose.go). One that does not may get a reservation (reserve.go).
//  4. Offer what is still idle to the preemptible tasks that the cap holds back (borrow.go).
//  5. Give the reasons (explain.go), and work out the caller's own place in line (turns.go).
//
// [OnCluster] applies the order, the cap and reservations where another scheduler picks the GPUs.
// [Impossible] finds the tasks that can never run.
//
// # Vocabulary
//
// Tasks:
//
//   - The caller is the runner or the `gpuqueue run` that plans. The user is whoever runs it.
//   - A candidate is a waiting task of the caller's, and an occupant is a running one.
//   - A light task needs no GPU.
//   - A task passes an earlier one when it starts while that one waits.
//   - A candidate is at the front when it is the first to wait for some of its GPUs.
//   - It is overdue once it has been at the front for the user's patience.
//   - It is urgent if it was bumped, is a `gpuqueue run`, or has a higher priority than the task that would pass it.
//   - An expectation is how long something should take. It is certain if a time limit enforces it, and else a guess.
//   - Tasks of one kind differ only in numbers, and are expected to take about as long.
//
// GPUs:
//
//   - A claim says that a task of some gpuqueue is on a GPU. Outside work is whatever runs without one.
//   - A GPU is attainable if it will be idle once its claims have ended: no outside work blocks it.
//   - A task joins a GPU when it starts beside other work.
//   - A task packs if it has vram=auto, and then joins only others that pack (packing.go).
//   - The cap is --max-per-user. A user holds the GPUs that they claim or work on.
//   - A pool is the GPUs that suit a task by size and device, whatever is on them now.
//   - A demand is what a task asks of its pool: how many GPUs, how much memory, and the budgets that bind it.
//   - A reservation keeps GPUs for a task or a waiter that cannot start yet. Its rule says who may pass.
//   - A budget is a number of GPUs that may still be taken, under the cap, --leave-free or a reservation.
//
// Giving way:
//
//   - A tenant is a running task that could be taken away. A forecast is the plan for a machine without some.
//   - Room is coming for whoever starts once the tasks that are being stopped have ended.
//   - A loan is the terms on which a preemptible task starts under --borrow. It is borrowed while it is beyond the cap.
//   - The ceiling is a cap that borrowing may not pass.
//   - A debt says which waiters an attempt has passed, and whether it has borrowed.
//   - A waiter recalls the borrowed GPUs that it would use.
//
// Turns:
//
//   - The line is all who wait for the machine's GPUs, and a waiter is one of them other than the caller.
//   - A place is what one of them posts for the others to see: since when it waits, and for which GPUs.
//   - A mark is an entry among a place's GPUs that says something else.
//   - The caller yields to a waiter who is ahead, and stands back for a big task that has waited too long.
package plan
