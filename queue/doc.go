// Package queue reads a task file, follows it while people append to it and
// edit it, and takes entries out without losing or repeating any.
//
// What the text means is the work of internal/taskfile, and how a [Task] is
// launched that of internal/task, which also documents the fields of [Options],
// [Launch] and [Program].
//
// # The model
//
// A [File] keeps the file's text as a list of entries. Every task, and every
// other piece of text, has a mark: an id, a hash of what it says, and the
// revision in which it first stood. What is on disk is a rendering of that list
// under one comment, which carries the revision. The list is stored as a
// [Checkpoint] of keyed records, which the caller commits together with its own
// record of each start.
//
// # Appends
//
// `>>` takes no lock, so a writer may hold a file that has been replaced. Each
// file that has stood at the path is therefore linked into the state directory
// and read there, from the offset reached, until no writer can hold it.
//
// # Saves
//
// Any other change is a save. It is compared with the marks that stood in the
// revision it carries: a line that matches a started one is passed over, a line
// that matches none is new, a mark that no line matches was deleted, and marks
// from later revisions stay. The saved marks then stand for that revision. Where
// it cannot be known whether the editor had a line, the line neither goes nor
// runs again. Sources are taken oldest first, since a save may repeat their text.
//
// New lines at the end of a save may have been appended to it. They count as
// appended, and so outlast the editor's next save, unless the kernel has reported
// that only one program wrote the file.
//
// # A rewrite
//
// [File.Draft] numbers a new revision, [Draft.Write] syncs it to disk, and
// [File.Replace] has the checkpoint committed and only then swaps the files. So
// whichever file a crash leaves at the path, the checkpoint knows how much of it
// has been read.
package queue
