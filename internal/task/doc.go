// Package task holds a task, its options, and how it is launched.
//
// When a file is read, a [Reader] makes a [Task] of a command, the set-up above
// it and its [Options]. It refuses what can never run, warns of what may not work
// as hoped, and counts the GPUs that the command pins or a launcher asks for.
//
// When the task starts, [Prepare] writes its bash script. That is the user's own
// text with small edits: pins become the assigned GPUs, the flags of launchers
// change as package launcher says, and a failure in set-up, a pipe or a background
// job fails the task.
//
// In between, a task may be stored as JSON. Package queue exports a wrapper of it.
package task
