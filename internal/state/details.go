package state

import (
	"fmt"
	"time"

	"gpuqueue/internal/board"
	"gpuqueue/internal/ledger"
	"gpuqueue/internal/outcome"
	"gpuqueue/internal/task"
	"gpuqueue/queue"
)

// Definition returns a task, waiting or ended, with its options in force.
func Definition(q *Queue, id int64) (*queue.Task, error) {
	if t := q.Task(id); t != nil {
		return t.InForce(), nil
	}

	rows, err := q.store.query(ledger.Query{FromID: id, ToID: id, WithSpec: true})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s has no task %d", q.config.Shown, id)
	}
	def, err := q.store.definitionOf(rows[0])
	if err != nil || def.Problem != "" {
		return def, err
	}

	m := &q.store.memory
	resolved := m.set.Resolve(id, (*task.Options)(def.Options), m.readDefaults(rows[0].Defaults), rows[0].Ended)
	def.Options = (*queue.Options)(resolved.Options)
	return def, nil
}

// History returns the attempts of one task, the one that runs now too.
func History(q *Queue, id int64) ([]ledger.Attempt, error) {
	attempts, err := q.store.ledger.AttemptsOf(id)
	if t := q.Task(id); t != nil && t.State() == Running {
		attempts = append(attempts, outcome.Attempt(board.Row(t), Outcome{State: Running}, time.Time{}))
	}
	return attempts, err
}
