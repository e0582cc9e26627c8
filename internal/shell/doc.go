// Package shell reads and writes bash. It never runs any.
//
//   - [Scan] finds where a statement ends, also in text that is not valid.
//   - [Parse] gives a statement's syntax tree, within limits of size and depth.
//   - [Apply] makes small edits to code, so that all else reaches bash as typed.
//   - [Word] quotes a value, and a [Template] fills values into code.
//   - A [Scope] follows set-up, to tell the variables and directory that it leaves.
//     Loops, GPU counts, batch scripts and warnings all ask this one evaluator.
package shell
