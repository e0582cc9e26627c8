package ledger

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"strings"
	"time"
)

// A Task is a task that has left the file: it runs, has ended, or waits for another attempt.
type Task struct {
	ID      int64
	Run     int64 // the run in which it last changed
	State   string
	Name    string
	Batch   int64
	Command string
	Started time.Time
	Ended   time.Time
	Cause   int64 // the task whose failure made this one skipped
	Details
	Spec []byte // all that is needed to run it again; loaded only on request
}

// Details are the parts of a task that no query selects by.
type Details struct {
	Line     int    `json:"line,omitempty"`
	Reason   string `json:"reason,omitempty"`
	WantGPUs int    `json:"want_gpus,omitempty"`
	GPUs     []int  `json:"gpus,omitempty"`
	Count    int    `json:"count,omitempty"` // of GPUs held, which a cluster may not name
	ExitCode *int   `json:"exit_code,omitempty"`
	Attempts int    `json:"attempts,omitempty"`
	Failures int    `json:"failures,omitempty"` // attempts counted against retries
	Dir      string `json:"dir,omitempty"`
	Log      string `json:"log,omitempty"`
	ErrLog   string `json:"err_log,omitempty"`
	OwnLog   bool   `json:"own_log,omitempty"` // gpuqueue chose the log's name, and may delete it
	PeakVRAM int64  `json:"peak_vram,omitempty"`
	Commit   string `json:"commit,omitempty"`
	Alone    bool   `json:"alone,omitempty"` // it ran out of memory on a shared GPU

	// The attempt under way.
	Token     string   `json:"token,omitempty"`
	Host      string   `json:"host,omitempty"`
	Boot      string   `json:"boot,omitempty"`
	Cluster   bool     `json:"cluster,omitempty"`
	UUIDs     []string `json:"uuids,omitempty"`
	Port      int      `json:"port,omitempty"`
	Shared    bool     `json:"shared,omitempty"` // other work has been on its GPU
	Cancelled bool     `json:"cancelled,omitempty"`
}

// An Attempt is one finished run of a task.
type Attempt struct {
	Task    int64
	Number  int
	State   string
	GPUs    []int
	Count   int
	Started time.Time
	Ended   time.Time
}

// A Query selects tasks. Its zero fields select everything.
type Query struct {
	FromID, ToID int64
	Name         string
	LastBatch    bool // with Name: only the last batch under it in the given States
	States       []string
	Run          int64
	Cause        int64
	Contains     string // part of the command
	EndedSince   time.Time
	EndedBefore  time.Time
	Latest       int // only so many, those that ended last, newest first
	WithSpec     bool
}

func (q Query) where() (string, []any) {
	terms, args := []string{"1"}, []any{}
	add := func(wanted bool, term string, values ...any) {
		if wanted {
			terms, args = append(terms, term), append(args, values...)
		}
	}
	states := make([]any, len(q.States))
	for i, s := range q.States {
		states[i] = s
	}
	// An id or a name narrows the search more than a state; the plus keeps SQLite off the index of states.
	inStates := "state IN (" + strings.TrimSuffix(strings.Repeat("?,", len(states)), ",") + ")"
	if q.ToID != 0 || q.Name != "" {
		inStates = "+" + inStates
	}
	add(q.ToID != 0, "id BETWEEN ? AND ?", q.FromID, q.ToID)
	add(q.Name != "", "name = ? AND name != ''", q.Name)
	add(q.LastBatch, "batch = (SELECT batch FROM tasks WHERE name = ? AND name != '' AND "+inStates+" ORDER BY batch DESC LIMIT 1)",
		append([]any{q.Name}, states...)...)
	add(len(states) > 0, inStates, states...)
	add(q.Run != 0, "run = ?", q.Run)
	add(q.Cause != 0, "cause = ?", q.Cause)
	add(q.Contains != "", "instr(command, ?) > 0", q.Contains)
	add(!q.EndedSince.IsZero(), "ended >= ?", nanos(q.EndedSince))
	add(!q.EndedBefore.IsZero(), "ended < ?", nanos(q.EndedBefore))
	return strings.Join(terms, " AND "), args
}

// Tasks returns the tasks that q selects, by id unless it asks for the latest.
func (l *Ledger) Tasks(q Query) ([]*Task, error) {
	where, args := q.where()
	spec, order := "NULL", "+id"
	if q.WithSpec {
		spec = "spec"
	}
	if q.Latest > 0 {
		order, args = "ended DESC LIMIT ?", append(args, q.Latest)
	}
	var tasks []*Task
	err := l.each("SELECT id, run, state, name, batch, command, started, ended, cause, details, "+spec+
		" FROM tasks WHERE "+where+" ORDER BY "+order, args, func(rows *sql.Rows) error {
		var t Task
		var started, ended int64
		var details sql.RawBytes
		err := rows.Scan(&t.ID, &t.Run, &t.State, &t.Name, &t.Batch, &t.Command, &started, &ended, &t.Cause, &details, &t.Spec)
		if err == nil {
			err = json.Unmarshal(details, &t.Details)
		}
		if err != nil {
			return fmt.Errorf("%w (task %d: %w)", ErrDamaged, t.ID, err)
		}
		t.Started, t.Ended = fromNanos(started), fromNanos(ended)
		tasks = append(tasks, &t)
		return nil
	})
	return tasks, err
}

// Names returns the names of up to a thousand tasks, for completion and suggestions.
func (l *Ledger) Names() ([]string, error) {
	var names []string
	err := l.each("SELECT DISTINCT name FROM tasks WHERE name != '' LIMIT 1000", nil, func(rows *sql.Rows) error {
		names = append(names, "")
		return rows.Scan(&names[len(names)-1])
	})
	return names, err
}

// Attempts returns every finished attempt, by task and number.
func (l *Ledger) Attempts() ([]Attempt, error) {
	var attempts []Attempt
	err := l.each("SELECT task, number, state, gpus, count, started, ended FROM attempts ORDER BY task, number", nil, func(rows *sql.Rows) error {
		var a Attempt
		var started, ended int64
		var gpus sql.RawBytes
		if err := rows.Scan(&a.Task, &a.Number, &a.State, &gpus, &a.Count, &started, &ended); err != nil {
			return err
		}
		a.Started, a.Ended = fromNanos(started), fromNanos(ended)
		err := json.Unmarshal(gpus, &a.GPUs)
		attempts = append(attempts, a)
		return err
	})
	return attempts, err
}

// Compact gives the room of deleted tasks back to the file system.
func (l *Ledger) Compact() error {
	_, err := l.db.Exec("VACUUM")
	return classify(err)
}

func nanos(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func fromNanos(n int64) time.Time {
	if n == 0 {
		return time.Time{}
	}
	return time.Unix(0, n)
}
