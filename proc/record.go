package proc

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"gpuqueue/internal/terms"
)

const (
	recordVersion = 1
	recordSize    = 1024
	stopOffset    = recordSize - 1 // JSON and padding come before
	stopByte      = '!'

	// The first release reads and writes no further. What follows may be missing.
	lapsedOffset = recordSize // stopByte here says that the supervisor asked for the stop, since the lease ran out
	termsOffset  = recordSize + 1
	fileSize     = termsOffset + terms.Size
)

// A record is what is known of an attempt, on disk and in a supervisor's messages.
type record struct {
	Version int `json:"version"`
	Status
	Supervisor identity      `json:"supervisor,omitzero"`
	Grace      time.Duration `json:"grace,omitempty"`
	Lingers    bool          `json:"lingers,omitempty"` // the supervisor stays, for leftovers or to save the result
	Asks       bool          `json:"asks,omitempty"`    // only in a message: the supervisor is late, and waits to be confirmed
	Heeds      bool          `json:"heeds,omitempty"`   // the supervisor reads the terms

	stopped bool         // the byte at stopOffset is set
	lapsed  bool         // and so is that at lapsedOffset
	terms   *terms.Terms // nil until they are amended
}

var (
	errDamaged = errors.New("its record is damaged")
	errNewer   = errors.New("its record was written by a newer gpuqueue; upgrade this one")
	padding    = bytes.Repeat([]byte{' '}, fileSize)
)

// encode returns at most stopOffset bytes. A long reason loses its middle, since its cause comes last.
func (r record) encode() []byte {
	r.Version = recordVersion
	for {
		data, _ := json.Marshal(r) // every field can be marshalled
		if len(data) <= stopOffset {
			return data
		}
		keep := len(r.Reason) / 3
		r.Reason = r.Reason[:keep] + "..." + r.Reason[len(r.Reason)-keep:]
	}
}

func decodeRecord(data []byte) (record, error) {
	var r record
	err := json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return record{}, errNewer
	}
	switch r.Phase {
	case Pending, Running, Exited, Failed, Cancelled:
		lacksExitCode := r.Phase == Exited && r.ExitCode == nil
		if err == nil && r.Version > 0 && !lacksExitCode {
			return r, nil
		}
	}
	return record{}, errDamaged
}

// padded fills size bytes, so that nothing of an earlier record stays.
func (r record) padded(size int) []byte {
	data := r.encode()
	return append(data, padding[len(data):size]...)
}

// statusFromRecord applies the table in the package's comment. What cannot be read for now counts as running.
func statusFromRecord(r record, err error, held bool) Status {
	switch {
	case !held && (errors.Is(err, errDamaged) || errors.Is(err, errNewer)):
		return Status{Phase: Lost, Reason: err.Error()}
	case err != nil:
		return Status{Phase: Running, Reason: err.Error()}
	case held || r.Phase.final():
		return r.Status
	case r.lapsed:
		return Status{Phase: Cancelled, Reason: runnerGone, Began: r.Began}
	case r.stopped:
		return Status{Phase: Cancelled, Began: r.Began}
	case r.Phase == Pending:
		return Status{Phase: Unbegun}
	}
	return Status{Phase: Lost, Reason: "its supervisor was killed, so nobody saw how it ended", Began: r.Began}
}
