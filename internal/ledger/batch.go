package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"gpuqueue/internal/task"
)

// A Batch is a set of changes that become durable together. The zero value is empty.
type Batch struct {
	records  map[string][]byte
	tasks    map[int64]*Task
	attempts []Attempt
	sources  []lateSource
}

// Put stores a record; a nil value deletes it.
func (b *Batch) Put(key string, value []byte) {
	if b.records == nil {
		b.records = map[string][]byte{}
	}
	b.records[key] = value
}

// Save stores a task as it stands when the batch is committed. It must have its Spec.
func (b *Batch) Save(t *Task) { b.setTask(t.ID, t) }

// Delete drops a task and its attempts.
func (b *Batch) Delete(id int64) { b.setTask(id, nil) }

func (b *Batch) setTask(id int64, t *Task) {
	if b.tasks == nil {
		b.tasks = map[int64]*Task{}
	}
	b.tasks[id] = t
}

// AddAttempt records an attempt that has ended.
func (b *Batch) AddAttempt(a Attempt) { b.attempts = append(b.attempts, a) }

// Empty reports whether there is nothing to commit.
func (b *Batch) Empty() bool { return len(b.records)+len(b.tasks)+len(b.attempts)+len(b.sources) == 0 }

// Commit makes the batch durable and empties it. After an error the batch is
// unchanged, and may be committed again.
func (l *Ledger) Commit(b *Batch) error {
	return alone(l.lock, func() error { return l.commit(b) })
}

func (l *Ledger) commit(b *Batch) error {
	// The ledger has one connection, so plain statements make a transaction
	// and its prepared statements stay usable.
	err := l.exec("BEGIN IMMEDIATE")
	if err == nil {
		err = l.migrate()
	}
	if err == nil {
		err = l.write(b)
	}
	if err == nil {
		err = l.tellReaders()
	}
	if err == nil {
		err = l.exec("COMMIT")
	}
	if err != nil {
		_ = l.exec("ROLLBACK") // fails if SQLite has rolled back by itself
		return classify(err)
	}
	l.format = version
	*b = Batch{}
	return nil
}

// tellReaders makes a commit raise the counter by which readers know that their caches are out of date.
// A SQLite that believes itself alone does so only when the first page changes, which holds the format.
func (l *Ledger) tellReaders() error {
	if l.lock == nil {
		return nil
	}
	_, err := l.db.Exec(fmt.Sprintf("PRAGMA user_version=%d", version))
	return err
}

func (l *Ledger) write(b *Batch) error {
	for _, key := range slices.Sorted(maps.Keys(b.records)) {
		if err := l.writeRecord(key, b.records[key]); err != nil {
			return err
		}
	}
	setups := map[*task.Setup]string{}
	for _, id := range slices.Sorted(maps.Keys(b.tasks)) {
		if err := l.writeTask(id, b.tasks[id], setups); err != nil {
			return err
		}
	}
	for _, a := range b.attempts {
		gpus, _ := json.Marshal(a.GPUs) // integers always encode
		facts, _ := json.Marshal(a.Facts)
		err := l.exec("INSERT OR REPLACE INTO attempts VALUES (?,?,?,?,?,?,?,?)",
			a.Task, a.Number, a.State, string(gpus), a.Count, nanos(a.Started), nanos(a.Ended), facts)
		if err != nil {
			return err
		}
	}
	return writeSources(l, b.sources)
}

func (l *Ledger) writeRecord(key string, value []byte) error {
	if value == nil {
		return l.exec("DELETE FROM records WHERE key = ?", key)
	}
	return l.exec("INSERT INTO records VALUES (?,?) ON CONFLICT DO UPDATE SET value = excluded.value", key, value)
}

func (l *Ledger) writeTask(id int64, t *Task, setups map[*task.Setup]string) error {
	if t == nil {
		if err := l.exec("DELETE FROM attempts WHERE task = ?", id); err != nil {
			return err
		}
		return l.exec("DELETE FROM tasks WHERE id = ?", id)
	}
	details, err := json.Marshal(&t.Details)
	if err != nil {
		return err
	}
	setup, err := l.writeSetup(t.Setup, setups)
	if err != nil {
		return err
	}
	return l.exec("INSERT OR REPLACE INTO tasks VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)",
		id, t.Run, t.State, t.Name, t.Batch, t.Command, nanos(t.Started), nanos(t.Ended), t.Cause, details, t.Spec, setup, t.Key)
}
