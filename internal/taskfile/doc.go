// Package taskfile reads the text of a task file, and writes an entry for one.
//
// [ParseText] reads bash statements and `#gq each` loops; [ParseYAML] reads lists
// and matrices. Both cut the text into [Chunk] values that, joined, are exactly
// the input, so that the live file can take one out and leave every other byte.
// A fault in one entry makes that entry invalid and, where possible, costs no other.
//
// A task's identity is made of its Command, its set-up, its Variant and its
// chunk's text. Checkpoints store hashes of these, so for a given file none of
// them may change by a byte: a started line would look new, and run again.
// Where the reading has to change, the old one must still be recognised: see
// task.Setup.WasTask, and readLoop.
package taskfile
