// Package reason says why a task is in its state, as data.
//
// Each reason is a type that holds the facts. Its Code is for programs, and its
// String is the one place where it is put into words. Nothing parses those words.
//
// To add a reason, declare its code and its type side by side, in the file for its subject.
// A code is printed for scripts to read, so it is never changed or given another meaning.
package reason

import "gpuqueue/internal/idmap"

// A Code names a kind of reason, in a few snake_case words.
type Code string

// A Reason is a code with facts. Nil stands for no reason.
//
// Reasons can be compared and used as keys: a type that holds a slice is a Reason as a pointer only.
// Many tasks may share one Reason, so none is changed once it is made.
type Reason interface {
	Code() Code
	String() string
}

// Text puts a reason into words, and nil into "".
func Text(r Reason) string {
	if r == nil {
		return ""
	}
	return r.String()
}

// CodeOf returns a reason's code, and "" for nil.
func CodeOf(r Reason) Code {
	if r == nil {
		return ""
	}
	return r.Code()
}

// ByID holds the reasons of tasks, by id.
type ByID = idmap.Map[Reason]
