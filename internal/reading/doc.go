// Package reading finds metrics, progress and the cause of a failure in what a task printed. It does no I/O.
//
// A Reader cuts the bytes into lines, and a line into tokens. A progress bar is taken out first (bar.go).
// In the rest it looks for counters, such as "epoch 3/10", and for pairs of a name and a number (pairs.go,
// tables.go). Most pairs in a log are settings or source code. Which are metrics is decided by the words of the
// name (words.go), by the rest of the line, and by the lines above (judge.go). In doubt a number is left out.
//
// All that a Reader keeps is bounded, and does not depend on how the bytes were cut into writes.
// Its fields, and theirs, are exported only so that it can be stored.
package reading

// Version rises with any change of the rules or of a Reader's fields, since a stored Reader is then of no use.
const Version = 5

// AttemptRule starts the line that parts two attempts in a log.
const AttemptRule = "--- gpuqueue: attempt "
