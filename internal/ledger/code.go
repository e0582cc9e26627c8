package ledger

import (
	"encoding/json"
	"time"
)

// A Source says which code an attempt ran. It is all empty outside a git repository.
type Source struct {
	Commit string `json:"commit,omitempty"`
	Code   string `json:"code,omitempty"`  // an id of the code's content; "" where that is not known for sure
	Dirty  bool   `json:"dirty,omitempty"` // Code differs from Commit
}

// A Snapshot is the stored code that a task runs on every attempt.
type Snapshot struct {
	Source
	Root     string    `json:"root"`            // of its project, physical
	Named    string    `json:"named,omitempty"` // the same as the user names it, if that is through a symlink
	Dir      string    `json:"dir"`             // the task's directory, for which the project was found
	Branch   string    `json:"branch,omitempty"`
	Taken    time.Time `json:"taken"`
	Warnings []string  `json:"warnings,omitempty"`
}

// A lateSource is the source of an attempt that may have ended before it was known.
type lateSource struct {
	task   int64
	number int
	token  string
	source Source
}

// SetSource gives an attempt its source: in its task, if it is still the last there, and in the history, if it has ended.
func (b *Batch) SetSource(task int64, number int, token string, source Source) {
	b.sources = append(b.sources, lateSource{task: task, number: number, token: token, source: source})
}

// writeSources follows the batch's tasks and attempts, which it changes.
func writeSources(l *Ledger, sources []lateSource) error {
	for _, s := range sources {
		patch, _ := json.Marshal(s.source) // plain values always encode
		err := l.exec(`UPDATE tasks SET details = CAST(json_patch(CAST(details AS TEXT), ?) AS BLOB)
			WHERE id = ? AND json_extract(CAST(details AS TEXT), '$.token') = ?`, string(patch), s.task, s.token)
		if err != nil {
			return err
		}
		err = l.exec("UPDATE attempts SET facts = CAST(json_patch(CAST(facts AS TEXT), ?) AS BLOB) WHERE task = ? AND number = ?", string(patch), s.task, s.number)
		if err != nil {
			return err
		}
	}
	return nil
}
