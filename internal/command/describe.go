package command

import (
	"encoding/json"

	"gpuqueue/internal/ledger"
)

// The verbs that tell more of the chosen tasks than a status does. Their caller reads the logs, so that no owner waits for a disk.
const (
	Results Verb = "results" // answers with Files
	Show    Verb = "show"    // answers with Details too, if one task is chosen
)

// Describes reports whether v is one of those two.
func (v Verb) Describes() bool { return v == Results || v == Show }

// Details are what a queue knows of one task beside its status.
type Details struct {
	Definition json.RawMessage // a stored task.Task, with its options in force
	Stored     ledger.Details  // zero while it is only in the file
	History    []ledger.Attempt
}
