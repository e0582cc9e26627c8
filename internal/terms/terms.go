// Package terms is what a queue's owner may change about an attempt while it runs.
//
// The terms lie behind the attempt's record, where only the owner writes. A supervisor
// reads them when it is woken, and every second. So they hold with no runner alive,
// and can be changed from any host that shares the directory.
package terms

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"
)

const (
	version = 1

	// Size is the room that the terms take.
	Size = 256

	// RenewEvery is how often a runner renews the lease of an attempt on borrowed GPUs.
	RenewEvery = 5 * time.Second
	// Lease is a minute, counted from when the next renewal was due.
	Lease = time.Minute + RenewEvery
)

// ErrUnheeded means that a supervisor knows nothing of terms.
var ErrUnheeded = errors.New("it was started by an earlier gpuqueue, whose supervisor cannot be told")

// Terms are those of one attempt.
type Terms struct {
	Limit    time.Duration `json:"limit,omitempty"`     // how long it may run, from its start; 0 for ever
	Signal   string        `json:"signal,omitempty"`    // what tells it to save and end, such as USR1; "" for TERM
	GivesWay bool          `json:"gives_way,omitempty"` // a request to stop is one to save and end, and no cancel

	// With a Lease, the attempt gives way by itself once Renewed has not changed for that long.
	// The supervisor keeps that time, so no two clocks are compared.
	Lease   time.Duration `json:"lease,omitempty"`
	Renewed int64         `json:"renewed,omitempty"`
}

type stored struct {
	Version int `json:"version"`
	Terms
}

// Encode returns Size bytes, so that nothing of earlier terms stays.
func (t Terms) Encode() []byte {
	data, _ := json.Marshal(stored{version, t}) // plain values always encode
	return append(data, bytes.Repeat([]byte{' '}, Size-len(data))...)
}

// Decode returns nil if there are no terms, or none that this build can read.
func Decode(data []byte) *Terms {
	var s stored
	if !bytes.HasPrefix(data, []byte("{")) || json.Unmarshal(data, &s) != nil || s.Version != version {
		return nil
	}
	return &s.Terms
}

// SavesFirst reports whether an attempt that is stopped after running this long gets its signal. One that is cancelled does not.
func (t Terms) SavesFirst(ranFor time.Duration) bool {
	return t.GivesWay || t.Limit > 0 && ranFor >= t.Limit
}
