// Package workcopy gives an attempt a working copy of a snapshot, and carries what it writes back to the project.
//
// The runner names the snapshot in an [Order], which travels in the attempt's environment.
// The supervisor does the rest, so no runner need be alive:
//
//  1. It stores the order in the state directory, so that the copy can be found again.
//  2. It builds the copy under another name (build.go), stores a manifest of what it
//     has put there, and renames the copy. Only then may the task begin, with its
//     paths turned toward the copy (redirect.go).
//  3. When the task's processes have gone, it moves each file that is not as the
//     manifest says into the project (collect.go), and only then saves the result.
//  4. It removes the copy, and last of all the order.
//
// Each output is moved by one rename, so it is always in the copy or in the project, and
// step 3 can be repeated at any time. The queue's owner does that with [Finish] if the
// supervisor was killed. Nothing is removed unless step 3 has met no error.
//
// A copy lies in the project's .git, which is on the same file system, and which neither
// `git status` nor `git clean` looks into:
//
//	.git/gpuqueue/TOKEN/tree/PATH/OF/THE/PROJECT/
//
// The directories above the project are there too, with links to all else that they hold, so that ../data is found.
package workcopy
