package ledger

import (
	"cmp"
	"database/sql"
	"encoding/json"
	"fmt"
	"math"
	"time"

	"gpuqueue/internal/task"
)

// A Task is a task that has left the file: it runs, has ended, or waits for another attempt.
type Task struct {
	ID      int64
	Run     int64 // the run in which it last changed
	State   string
	Name    string
	Key     string // given by `gpuqueue add --key`
	Batch   int64
	Command string
	Started time.Time
	Ended   time.Time
	Cause   int64 // the task whose failure made this one skipped
	Details

	// What is needed to run it again, loaded only on request. A Spec of format 1 holds its set-up itself.
	Spec  []byte
	Setup *task.Setup
}

// Details are the parts of a task that no query selects by.
type Details struct {
	Line       int    `json:"line,omitempty"`
	Reason     string `json:"reason,omitempty"`
	ReasonCode string `json:"reason_code,omitempty"` // none if it ended under format 1
	WantGPUs   int    `json:"want_gpus,omitempty"`
	Attempts   int    `json:"attempts,omitempty"`
	Failures   int    `json:"failures,omitempty"` // attempts counted against retries
	Alone      bool   `json:"alone,omitempty"`    // sharing a GPU went wrong for it

	// For a task with vram=auto.
	PackKind uint64 `json:"pack_kind,omitempty"` // that of its last attempt
	Crowded  bool   `json:"crowded,omitempty"`   // it has given way on a card that was nearly full

	Warnings []string       `json:"warnings,omitempty"` // those of its Spec, which a listing does not load
	Notes    []string       `json:"notes,omitempty"`    // further warnings, about its snapshot and its outputs
	Params   task.ParamList `json:"params,omitempty"`   // likewise

	// FaultedOn lists the GPUs of its last attempt that ended with a hardware error.
	FaultedOn []string `json:"faulted_on,omitempty"`

	// Its place among other tasks.
	Below   int64 `json:"below,omitempty"`   // the `wait` line that was above it
	Cleared bool  `json:"cleared,omitempty"` // its `after` was met, and is not asked again between attempts
	Newest  int64 `json:"newest,omitempty"`  // the highest id in use when it ended

	// Passed lists waiting tasks that stood before it at its last start. It returns behind them if it gives way.
	Passed []int64 `json:"passed,omitempty"`

	Files
	LastAttempt
}

// A LastAttempt is the attempt under way, or the one with which a task ended.
// It is replaced whole when the task starts or waits again, so that nothing of one attempt shows in the next.
type LastAttempt struct {
	Token   string   `json:"token,omitempty"` // names it to the site that runs it
	Host    string   `json:"host,omitempty"`  // of the runner that started it
	Boot    string   `json:"boot,omitempty"`
	Cluster bool     `json:"cluster,omitempty"`
	Count   int      `json:"count,omitempty"` // of GPUs held, which a cluster may not name
	GPUs    []int    `json:"gpus,omitempty"`
	UUIDs   []string `json:"uuids,omitempty"`
	Models  []string `json:"models,omitempty"`
	Port    int      `json:"port,omitempty"`
	Source
	InCopy bool `json:"in_copy,omitempty"` // it runs in a working copy of its snapshot

	Defaults string `json:"defaults,omitempty"` // the --defaults under which it began
	Given

	Taken []string `json:"taken,omitempty"` // the last of UUIDs: those that it strayed to, and was allowed to keep

	// Why it is being stopped, if it must then end as failed.
	Condemned     string `json:"condemned,omitempty"`
	CondemnedCode string `json:"condemned_code,omitempty"`

	GivingWay string `json:"giving_way,omitempty"` // why it must stop and wait again
	GaveWay   string `json:"gave_way,omitempty"`   // for a task that waits again, why the attempt before did
	Borrowed  bool   `json:"borrowed,omitempty"`   // its GPUs are beyond the cap, so it gives way by itself if its runner is gone

	// The rest of its debt, as the planner has it.
	HasBorrowed   bool                 `json:"has_borrowed,omitempty"`
	PassedWaiters map[string]time.Time `json:"passed_waiters,omitempty"`

	Shared    bool  `json:"shared,omitempty"`    // other work has been on its GPU
	Cancelled bool  `json:"cancelled,omitempty"` // the user has asked for its end
	PeakVRAM  int64 `json:"peak_vram,omitempty"`
	ExitCode  *int  `json:"exit_code,omitempty"`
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
	Facts
}

