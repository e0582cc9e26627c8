// Package snapshot tells which code a task runs, and stores it.
package snapshot
