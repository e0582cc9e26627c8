// Package queue reads a task file, follows it while people append to it and
// edit it, and takes entries out without losing or repeating any.
//
// What the text means is the work of internal/taskfile, and how a [Task] is
// launched that of internal/task, which also documents the fields of [Options],
// [Launch] and [Program].
//
// # The parts
//
// A [File] ties three things together:
//
//   - The document (internal/document) is what the file says: its entries, the
//     identity of each task, and the merge of a save. It is stored as a [Checkpoint],
//     which the caller commits together with its own record of each start.
//   - The copies (copies.go) are the files on disk that stand or have stood at the
//     path. Each is a source of text, and is read from the offset reached.
//   - The reader (read.go) looks at the sources, decides what is whole, and brings
//     that into the document.
//
// # Appends
//
// `>>` takes no lock, so a writer may hold a file that has been replaced. Each
// file that has stood at the path is therefore linked into the state directory
// and read there until no writer can hold it. A file counts as appended to while
// the bytes already read are unchanged (look.go). A line that its writer may not
// have finished waits (append.go).
//
// # Saves
//
// Any other change is a save. Once it has come to rest (save.go), the document
// compares it with the revision that it carries, so that started lines do not run
// again and lines appended meanwhile stay. Sources are applied oldest first, since
// a save may repeat their text.
//
// New lines at the end of a save may have been appended to it. They count as
// appended, and so outlast the editor's next save, unless the kernel has reported
// that only one program wrote the file (writes.go).
//
// # A rewrite
//
// [File.Draft] numbers a new revision, [Draft.Write] syncs it to disk, and
// [File.Replace] has the checkpoint committed (rewrite.go) and only then swaps the
// files (swap.go). So whichever file a crash leaves at the path, the checkpoint
// knows how much of it has been read (recover.go).
package queue