// Facts are what else is known of an attempt. One that ended under format 1 has none.
type Facts struct {
	Host       string   `json:"host,omitempty"`
	Models     []string `json:"models,omitempty"` // of its GPUs, in their order
	ExitCode   *int     `json:"exit_code,omitempty"`
	ReasonCode string   `json:"reason_code,omitempty"` // the cause of its end
	Reason     string   `json:"reason,omitempty"`
	PeakVRAM   int64    `json:"peak_vram,omitempty"`
	Source
	Given
}

// Given is what an attempt got from its runner. It holds no variable of the runner's, since those may be secrets.
type Given struct {
	Python string `json:"python,omitempty"` // the path of its environment
	Append string `json:"append,omitempty"` // the arguments of --append
}

// Tasks returns the tasks that q selects, by id unless it asks for the latest.
func (l *Ledger) Tasks(q Query) ([]*Task, error) {
	var tasks []*Task
	var setupKeys []string
	statement, args := l.statement(q)
	err := l.each(statement, args, func(rows *sql.Rows) error {
		var t Task
		var started, ended int64
		var details sql.RawBytes
		var setupKey string
		err := rows.Scan(&t.ID, &t.Run, &t.State, &t.Name, &t.Key, &t.Batch, &t.Command, &started, &ended, &t.Cause, &details, &t.Spec, &setupKey)
		if err == nil {
			err = json.Unmarshal(details, &t.Details)
		}
		if err != nil {
			return fmt.Errorf("%w (task %d: %w)", ErrDamaged, t.ID, err)
		}
		t.Started, t.Ended = fromNanos(started), fromNanos(ended)
		tasks = append(tasks, &t)
		setupKeys = append(setupKeys, setupKey)
		return nil
	})
	if err != nil {
		return nil, err
	}

	setups := map[string]*task.Setup{}
	for i, t := range tasks {
		t.Setup, err = l.readSetup(setupKeys[i], setups)
		if err != nil {
			return nil, err
		}
	}
	return tasks, nil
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
func (l *Ledger) Attempts() ([]Attempt, error) { return l.attempts(0, math.MaxInt64) }

// AttemptsOf returns the finished attempts of one task, by number.
func (l *Ledger) AttemptsOf(id int64) ([]Attempt, error) { return l.attempts(id, id) }

func (l *Ledger) attempts(fromID, toID int64) ([]Attempt, error) {
	var attempts []Attempt
	query := "SELECT task, number, state, gpus, count, started, ended, " + l.column("facts", "'{}'") + " FROM attempts WHERE task BETWEEN ? AND ? ORDER BY task, number"
	err := l.each(query, []any{fromID, toID}, func(rows *sql.Rows) error {
		var a Attempt
		var started, ended int64
		var gpus, facts sql.RawBytes
		if err := rows.Scan(&a.Task, &a.Number, &a.State, &gpus, &a.Count, &started, &ended, &facts); err != nil {
			return err
		}
		a.Started, a.Ended = fromNanos(started), fromNanos(ended)
		if err := cmp.Or(json.Unmarshal(gpus, &a.GPUs), json.Unmarshal(facts, &a.Facts)); err != nil {
			return fmt.Errorf("%w (task %d: %w)", ErrDamaged, a.Task, err)
		}
		attempts = append(attempts, a)
		return nil
	})
	return attempts, err
}

// Compact gives the room of deleted tasks and their set-up back to the file system. It follows a commit.
func (l *Ledger) Compact() error { return alone(l.lock, l.compact) }

func (l *Ledger) compact() error {
	if err := l.exec(dropUnusedSetups); err != nil {
		return classify(err)
	}
	// With WAL, the file shrinks only at a checkpoint.
	_, err := l.db.Exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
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
