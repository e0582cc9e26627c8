package dispatch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"gpuqueue/internal/command"
	"gpuqueue/internal/control"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/state"
)

// A reply is the answer to a request, as it is sent in JSON.
type reply struct {
	control.Outcome
	Status    Status
	Files     map[int64]ledger.Files `json:",omitempty"` // of the running tasks in Status
	Result    Result
	Attempts  []Attempt
	Names     []string
	Rewritten bool
	Answer    command.Answer `json:",omitzero"`

	sketch *state.Sketch // has the tasks of Status and their Files, until finish or Encode makes them; nil for another reply
}

// finish completes a reply that stays in this process.
func (a *reply) finish() {
	if a.sketch == nil {
		return
	}
	a.Status.Tasks = statusesOf(a.sketch.Finish().Tasks)
	a.Files = a.sketch.RunningFiles()
	a.sketch = nil
}

// Encode writes the JSON of the finished reply, and makes each task only as it is written.
// All tasks of a long queue at once would take so much fresh memory that starts would stall.
func (a *reply) Encode(to io.Writer) error {
	if a.sketch == nil {
		return json.NewEncoder(to).Encode(a)
	}
	a.Files = a.sketch.RunningFiles()
	frame, err := json.Marshal(a)
	if err != nil {
		return err
	}
	// The first such text is that of Status: within a string its quotes would be escaped.
	before, after, _ := bytes.Cut(frame, []byte(`"Tasks":null`))

	w := bufio.NewWriterSize(to, 64<<10) // it keeps its first error
	fmt.Fprintf(w, `%s"Tasks":[`, before)
	encoder := json.NewEncoder(w)
	words := wording{}
	separator := ""
	for view := range a.sketch.Views() {
		fmt.Fprint(w, separator)
		separator = ","
		if err := encoder.Encode(statusWith(view, words.of(view.Reason))); err != nil {
			return err
		}
	}
	fmt.Fprintf(w, "]%s\n", after)
	return w.Flush()
}
