// Package command is what a command and a queue's owner say to each other through dispatch.Client.Ask.
//
// Both go as JSON, and the owner may be an older build, which passes over fields that it does not
// know but refuses a verb. So whatever must not be passed over has a verb of its own.
package command

import (
	"time"

	"gpuqueue/internal/inforce"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/limiting"
)

// A Verb names what the owner is to do.
type Verb string

// BumpNow is `bump --now`.
const BumpNow Verb = "bump-now"

// OnlyLooks reports whether a verb leaves the queue as it is.
func (v Verb) OnlyLooks() bool {
	return v == "status" || v == "attempts" || v == "names" || v == Adding || v == ShowLimit || v.Describes()
}

// Arguments are what a verb needs beside its tasks.
type Arguments struct {
	Adding  AddingQuestion `json:",omitzero"`
	Options []inforce.Word `json:",omitempty"`
	Limit   LimitWish      `json:",omitzero"`
	Until   time.Time      `json:",omitzero"`
}

// An Answer is what a verb gives back beside the tasks that it has changed.
type Answer struct {
	Adding  AddingAnswer           `json:",omitzero"`
	Files   map[int64]ledger.Files `json:",omitempty"` // of each task that has any
	Details *Details               `json:",omitempty"`
	Limit   limiting.Limit         `json:",omitzero"`
}
