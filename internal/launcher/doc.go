// Package launcher knows the programs that choose GPUs and ports for a task:
// launchers such as torchrun, and containers.
//
// All that is known of each is one row of [table]. [Find] reads a command against
// it, through wrappers and variables. A [Call] then says what it needs when the
// task is read, and how it must change when the task starts.
//
// The values of variables are only a guess, so they serve to count GPUs and are
// never written into the command. Flags that are typed out are changed in the
// text. Flags that come from an expansion are changed when the task runs, by a
// bash function that sees the real arguments.
package launcher
