// Package document is what a task file says, apart from the files on disk that
// said it. It opens no task file: package queue reads the bytes, decides when
// they are whole, and hands them over as an append or as a save.
//
// # Entries and marks
//
// A [Document] is a list of entries: tasks, set-up lines, `wait` lines and
// comments. Every task, and every entry without tasks, has a mark (mark.go): an
// id, hashes of what it says, and the revision in which it first stood. A task is
// taken when it leaves the queue, as by starting. Its entry goes at the next
// rewrite, and its mark is remembered for long after that (taken.go).
//
// The text on disk is the entries under one comment, the stamp, which carries the
// revision (revision.go). The entries and marks are stored as keyed records
// (records.go), which the caller commits together with its own record of each start.
//
// # Appends
//
// Appended text is parsed below the set-up lines, and added at the end (append.go).
//
// # Saves
//
// A save is compared with the marks that stood in the revision it carries
// (merge.go). A line that matches a started one is passed over, a line that matches
// none is new, a mark that no line matches was deleted, and marks from later
// revisions stay. The saved marks then stand for that revision. Where it cannot be
// known whether the editor had a line, the line neither goes nor runs again.
//
// In a long file, the entries that a save has not changed are not parsed again (unchanged.go).
package document
