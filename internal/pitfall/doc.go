// Package pitfall finds what is valid bash, and yet goes wrong in a task file.
//
// Most such lines come from a script or from notes: they count on the line above
// having run in the same shell ([InOrder]), are no command at all ([Heading]), hide
// a sweep in one task ([Multirun]), or write the same file as another ([Outputs]).
// Only [ScriptLine] can make a task invalid. All else is a warning, and changes neither a task nor its identity.
// A false alarm teaches users to pass over warnings, so doubt means silence.
package pitfall
