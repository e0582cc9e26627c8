// Package snapshot tells which code a task runs, and stores it.
//
// A project's code is its tracked files, and the small untracked, unignored ones that were
// there when the task was first read (listing.go, arrivals.go). Its id is a hash of their
// paths, modes and bytes as they lie on disk, so no setting or filter of git's changes it.
//
// Nothing is read on the way to a start. A [Reading] is taken afterwards, and answers for every
// attempt that started after the last change to any of its files (reading.go). So one reading
// serves a burst of tasks, and an attempt whose code has changed since gets no id.
//
// All that is kept lies in code/ in the state directory, and needs nothing of the user's repository:
//
//	diffs/COMMIT-CODE.patch.gz  the difference from a commit (diff.go)
//	stored/CODE/                a snapshot: a bare repository with one commit (store.go)
//	untracked/HASH.json         since which task each untracked file of a project counts
//
// Every function here may block on a file system, so none is for the runner's loop.
package snapshot
