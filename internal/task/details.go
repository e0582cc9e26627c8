package task

import "encoding/json"

// Package queue exports a Task of its own, with the same public fields, and what
// it exports is for good. So that its Details stay out of sight, it embeds them
// as a Private, whose field and method are unexported. Embedding still gives
// queue.Task that method, which is how DetailsOf reaches them from any package
// of this module, and from no other.

// Private holds a task's Details inside a queue.Task.
type Private struct{ held Details }

func (p *Private) details() *Details { return &p.held }

// Exported is what a *queue.Task is to this package.
type Exported interface{ details() *Details }

// DetailsOf returns the Details of a *queue.Task, to read or to change.
func DetailsOf(t Exported) *Details { return t.details() }

// MarshalWithoutSetup writes a *queue.Task as JSON, for a store that keeps the set-up apart.
// To read it back, unmarshal it and set DetailsOf(t).Setup.
func MarshalWithoutSetup[T any, P interface {
	*T
	Exported
}](t P) ([]byte, error) {
	bare := *t
	P(&bare).details().Setup = nil
	return json.Marshal(bare)
}
